"""A map on several threads that keeps the order. Client processes import this, so it stays light."""

import collections
import itertools
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Waiting for a thread is done in steps of this length, since an unlimited wait can miss a Ctrl-C.
SIGNAL_SECONDS = 0.5
# Before an error is raised, the items under way get this long to finish, since the caller will close what they use.

_SETTLE_SECONDS = 5.0


class _Task:
    """Lighter than a future, which would add much to the cost of a short read."""

    __slots__ = ("error", "item", "result", "unfinished")

    def __init__(self, item: Any) -> None:
        self.item = item
        self.result: Any = None
        self.error: BaseException | None = None
        self.unfinished = threading.Lock()
        self.unfinished.acquire()

    def wait(self, seconds: float) -> bool:
        if finished := self.unfinished.acquire(timeout=seconds):
            self.unfinished.release()
        return finished


def parallel_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    *,
    ahead: int | None = None,
    widen: Iterable[tuple[float, int]] = (),
    pool: ThreadPoolExecutor | None = None,
) -> Generator[Result, None, None]:
    """Like ``map``, on `threads` threads. An error is raised in its item's place.

    Items that have not begun are dropped after an error, or when the generator is closed.

    Args:
        ahead: The most items that are under way or wait to be consumed. By default there is no bound.
        widen: Pairs of seconds and threads: once a result has been awaited that long, use that many.
        pool: Lends the threads, to a caller for whom starting them would cost too much.
    """
    items, steps = iter(items), collections.deque(widen)
    executor = pool or ThreadPoolExecutor(max([threads, *(count for _, count in steps)]), "imagedata")
    unconsumed: collections.deque[_Task] = collections.deque()
    waiting: collections.deque[_Task] = collections.deque()
    lock, running = threading.Lock(), 0

    def run() -> None:
        nonlocal running
        while True:
            with lock:
                if not waiting:
                    running -= 1
                    return
                task = waiting.popleft()
            try:
                task.result = work(task.item)
            except BaseException as error:
                task.error = error
            task.unfinished.release()

    def start(tasks: Iterable[_Task]) -> None:
        nonlocal running
        with lock:
            waiting.extend(tasks)
            more = max(min(threads - running, len(waiting)), 0)
            running += more
        for _ in range(more):
            executor.submit(run)

    try:
        unconsumed.extend(map(_Task, itertools.islice(items, ahead)))
        start(unconsumed)
        while unconsumed:
            while steps and not unconsumed[0].wait(steps[0][0]):
                threads = steps.popleft()[1]
                start(())
            task = unconsumed.popleft()
            while not task.wait(SIGNAL_SECONDS):
                pass
            if task.error:
                with lock:
                    begun = list(unconsumed)[: len(unconsumed) - len(waiting)]
                    waiting.clear()
                deadline = time.monotonic() + (0 if pool else _SETTLE_SECONDS)
                for other in begun:
                    other.wait(max(deadline - time.monotonic(), 0))
                try:
                    raise task.error
                finally:
                    task.error = None  # or the traceback would form a cycle, and keep the caller's objects
            if ahead and (following := [_Task(item) for item in itertools.islice(items, 1)]):
                unconsumed.extend(following)
                start(following)
            yield task.result
    finally:
        with lock:
            waiting.clear()
        if not pool:
            executor.shutdown(wait=False)
