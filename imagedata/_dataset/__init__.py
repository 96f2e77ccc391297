"""`Dataset`: a source's samples, a choice among them, a decoder and stats."""

from imagedata._dataset.adapter import Adapter, unwrapped
from imagedata._dataset.buffers import Buffers
from imagedata._dataset.concat import concat
from imagedata._dataset.customising import (
    WarnsOfAssignments,
    advise_on_dataset,
    advise_on_option,
    batched,
    overrides,
)
from imagedata._dataset.dataset import Dataset, pipeline_of
from imagedata._dataset.pipeline import Pipeline, Read, Sample
from imagedata._dataset.samples import Samples
from imagedata._dataset.skipping import Skipper, Substitutes

__all__ = [
    "Adapter",
    "Buffers",
    "Dataset",
    "Pipeline",
    "Read",
    "Sample",
    "Samples",
    "Skipper",
    "Substitutes",
    "WarnsOfAssignments",
    "advise_on_dataset",
    "advise_on_option",
    "batched",
    "concat",
    "overrides",
    "pipeline_of",
    "unwrapped",
]
