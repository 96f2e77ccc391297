"""Stratified random splits."""

import numpy as np

from imagedata._errors import ArgumentError


def split_stratified(labels: np.ndarray | None, count: int, fraction: float, seed: int) -> np.ndarray:
    """A mask with `fraction` of all samples, and as nearly that of each class as whole numbers allow."""
    order = _shuffle_by_class(labels, count, seed)
    # Going through the classes in turn, take a sample whenever the running share reaches a whole one.
    taken = np.floor(np.arange(count + 1) * fraction + 0.5)
    mask = np.zeros(count, bool)
    mask[order] = np.diff(taken) > 0
    return mask


def split_by_groups(labels: np.ndarray | None, groups: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A mask of whole groups, with as nearly `fraction` of each class as they allow.

    A group counts for the class of its first sample.
    """
    _, firsts, group_of, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ArgumentError("groups= holds fewer than two groups, so one side would be empty.")
    order = _shuffle_by_class(None if labels is None else labels[firsts], len(sizes), seed)
    taken, owed = np.zeros(len(sizes), bool), 0.0
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        owed += size * fraction
        if owed >= size / 2:
            taken[group], owed = True, owed - size
    if taken.all() or not taken.any():
        taken[order[sizes[order].argmin()]] ^= True
    return taken[group_of]


def check_groups(groups: np.ndarray, count: int) -> np.ndarray:
    """The groups in a form that sorts."""
    if groups.shape != (count,):
        raise ArgumentError(f"groups must name a column, or hold one value for each of {count:,} samples.")
    gaps = (groups != groups) | (np.equal(groups, None) if groups.dtype == object else False)  # type: ignore[call-overload]
    if gaps.any():
        raise ArgumentError(
            f"sample {gaps.argmax()} has no group. Give it one, or leave it out with subset()."
        )
    return groups.astype(str) if groups.dtype == object else groups


def _shuffle_by_class(labels: np.ndarray | None, count: int, seed: int) -> np.ndarray:
    """A random order in which each class's members stand together."""
    # RandomState's stream is frozen, so a split stays the same under every NumPy.
    random = np.random.RandomState(seed)
    order = random.permutation(count)
    if labels is not None and labels.ndim == 1 and labels.dtype.kind != "f":
        distinct, strata = np.unique(labels, return_inverse=True)
        order = order[np.argsort(random.permutation(len(distinct))[strata[order]], kind="stable")]
    return order
