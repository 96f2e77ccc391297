"""Counters in memory that all processes of one host share.

The memory is a region of an unnamed file, so it cannot outlive them. A forked copy inherits it, and
an unpickled one opens it through the owner's /proc entry. Each process adds to a slot of its own,
which it holds by a lock that the kernel frees at its death; the next process adds on top.
"""

import contextlib
import enum
import fcntl
import json
import os
import secrets
import threading
import weakref
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import log2
from typing import Any

import numpy as np

from imagedata._stats import memory


class Count(enum.IntEnum):
    """What is counted. The value is its place in a slot."""

    ERRORS = 0
    BYTES_READ = 1
    CONNECTS = 2
    # In nanoseconds. The first two leave out each pass's first batch, for which every job waits.
    CONSUMER_WAITED = 3
    CONSUMER_WORKED = 4
    DECODERS_STARVED = 5  # the time that decoding threads spent reading, or waiting for a read


STAGES = ("read", "decode", "transform", "batch_transform", "wait")
STEPS_PER_OCTAVE = 8  # quantiles are right to 4.5%
BUCKETS = 44 * STEPS_PER_OCTAVE  # from a nanosecond to 4.9 hours
SKIPPED_KEYS = 100
# A route says which steps ran in the kernel and which in Python. This many different ones are counted.
ROUTES = 128

_STAGE_WORDS = 1 + BUCKETS  # the sum in nanoseconds, then the histogram
_STAGE_STARTS = {name: len(Count) + i * _STAGE_WORDS for i, name in enumerate(STAGES)}
_READ, _DECODE, _TRANSFORM = (_STAGE_STARTS[name] for name in STAGES[:3])
_ROUTES = len(Count) + len(STAGES) * _STAGE_WORDS
_SLOT_WORDS = _ROUTES + ROUTES + 1  # the last takes the routes that find no room
_SLOTS = 1024  # pages that no process touches take no memory
# A region holds the number of slots in use, the slots, the length of the JSON lines, and those. A line with a text
# is a skipped key, and one with a list is a route.
_LINES_LENGTH = 1 + _SLOTS * _SLOT_WORDS
_LINES_AT = 8 * (_LINES_LENGTH + 1)

# A process has one lock and one slot in each region, so copies share one object.
_open: weakref.WeakValueDictionary[str, "Counters"] = weakref.WeakValueDictionary()


class Counters:
    """Thread-safe and fork-safe. A copy on another host, or one that outlives its owner, starts at zero."""

    def __init__(self, name: str | None = None, region: tuple[memory.SharedFile, int] | None = None) -> None:
        self._name = name or secrets.token_hex(8)
        self._file, self._start = region or memory.allocate_region()
        self._descriptor = self._file.descriptor
        self._bytes = self._file.map(self._start)
        self._words = self._bytes.cast("q")
        self._route_numbers: dict[tuple[str, str], int] = {}
        self._leave_slot()
        _open[self._name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        link = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        return _attach, (self._name, self._file.name, link, self._start)

    def add(self, count: Count, amount: int = 1) -> None:
        with self._lock:
            (self._slot or self._take_slot())[count] += amount

    def add_samples(
        self,
        read: float,
        decode: Sequence[float],
        signature: str,
        route: str,
        detours: Sequence[tuple[float, str]],
    ) -> None:
        """Count samples that were read together in `read` seconds each, by the seconds that each took to decode.

        `signature` names the steps of their decoder. They took `route`, but for the `detours`: for each of those, the
        seconds in steps outside the kernel, and its own route.
        """
        with self._lock:
            slot = self._slot or self._take_slot()
            _record(slot, _READ, read, len(decode))
            slot[_DECODE] += int(sum(decode) * 1e9)
            ordered, start = sorted(decode), 0
            while start < len(ordered):  # a bucket at a time, since a chunk's samples fall into few
                bucket = min(int(log2(ordered[start] * 1e9 + 1) * STEPS_PER_OCTAVE), BUCKETS - 1)
                stop = bisect_left(ordered, 2 ** ((bucket + 1) / STEPS_PER_OCTAVE) / 1e9, start + 1)
                slot[_DECODE + 1 + bucket] += stop - start
                start = stop
            for seconds, line, count in [
                (0.0, route, len(decode) - len(detours)),
                *((*each, 1) for each in detours),
            ]:
                if count:
                    _record(slot, _TRANSFORM, seconds, count)
                    slot[_ROUTES + self._find_route(signature, line)] += count

    def add_batch(self, stage: str, seconds: float) -> None:
        """Count a batch by how long one of the stages took that are timed per batch."""
        with self._lock:
            _record(self._slot or self._take_slot(), _STAGE_STARTS[stage], seconds)

    def add_skipped(self, key: str) -> bool:
        """List a skipped sample while there is room. False if it is listed already."""
        return self._find_or_add_line(key, SKIPPED_KEYS)[1]

    def skipped(self) -> list[str]:
        return self._read_lines(str)

    def totals(self) -> tuple[dict[Count, int], dict[str, np.ndarray]]:
        """The counts, and each stage's nanoseconds followed by its histogram, over all processes."""
        total = self._sum_slots()
        stages = total[len(Count) : _ROUTES].reshape(len(STAGES), -1)
        return {count: int(total[count]) for count in Count}, dict(zip(STAGES, stages, strict=True))

    def routes(self, signature: str) -> dict[str, int]:
        """How many samples took each route through the decoders that have these steps."""
        counts = self._sum_slots()[_ROUTES:].tolist()
        listed = zip(self._read_lines(list), counts, strict=False)
        return {line: count for (steps, line), count in listed if steps == signature and count}

    def _find_route(self, signature: str, route: str) -> int:
        if (position := self._route_numbers.get((signature, route))) is None:
            position = self._route_numbers[signature, route] = self._find_or_add_line(
                [signature, route], ROUTES
            )[0]
        return position

    def _sum_slots(self) -> np.ndarray:
        slots = np.asarray(self._words)[1 : 1 + self._words[0] * _SLOT_WORDS]
        return slots.reshape(-1, _SLOT_WORDS).sum(axis=0)

    def _read_lines(self, kind: type) -> list[Any]:
        text = bytes(self._bytes[_LINES_AT:][: self._words[_LINES_LENGTH]])
        return [value for value in map(json.loads, text.split(b"\n")[:-1]) if isinstance(value, kind)]

    def _find_or_add_line(self, value: Any, room: int) -> tuple[int, bool]:
        """The number of a value among the shared lines of its type, and whether it is new.

        A new value is added unless there are `room` of them already.
        """
        with self._lock, self._host_lock():
            values = self._read_lines(type(value))
            if value in values:
                return values.index(value), False
            line, free = (
                json.dumps(value).encode() + b"\n",
                self._bytes[_LINES_AT + self._words[_LINES_LENGTH] :],
            )
            if len(values) >= room or len(line) > len(free):
                return room, True
            free[: len(line)] = line
            self._words[_LINES_LENGTH] += len(line)
            return len(values), True

    def _leave_slot(self) -> None:
        self._lock = threading.RLock()
        self._slot: memoryview | None = None

    def _take_slot(self) -> memoryview:
        with self._host_lock():
            for number in range(_SLOTS):  # with more live processes than slots, the last is shared
                with contextlib.suppress(BlockingIOError):
                    fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self._start + 1 + number)
                    break
            self._words[0] = max(self._words[0], number + 1)
        self._slot = self._words[1 + number * _SLOT_WORDS :][:_SLOT_WORDS]
        return self._slot

    @contextlib.contextmanager
    def _host_lock(self) -> Iterator[None]:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, self._start)
        try:
            yield
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, self._start)


def _record(slot: memoryview, stage: int, seconds: float, count: int = 1) -> None:
    nanoseconds = int(seconds * 1e9)
    bucket = int(log2(nanoseconds) * STEPS_PER_OCTAVE) if nanoseconds > 0 else 0
    slot[stage] += nanoseconds * count
    slot[stage + 1 + (bucket if bucket < BUCKETS else BUCKETS - 1)] += count


def _attach(name: str, file_name: str, link: str, start: int) -> Counters:
    if (counters := _open.get(name)) is not None:
        return counters
    file = memory.attach_file(file_name, link)
    return Counters(name, (file, start) if file else None)


def _after_fork() -> None:
    for counters in _open.values():
        counters._leave_slot()


os.register_at_fork(after_in_child=_after_fork)
