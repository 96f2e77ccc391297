"""One dataset whose samples each have an image from several."""

import functools
import itertools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from imagedata._annotations import UNPAIRED
from imagedata._annotations.pairing import pair_by_path, stem_of
from imagedata._dataset.adapter import Adapter, unwrap_dataset
from imagedata._dataset.dataset import Dataset, pipeline_of
from imagedata._dataset.indexed_source import IndexedSource
from imagedata._dataset.pipeline import Pipeline
from imagedata._dataset.samples import Samples
from imagedata._errors import ArgumentError, ArgumentTypeError, SourceError, printable
from imagedata._fields.aligned import AlignedImages, refuse_shared_step
from imagedata._images import Decoder
from imagedata.transforms import _ops as ops
from imagedata.transforms._traits import Effect

_ROW_NUMBER = re.compile(r"#\d+$")  # how the key ends that a record without one is given


def align(datasets: Iterable[Dataset], transform: Any = None) -> Dataset:
    """One dataset whose image is a tuple with one image from each, such as a small photo and the large one.

    Samples are matched by key, as masks are, or by row if they are fields of the same records. The order, the
    label, the columns and ``on_error`` are the first's.

    Args:
        datasets: What `imagedata.open` gave, or subsets of that. Each one's steps, mode and dtype apply to its image.
        transform: Geometric steps that come first. They are stated in the first image's pixels, and applied to
            each image at its own scale.
    """
    if isinstance(datasets, Dataset | Adapter | str):
        raise ArgumentTypeError("align takes a list of datasets, as in align([small, large]).")
    given = [unwrap_dataset(dataset, "align") for dataset in datasets]
    if len(given) < 2:
        raise ArgumentError("align needs at least two datasets")
    first, *others = pipelines = list(map(pipeline_of, given))
    for pipeline in pipelines:
        _check_alignable(pipeline)
    (part,), own_ids = first.samples.parts, _list_sample_ids(first.samples)
    aligned = []
    for other in others:
        sample_ids = np.zeros(part.source.count, np.min_scalar_type(other.samples.sources[0].count))
        sample_ids[own_ids] = _list_sample_ids(other.samples)[_match(first.samples, other.samples)]
        # Its steps come after the shared ones, so they are never leading ones for the decoded cache.
        decoder = other.decoder.with_steps(other.steps, caches_after_steps=False)
        aligned.append(functools.partial(_make_field, other.samples.sources[0], sample_ids, decoder))
    samples = Samples([part._replace(aligned=tuple(aligned))], first.samples.picked)
    decoder = first.decoder.with_steps(transform, own_steps=first.steps, caches_after_steps=False)
    for drawn in decoder.draw_examples():
        shared = itertools.takewhile(lambda op: type(op) not in (ops.Branch, ops.Fork), drawn)
        if decoder.mosaic or any(op.effect not in (Effect.MOVES, Effect.NONE) for op in shared):
            refuse_shared_step()
    return Dataset(Pipeline(samples, [decoder], first.skips), given[0]._seed)


def _make_field(source: IndexedSource, sample_ids: np.ndarray, decoder: Decoder) -> AlignedImages:
    return AlignedImages(source.schema.images, sample_ids, decoder)


def _list_sample_ids(samples: Samples) -> np.ndarray:
    return next(samples.group(np.arange(samples.count))).sample_ids


def _check_alignable(pipeline: Pipeline) -> None:
    name, decoder = pipeline.samples.name, pipeline.decoder
    if pipeline.part_count > 1 or pipeline.samples.parts[0].aligned:
        raise ArgumentError(
            f"align takes plain datasets, and {name} is joined or aligned already. List all datasets in one call to "
            "align, and pass the results of such calls to concat."
        )
    moves = {repr([op for op in drawn if op.effect is Effect.MOVES]) for drawn in decoder.draw_examples()}
    if len(moves) > 1 or decoder.view_count or decoder.mosaic:
        raise ArgumentError(
            f"the steps of {name} move pixels at random or make several views, so its images would no longer line up "
            "with the others. Pass those steps to align as transform=, which takes all but Mosaic."
        )


def _match(first: Samples, other: Samples) -> np.ndarray:
    """For each sample of the first, the index of its partner."""
    keys, others = (samples.keys(np.arange(samples.count)).to_pylist() for samples in (first, other))
    if (files := _identify_records(first)) and files == _identify_records(other):
        found = _pair_by_row(first, other)
    elif keys and all(_ROW_NUMBER.search(key) for key in keys):
        raise SourceError(
            f"{first.name}: its rows have no keys by which to find their partners in {other.name}. Open both with "
            "key_field=, or put the images into two columns of one table and open that with each as image_field=."
        )
    else:
        stems = list(map(stem_of, others))
        found = pair_by_path(other.name, keys, others, stems, "Leave one out with subset()")
    if len(lacking := np.flatnonzero(found == UNPAIRED)):
        example = f", whose keys are such as '{printable(others[0])}'" if others else ""
        raise SourceError(
            f"{first.where(int(lacking[0]))}: it has no partner in {other.name}{example}. That is so for "
            f"{len(lacking):,} of {len(keys):,} images. Add the partners, or leave those images out with subset()."
        )
    return found


def _identify_records(samples: Samples) -> list[str]:
    """What is equal for datasets that read fields of the same records. Empty if the images are files."""
    catalog = samples.schemas[0].images.reader.catalog
    entries = catalog.entries if catalog.roles else ()
    return [entry.tag if catalog.format.is_in_memory else entry.url for entry in entries]


def _pair_by_row(first: Samples, other: Samples) -> np.ndarray:
    own, theirs = (each.schemas[0].images.rows[_list_sample_ids(each)] for each in (first, other))
    by_row = np.full(len(first.schemas[0].images.reader.catalog.table), UNPAIRED)
    by_row[theirs] = np.arange(len(theirs))
    return by_row[own]
