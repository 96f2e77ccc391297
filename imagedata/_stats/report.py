"""Where the time went, as numbers and as a table."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from imagedata._errors import printable
from imagedata._stats.counters import STEPS_PER_OCTAVE, Count, Counters

_NEGLIGIBLE_WAIT = 0.1  # a consumer that waits less than this part of its time is not held up by loading

_ADVICE = {
    "read": "Storage limits the job: pass cache= with a local folder, or pack small files into one zip.",
    "decode": "Decoding limits the job: give it more cores (threads= or workers), or pack smaller images.",
    "transform": "A Python step limits the job: use steps of imagedata.transforms, or move it to the GPU.",
    "batch_transform": "The batch_transform limits the job: make it faster, or let it release the GIL.",
    "training": "The training itself limits the job: loading keeps up, so tune the model, not the input.",
}


@dataclasses.dataclass(frozen=True)
class Stage:
    """Wall-clock seconds per sample (per batch for ``batch_transform`` and ``wait``), and their sum."""

    mean: float
    p50: float
    p99: float
    total: float

    @classmethod
    def _of(cls, words: np.ndarray) -> "Stage":
        total, running = int(words[0]) / 1e9, np.cumsum(words[1:])
        if not (count := int(running[-1])):
            return cls(0.0, 0.0, 0.0, 0.0)
        buckets = np.searchsorted(running, [0.5 * count, 0.99 * count]).tolist()
        p50, p99 = (2 ** ((bucket + 0.5) / STEPS_PER_OCTAVE) / 1e9 if bucket else 0.0 for bucket in buckets)
        return cls(total / count, p50, p99, total)


@dataclasses.dataclass(frozen=True)
class Stats:
    """A snapshot over one ``open``: its subsets, and its copies in other processes on this host.

    It unpacks as (mean seconds to read and decode a sample, count).
    """

    count: int
    errors: int
    skipped: list[str]
    bytes_read: int
    connects: int
    read: Stage
    decode: Stage
    transform: Stage
    batch_transform: Stage
    wait: Stage
    pipeline: str  # where the steps ran; if that differs between samples, a line for each way with its share
    limit: str | None  # the name of a stage, or "training"; None before the first sample

    @classmethod
    def _of(
        cls,
        counters: Sequence[Counters],
        decoders: Sequence[tuple[Counters, str]],
        planned: Callable[[], str],
    ) -> "Stats":
        """The sums over these counters. Each decoder is given by its counters and the signature of its steps, and
        `planned` says where they would run.
        """
        counters = list(dict.fromkeys(counters))
        counts, words = map(_add_up, zip(*(each.totals() for each in counters), strict=True))
        routes = _add_up([each.routes(signature) for each, signature in dict.fromkeys(decoders)])
        stages = {name: Stage._of(stage) for name, stage in words.items()}
        count = int(words["read"][1:].sum())
        return cls(
            count=count,
            errors=counts[Count.ERRORS],
            skipped=[key for each in counters for key in each.skipped()],
            bytes_read=counts[Count.BYTES_READ],
            connects=counts[Count.CONNECTS],
            pipeline=_describe_routes(routes) or f"{planned()} (as planned, before any sample)",
            limit=_find_bottleneck(counts, stages) if count else None,
            **stages,
        )

    def as_dict(self) -> dict[str, Any]:
        """Plain values that JSON takes, with a dictionary for each stage."""
        return dataclasses.asdict(self)

    def __iter__(self) -> Iterator[float]:
        return iter((self.read.mean + self.decode.mean, self.count))

    def __getitem__(self, position: int) -> float:
        return tuple(self)[position]

    def __str__(self) -> str:
        stages = {"read": self.read, "decode": self.decode, "transform": self.transform}
        slowest = max(stages, key=lambda name: stages[name].total) if self.count else None
        remarks = {slowest: "  slowest stage", "batch": "  per batch, in batch_transform"}
        remarks["wait"] = "  per batch, by the consumer"
        if slowest == "read" and self.limit != "read":
            remarks["read"] += ", but read ahead"
        lines = [
            f"{self.count:,} samples, {self.errors:,} errors, {self.bytes_read / 1e6:,.1f} MB read, "
            f"{self.connects:,} connects",
            f"{'ms':<10}{'mean':>10}{'p50':>10}{'p99':>10}",
        ]
        per_batch = {"batch": self.batch_transform, "wait": self.wait}
        stages |= {name: stage for name, stage in per_batch.items() if stage.total}
        for name, stage in stages.items():
            times = "".join(f"{seconds * 1e3:>10.3f}" for seconds in (stage.mean, stage.p50, stage.p99))
            lines.append(f"{name:<10}{times}{remarks.get(name, '')}")
        lines.append(self.pipeline)
        if self.skipped:
            more = ", ..." if len(self.skipped) > 3 else ""
            lines.append(f"skipped: {printable(', '.join(self.skipped[:3]))}{more}")
        if self.limit and self.wait.total:  # only a Loader sees whether anybody had to wait
            lines.append(advise(self))
        return "\n".join(lines)


def advise(stats: Stats) -> str:
    """One sentence: what limits the job, and what to change."""
    return _ADVICE.get(stats.limit or "", "")


def _add_up(tables: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
    return {key: sum(each.get(key, 0) for each in tables) for table in tables for key in table}


def _describe_routes(routes: dict[str, int]) -> str:
    if len(routes) == 1:
        return next(iter(routes))
    total = sum(routes.values())
    most_first = sorted(routes.items(), key=lambda route: (-route[1], route[0]))
    return "\n".join(f"{count / total:.1%} {line}" for line, count in most_first)


def _find_bottleneck(counts: dict[Count, int], stages: dict[str, Stage]) -> str:
    cost = {name: stages[name].total for name in ("read", "decode", "transform", "batch_transform")}
    if stages["wait"].total:
        waited = counts[Count.CONSUMER_WAITED]
        if waited < _NEGLIGIBLE_WAIT * (waited + counts[Count.CONSUMER_WORKED]):
            return "training"
        # A Loader's reads overlap, so only those that kept a decoding thread idle count.
        cost["read"] = counts[Count.DECODERS_STARVED] / 1e9
    return max(cost, key=cost.__getitem__)
