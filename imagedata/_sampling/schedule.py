"""What all schedules share: the passes, the epochs, and the state that saves the position in them."""

import abc
import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from imagedata._errors import ArgumentError
from imagedata._index import digest
from imagedata._sampling import ranks
from imagedata._sampling.options import EpochOptions, accumulate_weights, require_integer
from imagedata._sampling.order import Order
from imagedata._sampling.plans import BatchPlan, Plan
from imagedata._sampling.sharding import Sharding

_STATE_VERSIONS = (1, 2, 3)  # the second is for a shuffle buffer, and the third for groups


@dataclasses.dataclass
class Cursor:
    """Where a pass starts and how far it has come. A position counts the samples that all ranks have taken."""

    epoch: int = 0
    start: int = 0  # not 0 after resuming
    position: int = 0
    history: tuple[Any, ...] = ()  # what else the schedule must know of the epoch before `start`
    steps: int = 0  # that the pass has taken
    delivered: int = 0  # fewer than `steps` if whole batches were bad
    first_steps: range = range(
        0
    )  # the pass takes these before the others, because earlier passes have peeked
    is_stated: bool = False  # whether `set_epoch` has named this epoch
    is_unshuffled: bool = False  # whether a state says so, although the options shuffle
    trainers_epoch: int | None = None  # `set_epoch` ignores this one, in which a trainer has resumed
    generation: int = 0  # the schedule's, when the pass began

    def restart(self, position: int, **changes: Any) -> "Cursor":
        """The cursor for a new pass through the same epoch."""
        fresh = dataclasses.replace(self, start=position, position=position, steps=0, delivered=0)
        return dataclasses.replace(fresh, **{"first_steps": range(0), **changes})


class Schedule(abc.ABC):
    """Says which samples, with which seeds, form each batch of each rank.

    A pass calls `close_last_pass` when its iterator is made, `begin` when its first batch is asked for, `advance` at
    each step, and `finish` at its end.
    """

    state_version = 1

    def __init__(self, count: int, options: EpochOptions) -> None:
        self.count = count
        self.options = options
        self.seed = int(options.seed)
        self.cursor = Cursor()
        self._weights = None if options.weights is None else accumulate_weights(options.weights, count)
        self._trainers_sharding: Sharding | None = None
        self._generation = 0  # rises when the passes under way stop counting for the state

    @abc.abstractmethod
    def plan(self, cursor: Cursor, sharding: Sharding, first: int) -> Plan:
        """The batches of a pass, from its step `first` to the epoch's end."""

    def count_steps(self, cursor: Cursor, sharding: Sharding) -> int:
        """How many batches this rank takes from the cursor's start to the epoch's end."""
        return sharding.count_steps(self.count - cursor.start)

    def position_after(self, cursor: Cursor, sharding: Sharding, steps: int) -> int:
        return cursor.start + sharding.count_taken(self.count - cursor.start, steps)

    def order(self, cursor: Cursor) -> Order:
        shuffle = self.options.shuffles and not cursor.is_unshuffled
        return Order(self.count, self.seed, cursor.epoch, shuffle, self._weights, int(self.options.repeats))

    def substitutes(self, cursor: Cursor) -> Callable[[BatchPlan, int], Iterable[int]]:
        """A function that gives the samples to try in place of a bad one, from its batch and its seed."""
        order = self.order(cursor)
        return lambda batch, seed: order.substitutes(seed)

    # The ranks.

    def find_sharding(self) -> Sharding:
        """The ranks are looked up each time, since Lightning starts the job after the loaders are made."""
        options = self.options
        rank, world = ranks.find_rank_and_world_size() if options.distributed else (0, 1)
        return self._trainers_sharding or self._make_sharding(rank, world, even=False)

    def shard_for_gathering(self, rank: int, world: int, even: bool) -> None:
        """Take a trainer's ranks, and give them batches that form the epoch's order when they are joined by rank.

        Any padding then comes last, where the trainer can cut it off.
        """
        sharding = self._make_sharding(rank, world, even)
        self._trainers_sharding = sharding._replace(contiguous=sharding.even)

    def _make_sharding(self, rank: int, world: int, even: bool) -> Sharding:
        """The user's options go before these arguments."""
        options = self.options
        if options.rank is not None and options.world_size is not None:
            rank, world = int(options.rank), int(options.world_size)
        even = (even or options.shuffles) if options.even is None else options.even
        return Sharding(rank, world, int(options.batch_size), options.drop_last, even, contiguous=False)

    def require_stated_sharding(self) -> None:
        """Raise if all ranks would train on the same batches although nobody has said so."""
        options = self.options
        if self._trainers_sharding or options.distributed is not None or options.rank is not None:
            return
        if options.shuffles and (world := ranks.find_rank_and_world_size()[1]) > 1:
            raise ArgumentError(
                f"this job has {world} ranks, and all of them would train on the same batches. Pass "
                "distributed=True to give each rank its share, or distributed=False if each should read the whole set."
            )

    # Passes and epochs.

    def count_steps_left(self) -> int:
        return self.count_steps(self.cursor.restart(self.cursor.position), self.find_sharding())

    def start_at(self, cursor: Cursor) -> None:
        """Make the next pass start there, whatever the passes under way go on to do."""
        self._generation += 1
        self.cursor = cursor

    def take_over(self, other: "Schedule") -> None:
        """Go on from where another schedule with the same options stands."""
        self.seed, self.cursor, self._trainers_sharding = other.seed, other.cursor, other._trainers_sharding

    def set_epoch(self, epoch: int) -> None:
        cursor, epoch = self.cursor, require_integer("epoch", epoch)
        if epoch == cursor.trainers_epoch:
            return
        keeps_position = epoch == cursor.epoch and cursor.trainers_epoch is None
        self.start_at(cursor.restart(cursor.start, is_stated=True) if keeps_position else Cursor(epoch))

    def close_last_pass(self, was_peek: bool) -> None:
        """Move on from a pass that was left unfinished.

        A loop that broke early is followed by the next epoch. A peek is not, since the other ranks may not have made
        it. To keep peeks from all giving the same batch, the next pass begins with steps that none has shown. Only a
        first peek at one batch is shown again, so that it leaves the order as it is.
        """
        cursor = self.cursor
        if not cursor.steps:
            return
        first = cursor.first_steps.stop if cursor.first_steps or cursor.steps == 1 else cursor.steps
        if not was_peek:
            self.cursor = Cursor(cursor.epoch + 1)
        elif first < self.count_steps(cursor, self.find_sharding()):
            self.cursor = cursor.restart(cursor.start, first_steps=range(first, first + cursor.steps))
        else:
            self.cursor = Cursor(cursor.epoch + 1, first_steps=range(cursor.steps))

    def begin(self) -> Cursor:
        """The cursor for a pass. It is in the next epoch if another pass has taken this one, or nothing is left."""
        if self.cursor.steps or self._is_loaded_at_end():
            self.start_at(Cursor(self.cursor.epoch + 1))
        self.cursor.generation = self._generation
        return self.cursor

    def plan_pass(self, cursor: Cursor, sharding: Sharding) -> Iterator[Plan]:
        """Yield the plans that make up a pass. There are several only after peeks."""
        steps, first = range(self.count_steps(cursor, sharding)), cursor.first_steps
        ranges = [steps[first.start : first.stop], steps[: first.start], steps[first.stop :]]
        for taken in filter(None, ranges if first.start else [steps]):
            plan = self.plan(cursor, sharding, taken.start)
            yield plan._replace(batches=itertools.islice(plan.batches, len(taken)))

    def advance(self, cursor: Cursor, sharding: Sharding, *, delivered: bool = True) -> None:
        """Count a step. A rank that passed over a bad batch is ahead of the others, and saves where they are."""
        cursor.steps += 1
        cursor.delivered += delivered
        steps = cursor.delivered if sharding.world > 1 else cursor.steps
        cursor.position = self.position_after(cursor, sharding, steps)
        if cursor.generation == self._generation:  # a peek in the middle of this pass may have put it aside
            self.cursor = cursor

    def finish(self, cursor: Cursor) -> None:
        if cursor.generation == self._generation:
            self.start_at(Cursor(cursor.epoch + 1))

    def _is_loaded_at_end(self) -> bool:
        """Whether a state from an epoch's last batch was loaded, and the user has not asked for that epoch's rest."""
        cursor = self.cursor
        return bool(cursor.start) and not (cursor.steps or cursor.is_stated or self.count_steps_left())

    # The state. `keys` is a hash of the dataset's keys.

    def state(self, keys: str) -> dict[str, Any]:
        cursor = Cursor(self.cursor.epoch + 1) if self._is_loaded_at_end() else self.cursor
        progress = {"seed": self.seed, "epoch": cursor.epoch, "position": cursor.position}
        identity = {"keys": keys, "order": self._describe_order(cursor.is_unshuffled)}
        return {"version": self.state_version, **progress, **identity, **self._save_history(cursor)}

    def restore(self, state: Mapping[str, Any], keys: str) -> None:
        if not isinstance(state, Mapping) or "version" not in state:
            raise ArgumentError("this is not a Loader's state. Pass what state_dict() gave.")
        if state["version"] not in _STATE_VERSIONS:
            raise ArgumentError(
                f"the state is of version {state['version']!r}. Upgrade imagedata to load it."
            )
        if state.get("keys") != keys:
            raise ArgumentError(
                "the state was saved on another dataset: the samples or their order differ. Open the same source "
                "with the same labels, or start an epoch afresh with set_epoch()."
            )
        # Release 0.1 took repeats= without shuffling, and such a state finishes its epoch in that order.
        is_unshuffled = state.get("order") == f"sequential, {self.options.repeats} repeats"
        if state.get("order") != self._describe_order(is_unshuffled):
            raise ArgumentError(
                f"the state's order is {state.get('order')}, but this Loader's is {self._describe_order(False)}. "
                "Pass the same shuffle=, weights=, repeats=, groups= and shuffle_buffer=, or start an epoch afresh "
                "with set_epoch()."
            )
        try:
            seed, epoch, position = (operator.index(state[name]) for name in ("seed", "epoch", "position"))
        except (KeyError, TypeError):
            position = -1
        if not 0 <= position <= self.count:
            raise ArgumentError(
                "the state is damaged: it lacks a seed, an epoch or a position in the dataset."
            )
        history = self._load_history(state, position)
        self.seed = seed
        self.start_at(
            Cursor(epoch, position, position, history, is_unshuffled=is_unshuffled and position > 0)
        )

    def _save_history(self, cursor: Cursor) -> dict[str, Any]:
        """The entries that this kind of schedule adds to the state."""
        return {}

    def _load_history(self, state: Mapping[str, Any], position: int) -> tuple[Any, ...]:
        return ()

    def _describe_order(self, is_unshuffled: bool) -> str:
        """A text that differs between any two schedules whose states do not fit each other."""
        kind = "shuffled" if self.options.shuffles and not is_unshuffled else "sequential"
        if self._weights is not None:
            kind = f"weighted {self._weights_hash}"
        return kind if self.options.repeats == 1 else f"{kind}, {self.options.repeats} repeats"

    @functools.cached_property
    def _weights_hash(self) -> str:
        return digest(np.asarray(self._weights, "<f4").tobytes())[:16]
