"""Epochs whose samples are read in long stretches, and wait in a buffer for their batches."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from imagedata._dataset import Pipeline
from imagedata._errors import ArgumentError
from imagedata._index import digest
from imagedata._sampling.buffered_order import Deal, RankShare, RunPiece
from imagedata._sampling.epochs import BatchPlan, Cursor, Epochs, require_integer
from imagedata._sampling.mixing_check import warn_of_few_classes
from imagedata._sampling.runs import Runs, cut_into_runs

_LARGEST_BUFFER = 10**12  # so that the delays within it can be computed in 64 bits


class BufferedEpochs(Epochs):
    """Epochs with ``shuffle_buffer``. A position counts the samples that all ranks have taken, as it does without
    one.
    """

    STATE_VERSION = 2  # which adds the deals

    def __init__(self, pipeline: Pipeline, batch_size: int, buffer: int, **options: Any) -> None:
        if not 1 <= require_integer("shuffle_buffer", buffer) <= _LARGEST_BUFFER:
            raise ArgumentError(f"shuffle_buffer must be from 1 to {_LARGEST_BUFFER:,} samples, not {buffer}")
        if options["repeats"] != 1:
            raise ArgumentError(
                "repeats= gives each sample to several ranks, and with shuffle_buffer= each rank reads only its own. "
                "Leave one out."
            )
        super().__init__(pipeline.count, batch_size, **options | {"shuffle": True})
        self.buffer = int(buffer)
        self._pipeline = pipeline
        self._checked_mixing = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_runs"}

    def follow(self, pipeline: Pipeline) -> None:
        """Go on with the dataset that the user has assigned."""
        if pipeline.samples is not self._pipeline.samples:
            vars(self).pop("_runs", None)
        self._pipeline = pipeline

    def plan(self, cursor: Cursor) -> tuple[Iterator[BatchPlan], Iterator[RunPiece]]:
        """This rank's batches from the cursor to the epoch's end, and the pieces to read for them."""
        (rank, world), count = self.ranks(), self.samples(cursor.position)
        if not count:
            return iter(()), iter(())
        cursor.deals = self._deals_from(cursor)
        order, runs = self.order(cursor.epoch), self._runs
        if self._cumulative_weights is not None:
            runs = cut_into_runs(
                self._pipeline.samples.locate, self.count, self.buffer, order.indices(np.arange(self.count))
            )
        share = RankShare.of(order, runs, self.buffer, cursor.deals, rank)
        first = (cursor.position - cursor.deals[-1].position) // world
        if not self._checked_mixing:
            self._checked_mixing = True
            warn_of_few_classes(self._pipeline, share, order, first + count, self.batch_size, self.buffer)
        return self._cut_into_batches(share.deliver(first, count), cursor.position), share.read(first, count)

    def state(self, keys: str) -> dict[str, Any]:
        state = super().state(keys)
        return state | {
            "deals": [list(deal) for deal in self.cursor.deals if deal.position < state["position"]]
        }

    def restore(self, state: Mapping[str, Any], keys: str) -> None:
        before = self.seed, self.cursor
        super().restore(state, keys)
        try:
            deals = tuple(
                Deal(*(require_integer("deal", value) for value in deal)) for deal in state["deals"]
            )
        except (KeyError, TypeError):
            deals = (Deal(-1, 0, 0),)
        positions = [*(deal.position for deal in deals), self.cursor.position]
        if positions[0] or positions != sorted(set(positions)) or any(min(deal[1:]) < 1 for deal in deals):
            self.seed, self.cursor = before
            raise ArgumentError(
                "the state is damaged: it does not say how the epoch was shared among the ranks."
            )
        self.cursor.deals = deals

    @functools.cached_property
    def _runs(self) -> Runs:
        return cut_into_runs(self._pipeline.samples.locate, self.count, self.buffer)

    def _deals_from(self, cursor: Cursor) -> tuple[Deal, ...]:
        """The deals up to the cursor. If the number of ranks has changed, a new one shares out what is left."""
        deals = tuple(deal for deal in cursor.deals if deal.position < cursor.position)
        deal = Deal(
            cursor.position if deals else 0, self.ranks()[1], self.batch_size if self._contiguous else 1
        )
        return deals if deals and deals[-1][1:] == deal[1:] else (*deals, deal)

    def _cut_into_batches(self, blocks: Iterator[tuple[np.ndarray, ...]], start: int) -> Iterator[BatchPlan]:
        size, steps = self.batch_size, itertools.count(1)
        rest: list[np.ndarray] = []
        for block in itertools.chain(blocks, [None]):
            if block is not None:
                rest = (
                    [np.concatenate(pair) for pair in zip(rest, block, strict=True)] if rest else list(block)
                )
            numbers, indices, seeds = rest
            stop = len(numbers) if block is None else len(numbers) - len(numbers) % size
            for at in range(0, stop, size):
                part = slice(at, at + size)
                yield BatchPlan(
                    indices[part], seeds[part], self.position_after(start, next(steps)), numbers[part]
                )
            rest = [column[stop:] for column in rest]

    def _kind_of_order(self) -> str:
        runs = digest(self._runs.bounds.astype("<i8").data)[:8]
        return f"{super()._kind_of_order()}, with a buffer of {self.buffer} and the runs {runs}"


def plan_in_order(plans: Iterator[BatchPlan]) -> tuple[Iterator[BatchPlan], Iterator[RunPiece]]:
    """The same batches, to be read one after the other as a single run."""

    def number() -> Iterator[BatchPlan]:
        first = 0
        for plan in plans:
            yield plan._replace(numbers=np.arange(first, first := first + len(plan.indices)))

    batches, pieces = itertools.tee(number())
    return batches, (RunPiece(np.asarray(plan.numbers), plan.indices, True) for plan in pieces)
