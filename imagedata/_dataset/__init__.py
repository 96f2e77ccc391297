"""`Dataset`: a source's samples, a choice among them, a decoder and stats."""

from imagedata._dataset.adapter import Adapter, unwrap_dataset
from imagedata._dataset.aligning import align
from imagedata._dataset.buffers import Buffers
from imagedata._dataset.concat import concat
from imagedata._dataset.customising import (
    FixedOptions,
    advise_on_dataset,
    batch_getter,
    overrides,
)
from imagedata._dataset.dataset import Dataset, draw_seed, pipeline_of, skipper_of
from imagedata._dataset.indexed_source import IndexedSource
from imagedata._dataset.partners import Nearby
from imagedata._dataset.pipeline import FetchedSamples, Pipeline, Sample
from imagedata._dataset.samples import Part, Samples
from imagedata._dataset.skipping import Skipper, Substitutes

__all__ = [
    "Adapter",
    "Buffers",
    "Dataset",
    "FetchedSamples",
    "FixedOptions",
    "IndexedSource",
    "Nearby",
    "Part",
    "Pipeline",
    "Sample",
    "Samples",
    "Skipper",
    "Substitutes",
    "advise_on_dataset",
    "align",
    "batch_getter",
    "concat",
    "draw_seed",
    "overrides",
    "pipeline_of",
    "skipper_of",
    "unwrap_dataset",
]
