"""Time and memory of this process and all that it has started."""

import contextlib
import multiprocessing
import re
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil

Result = TypeVar("Result")


class Cost(NamedTuple):
    """In seconds."""

    cpu: float
    wall: float


def timed(work: Callable[[], Result]) -> tuple[Cost, Result]:
    others, own, began = _cpu_of_others(), time.process_time(), time.perf_counter()
    result = work()
    wall, own = time.perf_counter() - began, time.process_time() - own
    return Cost(own + _cpu_of_others() - others, wall), result


def time_gil(work: Callable[[], Result]) -> tuple[Cost, Result]:
    """In place of the CPU time, how long `work` keeps the GIL from a thread that always wants it.

    That is the time for which that thread neither runs nor waits for a core, so each hand-over counts too. It needs
    an idle second core.
    """
    blocked, is_done = [], False

    def spin() -> None:
        def active() -> float:
            waited = int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
            return time.thread_time() + waited

        began, before = time.perf_counter(), active()
        while not is_done:
            pass
        blocked.append(time.perf_counter() - began - (active() - before))

    interval, spinner = sys.getswitchinterval(), threading.Thread(target=spin)
    sys.setswitchinterval(1e-3)  # only to end sooner
    spinner.start()
    began, result = (
        time.perf_counter(),
        work(),
    )  # not through `timed`, whose look at other processes holds the GIL
    wall, is_done = time.perf_counter() - began, True
    spinner.join()
    sys.setswitchinterval(interval)
    return Cost(blocked[0], wall), result


def megabytes(field: str, *, children: bool = True) -> float:
    """A line of /proc's status: "VmHWM" is the peak of resident memory, and "RssAnon" the private part now."""
    total = 0
    for process in _family() if children else [psutil.Process()]:
        with contextlib.suppress(OSError):  # it has ended since
            status = Path(f"/proc/{process.pid}/status").read_text()
            total += sum(map(int, re.findall(rf"{field}:\s+(\d+) kB", status)))
    return total * 1024 / 1e6


def new_process() -> ProcessPoolExecutor:
    """One interpreter that shares no imports or memory with this one."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(work: Callable[..., Result], *arguments: Any) -> Result:
    with new_process() as process:
        return process.submit(work, *arguments).result()


def _family() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _cpu_of_others() -> float:
    own, *children = _family()
    total = own.cpu_times().children_user + own.cpu_times().children_system
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:4])  # with the children that it has waited for
    return total
