"""Workarounds that make Lightning resume and shard exactly. It has no hooks for these, so they use its internals."""

from imagedata._call_stack import find_in_lightning, walk_stack, warn_user
from imagedata._sampling import Epochs


def set_epoch(epochs: Epochs, epoch: int) -> None:
    """Set the epoch. If Lightning is resuming, also restart the pass that it began too early.

    It calls ``iter()`` before ``set_epoch``, so a DataLoader's workers have drawn from the wrong epoch. And once
    ``estimated_stepping_batches`` has set up the loaders, it never loads their states.
    """
    fit = find_in_lightning("_FitLoop")
    if not (getattr(fit, "is_resuming", False) and _is_starting_epoch()):
        epochs.set_epoch(epoch)
        return
    has_unloaded_states = fit.restarting and bool(fit._combined_loader_states_to_load)
    is_stale = has_unloaded_states or epochs.cursor.epoch != epoch
    fit._load_combined_loader_states()
    epochs.set_epoch(epoch)
    if is_stale:
        for loader in fit._combined_loader.flattened:  # all of them begin again
            if isinstance(other := getattr(getattr(loader, "sampler", None), "_epochs", None), Epochs):
                other.set_epoch(epoch)
        iter(fit._data_fetcher)


def _is_starting_epoch() -> bool:
    names = {frame.f_code.co_qualname for frame in walk_stack()}
    return names >= {"_FitLoop.on_advance_start", "_set_sampler_epoch"}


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


def warn_of_rounded_means(epochs: Epochs) -> None:
    """Warn at a pass's last batch if ``self.log`` will be off. It divides by the ranks' mean count of samples,
    rounded down.
    """
    if epochs.needs_full_batches or not epochs.count % epochs.ranks()[1]:
        return
    for logged in getattr(find_in_lightning("_EvaluationLoop"), "_results", {}).values():
        if logged.is_tensor and logged.meta.is_mean_reduction and logged.meta.sync.should:
            warn_user(
                f"The ranks' shares differ by a sample, and Lightning rounds their mean size down, so the logged "
                f"{logged.meta.name!r} is slightly too high. Log a torchmetrics metric, such as MeanMetric, instead."
            )
