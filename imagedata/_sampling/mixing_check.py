"""Whether a shuffle buffer mixes the classes well enough."""

import numpy as np

from imagedata._call_stack import warn_user
from imagedata._dataset import Samples
from imagedata._sampling.buffered_order import RankShare
from imagedata._sampling.order import Order

_BATCHES = 16  # so many batches are compared
_SMALLEST_BATCH = 16  # among fewer samples, chance decides how many classes there are
_ENOUGH = 0.6  # a batch should hold this share of the classes that a full shuffle gives it


def warn_of_few_classes(
    samples: Samples, share: RankShare, full_shuffle: Order, count: int, batch_size: int, buffer: int
) -> None:
    """Compares batches from the middle of a rank's `count` samples with those of the `full_shuffle` permutation."""
    size = max(batch_size, _SMALLEST_BATCH)
    if not (looked_at := min(_BATCHES, count // size) * size):
        return
    indices = np.concatenate([block.indices for block in share.deliver((count - looked_at) // 2, looked_at)])
    ours, best = (
        np.asarray(samples.labels(each)) for each in (indices, full_shuffle.indices(np.arange(looked_at)))
    )
    if ours.ndim != 1 or ours.dtype.kind not in "iu":
        return
    held, possible = (count_classes(labels.reshape(-1, size)) for labels in (ours, best))
    if held < _ENOUGH * possible:
        remedy = (
            "Raise shuffle_buffer, or store"
            if buffer < count
            else "The buffer holds all of a rank's share, so store"
        )
        # A set that is streamed cannot be read in random order, not even to pack it.
        how = "" if samples.must_stream else ": imagedata.pack(dataset.subset(permutation), ...)"
        warn_user(
            f"With this shuffle_buffer, {size} samples in a row hold about {held:.0f} classes, where a whole "
            f"permutation gives {possible:.0f}: {samples.name} is stored class by class. "
            f"{remedy} the set in random order{how}."
        )


def count_classes(batches: np.ndarray) -> float:
    """The mean number of different labels in a row."""
    return 1 + float(np.count_nonzero(np.diff(np.sort(batches), axis=1))) / len(batches)
