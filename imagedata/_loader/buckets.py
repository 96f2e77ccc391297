"""The groups that `AspectBuckets` puts a dataset's samples into."""

from typing import Any

import numpy as np

from imagedata._dataset import Dataset, pipeline_of
from imagedata._errors import ArgumentError, SampleError
from imagedata._fields import Collator, TargetField
from imagedata._fields.geometry import GEOMETRY_FIELDS
from imagedata._images import Decoder, Source
from imagedata.transforms import AspectBuckets
from imagedata.transforms import _ops as ops
from imagedata.transforms._traits import Effect

_AT_ONCE = 1 << 18  # samples, so that the temporary arrays stay small


class PlannedBuckets(TargetField):
    """Makes a bad sample of an image whose real size belongs in another bucket than its stated size does."""

    name = delivered_as = form = "buckets"
    follows_steps = False

    def __init__(self, step: AspectBuckets | None, planned: np.ndarray) -> None:
        """`planned` has the bucket of each sample id."""
        self._step, self._planned = step, planned

    def load(self, sample_id: int, stored: Any, image: Source) -> Any:
        _, height, width = image.shape
        if self._step and self._step._choose(width / height) != self._planned[sample_id]:
            raise SampleError(
                f"it has {width} x {height} pixels, and the set states a size that belongs in another bucket. "
                "Correct its width and height, which count after any EXIF turn, or pass on_error='skip'"
            )
        return GEOMETRY_FIELDS["original_sizes"].load(sample_id, stored, image)

    def collate(self, values: list[Any], collator: Collator) -> None:
        return None


def plan_buckets(dataset: Dataset) -> tuple[np.ndarray, list[TargetField]] | None:
    """A number for each sample's output size, and for each part the field that holds images to it. None without
    `AspectBuckets`.
    """
    pipeline = pipeline_of(dataset)
    steps = list(map(_find_step, pipeline.decoders))
    if not any(steps):
        return None
    outputs = [None, *dict.fromkeys(size for step in steps if step for size in step.sizes)]
    kind, sizes = np.min_scalar_type(len(outputs)), dataset.sizes
    groups = np.zeros(pipeline.count, kind)
    planned = [np.zeros(source.count, kind) for source in pipeline.samples.sources]
    for start in range(0, pipeline.count, _AT_ONCE):
        indices = np.arange(start, min(start + _AT_ONCE, pipeline.count))
        for part, positions, sample_ids in pipeline.samples.group(indices):
            if step := steps[part]:
                own = indices if isinstance(positions, range) else indices[positions]
                height, width = np.maximum(sizes[own], 1).T
                planned[part][sample_ids] = buckets = step._choose(width / height)
                groups[own] = np.array(list(map(outputs.index, step.sizes)))[buckets]
    return groups, list(map(PlannedBuckets, steps, planned))


def _find_step(decoder: Decoder) -> AspectBuckets | None:
    place = next((n for n, step in enumerate(decoder.steps) if isinstance(step, AspectBuckets)), None)
    if place is None:
        return None
    for drawn in decoder.with_steps(decoder.steps[:place], own_steps=None).draw_examples() if place else ():
        if decoder.mosaic or any(op.effect is Effect.MOVES and type(op) is not ops.Flip for op in drawn):
            raise ArgumentError(
                "AspectBuckets chooses by the image's own size, so no step before it may crop, resize or turn. Put "
                "it first."
            )
    return decoder.steps[place]
