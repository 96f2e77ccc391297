"""Epochs, their split between ranks, and the position in them that a state saves."""

import copy
import dataclasses
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from imagedata._call_stack import warn_user
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._index import digest
from imagedata._sampling import ranks
from imagedata._sampling.buffered_order import Deal
from imagedata._sampling.order import Order

_STATE_VERSIONS = (1, 2)
_AT_ONCE = 4096  # positions, so that NumPy's cost per call vanishes


@dataclasses.dataclass
class Cursor:
    """How far the consumer has come, in the global order that all ranks share."""

    epoch: int = 0
    position: int = 0
    start: int = 0  # the position that a loaded state gave
    used: bool = False  # whether a pass has delivered a batch from this cursor
    lead: int = 0  # positions by which this rank is ahead of the others, because whole batches of it were bad
    next_epoch: int | None = None  # if not the one after `epoch`
    deals: tuple[Deal, ...] = ()  # with a shuffle buffer: one, and one more for each change of the ranks


class BatchPlan(NamedTuple):
    """One batch of one rank."""

    indices: np.ndarray
    seeds: np.ndarray
    position: int  # the cursor's, once all ranks have taken this batch
    numbers: np.ndarray | None = None  # of its samples in the order of reading, if they wait in a buffer


class Epochs:
    """Shares out the remaining positions of an epoch among the ranks. In each step, the ranks together take the next
    ones.
    """

    STATE_VERSION = 1

    def __init__(
        self,
        count: int,
        batch_size: int,
        *,
        shuffle: bool,
        seed: int,
        drop_last: bool,
        distributed: bool,
        rank: int | None,
        world_size: int | None,
        even: bool | None,
        weights: Any,
        repeats: int = 1,
    ) -> None:
        if require_integer("repeats", repeats) < 1:
            raise ArgumentError(f"repeats must be positive, not {repeats}")
        if require_integer("batch_size", batch_size) < 1:
            raise ArgumentError(f"batch_size must be positive, not {batch_size}")
        if (rank is None) != (world_size is None):
            raise ArgumentError(
                "pass rank and world_size together, or distributed=True to take them from the job"
            )
        if (
            rank is not None
            and world_size is not None
            and not 0 <= require_integer("rank", rank) < require_integer("world_size", world_size)
        ):
            raise ArgumentError(f"rank must be from 0 to world_size - 1, not {rank} of {world_size}")
        self.count = count
        self.batch_size = operator.index(batch_size)
        self.seed = require_integer("seed", seed)
        self.cursor = Cursor()
        self._cumulative_weights = None if weights is None else _accumulate_weights(weights, count)
        self.shuffle = bool(shuffle) or weights is not None
        self.drop_last = drop_last
        self.stated_ranks = None if rank is None or world_size is None else (int(rank), int(world_size))
        self._repeats = operator.index(repeats)
        self._stated_even = even
        self._even = self.shuffle if even is None else even
        self._distributed = distributed
        self._contiguous = False
        self._warned = False
        if self._repeats > 1 and not self.shuffle:
            warn_user(
                f"With repeats={repeats} and no shuffling, every epoch holds only the first "
                f"{-(-count // repeats):,} of {count:,} samples. Pass shuffle=True."
            )
        if not ranks.trainer_is_imported():  # a trainer may still shard it, so then the first pass decides
            self.warn_if_unsharded()

    def ranks(self) -> tuple[int, int]:
        """The rank and the world size. They are looked up each time, since Lightning starts the job after the
        loaders are made.
        """
        return self.stated_ranks or (ranks.find_rank_and_world_size() if self._distributed else (0, 1))

    @property
    def is_sharded(self) -> bool:
        """Whether the user asked for one rank's share, even if the job has not started yet."""
        return self.stated_ranks[1] > 1 if self.stated_ranks else bool(self._distributed)

    @property
    def needs_full_batches(self) -> bool:
        """Whether the user, or other ranks that keep step with this one, count on the number of samples."""
        return self.drop_last or (self._even and self.ranks()[1] > 1)

    def shard_for_gathering(self, rank: int, world_size: int, even: bool) -> None:
        """Deal so that the ranks' batches, joined in rank order, are the global order with any padding last.

        What the user stated goes before these arguments.
        """
        self.stated_ranks = self.stated_ranks or (rank, world_size)
        self._even = (even or self.shuffle) if self._stated_even is None else self._stated_even
        self._contiguous = self._even

    def without_sharding(self) -> "Epochs":
        """The same epochs on one rank."""
        unsharded = copy.copy(self)
        unsharded.stated_ranks = (0, 1)
        return unsharded

    def warn_if_unsharded(self) -> None:
        if self.stated_ranks or self._distributed or self._warned:
            return
        if self.shuffle and (world := ranks.find_rank_and_world_size()[1]) > 1:
            self._warned = True
            warn_user(
                f"This job has {world} ranks, but every rank will shuffle and read the whole dataset. "
                "Pass distributed=True to share it out, or rank=0, world_size=1 if this is meant."
            )

    def samples(self, start: int = 0) -> int:
        """How many samples this rank takes from position `start` to the epoch's end."""
        (rank, world), left = self.ranks(), self.count - start
        if not self._even:
            mine = len(range(rank, left, world))
        else:
            mine = left // world if self.drop_last else -(-left // world)
        return mine - mine % self.batch_size if self.drop_last else mine

    def set_epoch(self, epoch: int) -> None:
        epoch = require_integer("epoch", epoch)
        start = self.cursor.start if epoch == self.cursor.epoch else 0
        deals = tuple(deal for deal in self.cursor.deals if deal.position < start)
        self.cursor = Cursor(epoch, start, start, deals=deals)

    def begin(self) -> Cursor:
        """The cursor for a new pass. A loop that breaks early still gets a new order."""
        if self.cursor.used:
            self.finish(self.cursor)
        return self.cursor

    def finish(self, cursor: Cursor) -> None:
        if cursor is self.cursor:
            self.cursor = Cursor(cursor.epoch + 1 if cursor.next_epoch is None else cursor.next_epoch)

    def position_after(self, start: int, batches: int) -> int:
        """The position once every rank has taken that many batches from position `start`."""
        return min(start + batches * self.batch_size * self.ranks()[1], self.count)

    def order(self, epoch: int) -> Order:
        return Order(self.count, self.seed, epoch, self.shuffle, self._cumulative_weights, self._repeats)

    def batches(self, epoch: int, start: int) -> Iterator[BatchPlan]:
        """Yield this rank's batches, from position `start` to the epoch's end."""
        (rank, world), size, mine = self.ranks(), self.batch_size, self.samples(start)
        order, block = self.order(epoch), size * -(-_AT_ONCE // size)
        for first in range(0, mine, block):
            offsets = self._deal(np.arange(first, min(first + block, mine)), mine, rank, world)
            positions = start + offsets % (self.count - start)  # padding wraps round
            indices, seeds = order.indices(positions), order.seeds(positions)
            for at in range(0, len(positions), size):
                reached = min(start + (first + at + size) * world, self.count)
                yield BatchPlan(indices[at : at + size], seeds[at : at + size], reached)

    def _deal(self, numbers: np.ndarray, mine: int, rank: int, world: int) -> np.ndarray:
        """Where these of a rank's `mine` samples stand among the positions that remain."""
        if not self._contiguous:
            return rank + world * numbers
        in_batch = numbers % self.batch_size
        before = numbers - in_batch
        return before * world + rank * np.minimum(mine - before, self.batch_size) + in_batch

    def state(self, keys: str) -> dict[str, Any]:
        """The state to save. `keys` is a hash of the dataset's keys."""
        position = self.cursor.position - self.cursor.lead
        progress = {"seed": self.seed, "epoch": self.cursor.epoch, "position": position}
        return {"version": self.STATE_VERSION, **progress, "keys": keys, "order": self._kind_of_order()}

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
        if state.get("order") != self._kind_of_order():
            raise ArgumentError(
                f"the state's order is {state.get('order')}, but this Loader's is {self._kind_of_order()}. "
                "Pass the same shuffle=, weights=, repeats= and shuffle_buffer=, or start an epoch afresh with "
                "set_epoch()."
            )
        try:
            seed, epoch, position = (operator.index(state[name]) for name in ("seed", "epoch", "position"))
        except (KeyError, TypeError):
            position = -1
        if not 0 <= position <= self.count:
            raise ArgumentError(
                "the state is damaged: it lacks a seed, an epoch or a position in the dataset."
            )
        self.seed, self.cursor = seed, Cursor(epoch, position, position)

    def _kind_of_order(self) -> str:
        kind = "shuffled" if self.shuffle else "sequential"
        if self._cumulative_weights is not None:
            kind = f"weighted {digest(self._cumulative_weights.astype('<f4').tobytes())[:16]}"
        return kind if self._repeats == 1 else f"{kind}, {self._repeats} repeats"


def require_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)


def _accumulate_weights(weights: Any, count: int) -> np.ndarray:
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.shape != (count,):
        raise ArgumentError(
            f"weights needs one number for each of the {count:,} samples, not the shape {values.shape}. "
            "To balance the classes, pass 1 / numpy.bincount(dataset.labels)[dataset.labels]."
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ArgumentError("weights must be finite, not negative, and not all zero")
    sums = np.cumsum(values)
    return sums / sums[-1]
