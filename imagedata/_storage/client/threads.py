"""The client process's threads, on which many requests wait for the network at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from imagedata._parallel import parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")

# A near server is read most cheaply by few threads, and a far one most quickly by many.
_NEAR_THREADS, _FAR_THREADS = 4, 16
_FAR = 0.003  # seconds without a result
_STALL = 0.5  # seconds after which all the rest start, so that a batch pays a frozen server's timeout once

pool = ThreadPoolExecutor(2048)  # each thread starts only when none is idle


def request_all(request: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) <= 1:
        return [request(item) for item in items]
    widen = ((_FAR, _FAR_THREADS), (_STALL, len(items)))
    return list(parallel_map(request, items, _NEAR_THREADS, widen=widen, pool=pool))
