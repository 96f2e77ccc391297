"""Many waits for the network at once."""

import collections
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# A near server is read most cheaply by few threads, and a far one most quickly by many.
_NARROW, _WIDE = 4, 16
_FAR = 0.003  # seconds without a first result
_STALL = 0.5  # seconds after which the rest start too, so that a batch pays a frozen server's timeout once

threads = ThreadPoolExecutor(2048)  # each starts only when none is idle


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like ``map``, with a future per thread: a future per item would add much to a read's cost."""
    if len(items) <= 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    todo = collections.deque(enumerate(items))

    def drain() -> None:
        while True:
            try:
                place, item = todo.popleft()
            except IndexError:
                return
            results[place] = work(item)

    running = [threads.submit(drain) for _ in range(min(len(items), _NARROW))]
    wait(running, _FAR)
    if len(todo) == len(items) - _NARROW:  # each thread is still at its first
        running += [threads.submit(drain) for _ in range(min(len(todo), _WIDE - _NARROW))]
    if wait(running, _STALL).not_done:
        running += [threads.submit(drain) for _ in range(len(todo))]
    for future in running:
        future.result()
    return results
