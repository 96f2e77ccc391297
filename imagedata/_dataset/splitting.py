"""A stratified random split."""

import numpy as np


def stratified(labels: np.ndarray | None, count: int, fraction: float, seed: int) -> np.ndarray:
    """A mask with `fraction` of all samples, and as nearly that of each class as whole numbers allow."""
    # RandomState's stream is frozen, so a split stays the same under every NumPy.
    random = np.random.RandomState(seed)
    order = random.permutation(count)
    if labels is not None and labels.ndim == 1 and labels.dtype.kind != "f":
        distinct, strata = np.unique(labels, return_inverse=True)
        order = order[np.argsort(random.permutation(len(distinct))[strata[order]], kind="stable")]
    # Going through the classes in turn, take a sample whenever the running share reaches a whole one.
    taken = np.floor(np.arange(count + 1) * fraction + 0.5)
    mask = np.zeros(count, bool)
    mask[order] = np.diff(taken) > 0
    return mask
