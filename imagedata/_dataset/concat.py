"""One dataset from several, each of which keeps its own decoder and its own ``on_error``."""

import itertools
from collections.abc import Iterable

import numpy as np

from imagedata._dataset.adapter import Adapter, unwrap_dataset
from imagedata._dataset.dataset import Dataset, pipeline_of
from imagedata._dataset.pipeline import Pipeline
from imagedata._dataset.samples import Samples
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._stats import Counters


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """One dataset that holds these, one after the other. They may be of any formats and storages.

    Each keeps its own steps, until `with_transform` gives all the same. Named classes are joined by name: those of
    the first keep their numbers, and new ones follow.
    """
    if isinstance(datasets, Dataset | Adapter | str):
        raise ArgumentTypeError("concat takes a list of datasets, as in concat([first, second]).")
    given = [unwrap_dataset(dataset, "concat") for dataset in datasets]
    if not given:
        raise ArgumentError("concat needs at least one dataset")
    pipelines = list(map(pipeline_of, given))
    samples = _join([pipeline.samples for pipeline in pipelines])
    _ = samples.schemas  # so that labels which cannot be joined are refused now
    decoders = [decoder for pipeline in pipelines for decoder in pipeline.decoders]
    skips = [skip for pipeline in pipelines for skip in pipeline.skips]
    return Dataset(Pipeline(samples, decoders, skips, Counters()), given[0]._seed)


def _join(selections: list[Samples]) -> Samples:
    selections = list(map(_pick_within_part, selections))
    parts = [part for samples in selections for part in samples.parts]
    if all(samples.picked is None for samples in selections):
        return Samples(parts)
    starts = itertools.accumulate((samples.total for samples in selections), initial=0)
    picked = [
        start + samples.to_positions(np.arange(samples.count)).astype(np.int64)
        for samples, start in zip(selections, starts, strict=False)
    ]
    return Samples(parts).subset(np.concatenate(picked))


def _pick_within_part(samples: Samples) -> Samples:
    """Move the selection of a plain dataset into its part, so that a whole set beside it needs no list of indices."""
    if samples.picked is None or len(samples.parts) > 1:
        return samples
    (part,) = samples.parts
    return Samples(
        [part._replace(picked=samples.picked if part.picked is None else part.picked[samples.picked])]
    )
