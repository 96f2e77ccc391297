"""Resuming under Lightning, which ends an epoch and validates by its own count of batches."""

from imagedata._callers import find_in_lightning, warn_user
from imagedata._sampling import Epochs


def align_batch_count(epochs: Epochs, batches_in_epoch: int) -> None:
    """If Lightning is loading a state, make its count of the epoch's batches leave room for just those that remain.

    It has saved how many batches it took, which means nothing once their size or the number of ranks has changed.
    """
    fit = find_in_lightning("_FitLoop")
    if not fit or fit.epoch_loop.batch_progress.is_last_batch or not epochs.cursor.position:
        return
    remaining = -(-epochs.samples(epochs.cursor.position) // epochs.batch_size)
    progress = fit.epoch_loop.batch_progress.current
    shift = batches_in_epoch - remaining - progress.processed
    if not shift:
        return
    limit = fit.trainer.limit_train_batches
    if remaining and len(fit._combined_loader.flattened) == 1 and isinstance(limit, float) and limit == 1:
        for count in ("ready", "started", "processed", "completed"):
            setattr(progress, count, getattr(progress, count) + shift)
        return
    warn_user(
        "Lightning's count of this epoch's batches does not fit the Loader's state, so it may end the epoch early or "
        "skip its validation. Resume with the batch size and the number of ranks of the checkpoint, or from one "
        "that was saved at an epoch's end."
    )


def is_resuming_after_epoch() -> bool:
    """Whether Lightning is loading a state that it took after an epoch's last batch. It goes on with the next."""
    fit = find_in_lightning("_FitLoop")
    return bool(fit and fit.epoch_loop.batch_progress.is_last_batch)
