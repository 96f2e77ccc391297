"""The callback that makes Lightning resume exactly. Every Trainer gets it through our entry points.

It does nothing to a run that has no Loader and no Sampler.
"""

import importlib
import re
from collections.abc import Mapping
from typing import Any

from imagedata._errors import ArgumentError
from imagedata._sampling import Cursor, Schedule, ranks
from imagedata.torch._loader import Loader
from imagedata.torch._sampler import Sampler

_OLDEST = (2, 5, 3)  # earlier releases start a resumed pass twice, and a DataLoader's workers draw from both
_STAGES = ("ready", "started", "processed", "completed")  # Lightning counts how often each was reached
_LENGTHS = "imagedata_lengths"  # in a checkpoint, the number of batches of each training loader


class _Hooks:
    """Lightning saves its counts of batches and the loaders' states, but often they do not fit each other or its way
    of resuming. So the callback makes them fit, and loads the states itself.
    """

    _saved_states: list[Any] | None = None  # from the checkpoint that is being resumed
    _saved_lengths: list[int | None] | None = None

    def __init__(self, version: str) -> None:
        self._version = version
        self._states: dict[int, list[Any]] = {}  # by the number of batches that this epoch had fetched

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        ranks.state_ranks_on_node(trainer.num_devices)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, number: int) -> None:
        """Keep the states from before this batch, in case an exception ends its step."""
        if loaders := _list_if_ours(trainer.train_dataloader):
            states = [loader.state_dict() for loader in loaders if _is_stateful(loader)]
            self._states = {number: self._states.get(number, []) if number else [], number + 1: states}

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if "loops" not in checkpoint or not (loaders := _list_if_ours(trainer.train_dataloader)):
            return
        checkpoint[_LENGTHS] = list(map(_length_of, loaders))
        loop = checkpoint["loops"]["fit_loop"]
        if states := self._states.get(loop["epoch_loop.batch_progress"]["current"]["processed"]):
            loop["state_dict"]["combined_loader"] = states

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        loop = checkpoint.get("loops", {}).get("fit_loop", {})
        if trainer.state.fn != "fit" or not (_LENGTHS in checkpoint or _holds_our_state(loop)):
            return
        if tuple(map(int, re.findall(r"\d+", self._version))) < _OLDEST:
            raise ArgumentError(
                f'Lightning {self._version} would resume with other batches. Run: pip install "lightning>=2.5.3"'
            )
        self._saved_states = loop["state_dict"].pop("combined_loader", [])
        self._saved_lengths = checkpoint.get(_LENGTHS)
        _correct_counts(loop["epoch_progress"], loop["epoch_loop.batch_progress"])

    def on_train_start(self, trainer: Any, module: Any) -> None:
        loaders, epoch = _list_if_ours(trainer.train_dataloader), trainer.current_epoch
        schedules = [schedule for schedule in map(_schedule_of, loaders) if schedule]
        for schedule in schedules:
            schedule.cursor.trainers_epoch = None
        if (states := self._saved_states) is None:
            return
        self._saved_states = None
        progress = trainer.fit_loop.epoch_loop.batch_progress
        taken = 0 if progress.is_last_batch else progress.current.processed
        for loader in loaders:
            sampler: Any = getattr(loader, "sampler", None)
            if hasattr(sampler, "set_epoch") and not isinstance(sampler, Loader | Sampler):
                sampler.set_epoch(epoch)  # such as Lightning's wrapper, which shuffles once more
        for schedule in schedules:
            schedule.start_at(Cursor(epoch))
        stateful = list(filter(_is_stateful, _flatten(trainer.train_dataloader)))
        for loader, state in zip(stateful, states, strict=taken > 0):
            if taken or not _schedule_of(loader):
                loader.load_state_dict(state)
        if taken:
            self._states = {taken: states}
            self._resume_within_epoch(trainer, loaders, taken)
        # Lightning made its iterators before it knew the epoch, and a DataLoader's workers have drawn from them
        # already. It has no public way to make them again.
        iter(trainer.fit_loop._data_fetcher)
        for schedule in schedules:  # Lightning is about to call set_epoch, which must not undo this
            schedule.cursor.trainers_epoch = epoch

    def _resume_within_epoch(self, trainer: Any, loaders: list[Any], taken: int) -> None:
        is_resized = self._saved_lengths not in (None, list(map(_length_of, loaders)))
        limit = trainer.limit_train_batches
        if len(loaders) == 1 and isinstance(loaders[0], Loader) and isinstance(limit, float) and limit == 1:
            # With another batch size or number of ranks, Lightning's count must leave room for what remains.
            if left := loaders[0]._schedule.count_steps_left():
                counts = trainer.fit_loop.epoch_loop.batch_progress.current
                shift = len(loaders[0]) - left - taken
                vars(counts).update({stage: getattr(counts, stage) + shift for stage in _STAGES})
        elif is_resized:
            raise ArgumentError(
                "the checkpoint is from the middle of an epoch with another number of batches, and Lightning's "
                "count cannot be corrected for these loaders. Resume with the checkpoint's batch size and number of "
                "ranks, or from a checkpoint that was saved at an epoch's end."
            )
        for loader in loaders:
            if isinstance(loader, Loader):
                _keep_exhausted(loader._schedule)
            elif _schedule_of(loader) and not _is_stateful(loader):
                _skip_batches(loader, taken)

    def on_validation_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if _list_if_ours(trainer.val_dataloaders):
            _count_in_floats(trainer)

    def on_test_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if _list_if_ours(trainer.test_dataloaders):
            _count_in_floats(trainer)


def _correct_counts(epochs: dict[str, Any], batches: dict[str, Any]) -> None:
    """Rewrite a checkpoint's counts, so that Lightning goes on with the first batch whose step has not finished."""
    if batches["current"]["ready"] > batches["current"]["processed"]:  # an exception has ended a step
        batches["is_last_batch"] = False
        for counts in (batches["total"], batches["current"]):
            counts.update(dict.fromkeys(_STAGES, counts["processed"]))
    if epochs["current"]["processed"] < epochs["current"]["started"]:
        return
    is_cut_short = (
        batches["current"]["processed"] and not batches["is_last_batch"]
    )  # by max_steps or max_time
    for counts in (epochs["total"], epochs["current"]):
        counts.update(dict.fromkeys(_STAGES, counts["processed"]))
        if is_cut_short:
            counts["processed"] = counts["completed"] = counts["started"] - 1
    if not is_cut_short:
        batches.update(current=dict.fromkeys(_STAGES, 0), is_last_batch=False)


def _keep_exhausted(schedule: Schedule) -> None:
    """A Loader that had run out before the others has moved on to its next epoch, but must give no more in this."""
    if not schedule.cursor.position:
        schedule.start_at(Cursor(schedule.cursor.epoch - 1).restart(schedule.count, is_stated=True))


def _skip_batches(loader: Any, taken: int) -> None:
    """Move the Sampler of a DataLoader that saves no state past the batches that were taken."""
    if not isinstance(loader.sampler, Sampler) or loader.batch_size is None or taken > len(loader):
        raise ArgumentError(
            "this DataLoader cannot resume in the middle of an epoch. Use a Loader or torchdata's StatefulDataLoader, "
            "or resume from a checkpoint that was saved at an epoch's end."
        )
    schedule = loader.sampler._schedule
    position = schedule.position_after(schedule.cursor, schedule.find_sharding(), taken * loader.batch_size)
    schedule.start_at(schedule.cursor.restart(position, is_stated=True))


def _count_in_floats(trainer: Any) -> None:
    """Make ``self.log`` exact where the ranks' shares differ by a sample.

    It divides by the mean of their counts, which it rounds down if they are integers. No public name leads to them.
    """
    for logged in trainer._results.values():
        if logged.is_tensor and logged.meta.is_mean_reduction:
            logged.cumulated_batch_size = logged.cumulated_batch_size.float()


def _list_if_ours(loaders: Any) -> list[Any]:
    """The loaders in a trainer's nested collection, or none unless one of them has a schedule."""
    flat = _flatten(loaders)
    return flat if any(map(_schedule_of, flat)) else []


def _flatten(loaders: Any) -> list[Any]:
    if isinstance(loaders, Mapping):
        loaders = list(loaders.values())
    if isinstance(loaders, list | tuple):
        return [loader for item in loaders for loader in _flatten(item)]
    return [loaders]


def _schedule_of(loader: Any) -> Schedule | None:
    sampler = getattr(loader, "sampler", None)
    sampler = getattr(getattr(sampler, "dataset", None), "_sampler", sampler)  # if Lightning shards it
    return sampler._schedule if isinstance(sampler, Loader | Sampler) else None


def _is_stateful(loader: Any) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")


def _length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return None


def _holds_our_state(saved: Any) -> bool:
    """Whether there is a Loader's or a Sampler's state somewhere in this part of a checkpoint."""
    if isinstance(saved, Mapping):
        return {"position", "keys", "order"} <= saved.keys() or _holds_our_state(list(saved.values()))
    return isinstance(saved, list) and any(map(_holds_our_state, saved))


def make_callback(package: str = "lightning.pytorch") -> Any:
    """The entry point. The class is made here, since Lightning comes under two names with a base class each."""
    module = importlib.import_module(package)
    attributes = {"__reduce__": lambda self: (make_callback, (package,))}  # for ranks that are spawned
    return type("ImagedataCallback", (_Hooks, module.Callback), attributes)(module.__version__)


def make_standalone_callback() -> Any:
    return make_callback("pytorch_lightning")
