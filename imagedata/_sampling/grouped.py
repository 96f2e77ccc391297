"""The schedule in which every step takes its samples from one group. Saved states rely on every number here.

Each group goes through a sequence of its own, which is cut into steps as a whole dataset would be. A step is due
at a random point of its stretch of that sequence, counted as a fraction of the group. So all groups run out together,
and how much has been taken of each group says all about the rest of the epoch.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from imagedata._errors import ArgumentError
from imagedata._sampling.groups import Groups
from imagedata._sampling.options import EpochOptions
from imagedata._sampling.order import Order
from imagedata._sampling.plans import BatchPlan, Plan
from imagedata._sampling.schedule import Cursor, Schedule
from imagedata._sampling.sharding import Sharding

_AT_ONCE = 1 << 14  # samples, so that NumPy's cost per call vanishes
_SUBSTITUTES = 500  # so many are tried from a bad sample's own group


class Stage(NamedTuple):
    """A stretch of an epoch that one number of ranks went through."""

    ranks: int
    taken: tuple[int, ...]  # of each group's sequence, by the stage's end


class Steps(NamedTuple):
    """The steps of all ranks, with one item in each array for each step."""

    groups: np.ndarray
    starts: np.ndarray  # in the group's sequence
    sizes: np.ndarray

    def take(self, chosen: slice | np.ndarray) -> "Steps":
        return Steps(*(column[chosen] for column in self))


class GroupedSchedule(Schedule):
    """Its cursor's history is a tuple of `Stage`."""

    state_version = 3

    def __init__(self, groups: Groups, options: EpochOptions) -> None:
        super().__init__(len(groups.numbers), options)
        self._groups = groups
        self._sample_weights = None if options.weights is None else np.asarray(options.weights, np.float64)
        self._lengths = groups.sizes  # of their sequences
        if self._sample_weights is not None:
            self._lengths = _apportion(np.bincount(groups.numbers, self._sample_weights), self.count)
        self._known_steps: dict[Any, Steps] = {}

    def count_steps(self, cursor: Cursor, sharding: Sharding) -> int:
        return len(self._list_steps(cursor, sharding).sizes)

    def position_after(self, cursor: Cursor, sharding: Sharding, steps: int) -> int:
        return cursor.start + int(self._list_steps(cursor, sharding).sizes[:steps].sum())

    def plan(self, cursor: Cursor, sharding: Sharding, first: int) -> Plan:
        steps, at_once = self._list_steps(cursor, sharding), -(-_AT_ONCE // sharding.batch_size)
        draw = functools.partial(self._draw, functools.cache(functools.partial(self._order_of, cursor.epoch)))
        blocks = (steps.take(slice(at, at + at_once)) for at in range(first, len(steps.sizes), at_once))
        return Plan(batch for block in blocks for batch in self._make_batches(block, cursor, sharding, draw))

    def substitutes(self, cursor: Cursor) -> Callable[[BatchPlan, int], Iterable[int]]:
        """They come from the batch's group. If that is all bad, the whole batch comes from the largest instead."""
        order_of = functools.cache(functools.partial(self._order_of, cursor.epoch))

        def draw(group: int, seed: int) -> Iterator[int]:
            return map(self._groups.members(group).item, order_of(group).substitutes(seed))

        return lambda batch, seed: itertools.chain(
            itertools.islice(draw(self._groups.numbers.item(batch.indices[0]), seed), _SUBSTITUTES),
            draw(int(self._lengths.argmax()), seed),
        )

    def _order_of(self, epoch: int, group: int) -> Order:
        """The order of a group's members."""
        members, weights = self._groups.members(group), None
        if self._sample_weights is not None:
            sums = np.cumsum(self._sample_weights[members])
            weights = sums / sums[-1]
        options = self.options
        return Order(
            len(members), f"{self.seed} {group}", epoch, options.shuffles, weights, int(options.repeats)
        )

    def _draw(self, order_of: Callable[[int], Order], group: int, places: np.ndarray) -> np.ndarray:
        """The samples at these places of a group's sequence."""
        return self._groups.members(group)[order_of(group).indices(places)]

    def _make_batches(
        self, steps: Steps, cursor: Cursor, sharding: Sharding, draw: Callable[[int, np.ndarray], np.ndarray]
    ) -> list[BatchPlan]:
        """This rank's batches of these steps. `draw` gives the samples at some places of a group's sequence."""
        if not len(steps.sizes):
            return []
        offsets = {
            size: sharding.locate(size, np.arange(sharding.count_samples(size)))
            for size in np.unique(steps.sizes).tolist()
        }
        of_steps = [offsets[size] for size in steps.sizes.tolist()]
        counts = list(map(len, of_steps))
        groups, places = (
            np.repeat(steps.groups, counts),
            np.repeat(steps.starts, counts) + np.concatenate(of_steps),
        )
        indices = np.empty_like(places)
        for group in np.unique(steps.groups).tolist():
            indices[groups == group] = draw(group, places[groups == group])
        seeds = self.order(cursor).seeds(self._join_places(groups, places))
        bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
        return [BatchPlan(indices[start:stop], seeds[start:stop]) for start, stop in bounds]

    def _join_places(self, groups: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The places in the groups' sequences as numbers that differ between all groups."""
        return (np.cumsum(self._lengths) - self._lengths)[groups] + places

    def _list_steps(self, cursor: Cursor, sharding: Sharding) -> Steps:
        """The steps from the cursor's start to the epoch's end."""
        taken = self._find_taken(cursor)
        key = self.seed, cursor.epoch, taken, sharding, cursor.start
        if (steps := self._known_steps.get(key)) is None:
            if cursor.start > sum(taken):
                steps = self._list_steps(cursor.restart(sum(taken)), sharding)
                passed = np.searchsorted(np.cumsum(steps.sizes), cursor.start - sum(taken), side="right")
                return steps.take(slice(passed, None))
            steps = self._sort_steps(self._cut_into_steps(taken, sharding), cursor)
            self._known_steps = dict(list(self._known_steps.items())[-1:]) | {
                key: steps
            }  # this pass's, and len's
        return steps

    def _find_taken(self, cursor: Cursor) -> tuple[int, ...]:
        """What had been taken of each group when the cursor's state was saved."""
        return cursor.history[-1].taken if cursor.history else (0,) * len(self._lengths)

    def _cut_into_steps(self, taken: tuple[int, ...], sharding: Sharding) -> Steps:
        columns = [np.empty((3, 0), np.int64)]
        for group, left in enumerate((self._lengths - np.array(taken, np.int64)).tolist()):
            count = sharding._replace(rank=0).count_steps(left)
            bounds = np.arange(count + 1) * sharding.batch_size * sharding.world
            bounds[-2:] = [sharding.count_taken(left, step) for step in range(count + 1)[-2:]]
            sizes = np.diff(bounds)
            if not sharding.even and (sizes < sharding.world).any():
                raise ArgumentError(
                    f"the group {self._groups.values[group]!r} has too few samples to give each of {sharding.world} "
                    "ranks a batch in every step. Pass even=True to repeat some, or drop_last=True."
                )
            columns.append(np.stack([np.full(count, group), taken[group] + bounds[:-1], sizes]))
        return Steps(*np.concatenate(columns, axis=1))

    def _sort_steps(self, steps: Steps, cursor: Cursor) -> Steps:
        draws = self.order(cursor).hash(self._join_places(steps.groups, steps.starts), "steps")
        fractions = (draws >> np.uint64(44)) / (1 << 20) if self.options.shuffles else 0
        due = (steps.starts + fractions * steps.sizes) / self._lengths[steps.groups]
        return steps.take(np.argsort(due, kind="stable"))

    def _save_history(self, cursor: Cursor) -> dict[str, Any]:
        stages, sharding, before = cursor.history, self.find_sharding(), self._find_taken(cursor)
        if cursor.position > sum(before):
            steps = self._list_steps(cursor.restart(sum(before)), sharding)
            done = steps.take(np.cumsum(steps.sizes) <= cursor.position - sum(before))
            taken = np.bincount(done.groups, done.sizes, len(before)).astype(np.int64) + before
            stages = (*self._keep_stages(stages, sharding), Stage(sharding.world, tuple(taken.tolist())))
        return {"stages": [[stage.ranks, list(stage.taken)] for stage in stages]}

    def _keep_stages(self, stages: tuple[Stage, ...], sharding: Sharding) -> tuple[Stage, ...]:
        """The finished stages on which the groups' sequences depend. Without a buffer there are none."""
        return ()

    def _load_history(self, state: Mapping[str, Any], position: int) -> tuple[Any, ...]:
        try:
            stages = tuple(Stage(int(ranks), tuple(map(int, taken))) for ranks, taken in state["stages"])
            taken = np.array([0 * self._lengths, *(stage.taken for stage in stages), self._lengths], np.int64)
            is_sound = (np.diff(taken, axis=0) >= 0).all() and taken[-2].sum() == position
        except (KeyError, TypeError, ValueError, OverflowError):
            is_sound = False
        if not is_sound or any(stage.ranks < 1 for stage in stages):
            raise ArgumentError("the state is damaged: it does not say how much was taken of each group.")
        return stages

    def _describe_order(self, is_unshuffled: bool) -> str:
        return f"{super()._describe_order(is_unshuffled)}, in the groups {self._groups.hash}"


def _apportion(weights: np.ndarray, count: int) -> np.ndarray:
    """Share out `count` draws by weight. They are the same in every epoch, so that the number of steps is too."""
    draws = np.diff(np.round(np.cumsum(weights) / weights.sum() * count).astype(np.int64), prepend=0)
    for group in np.flatnonzero((draws == 0) & (weights > 0)):  # or it would never be drawn
        draws[draws.argmax()] -= 1
        draws[group] = 1
    return draws
