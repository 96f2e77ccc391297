"""Contenders take turns at whole epochs, each in a process of its own."""

import contextlib
import importlib
import os
import statistics
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.checking import Expected, ExpectedTargets, Seen, look_at, look_at_targets
from benchmarks.measuring import Cost, megabytes, new_process, time_gil, timed
from benchmarks.tasks import Epoch, Task

_epoch: Epoch  # in a contender's process


class Contender(NamedTuple):
    maker: str  # "module.function" under contenders/. By name, so that a process imports only its own library
    source: str | Path
    options: Mapping[str, Any] = {}


class Run(NamedTuple):
    first_batch: float  # seconds from opening
    costs: list[Cost]  # per image, for each epoch
    peak: float  # megabytes


class Score(NamedTuple):
    cpu: float  # seconds per image
    wall: float
    first_batch: float  # seconds from opening
    megabytes: float  # at the peak
    error: float | None


def race(
    title: str, task: Task, folder: Path, contenders: dict[str, Contender], rounds: int
) -> dict[str, Score]:
    """`folder` holds the images that all must give. Rates are relative to the first contender."""
    expected, scores = (ExpectedTargets if task.has_targets else Expected)(folder, task), {}
    with take_turns(task, contenders, rounds) as (processes, runs):
        for name, (first_batch, costs, peak) in runs.items():
            error = expected.error(processes[name].submit(_look, task).result(), name)
            cpu, wall = map(statistics.mean, zip(*costs, strict=True))
            scores[name] = Score(cpu, wall, first_batch, peak, error)
    _report(f"{title}: {task.value}", scores)
    return scores


@contextlib.contextmanager
def take_turns(
    task: Task, contenders: dict[str, Contender], rounds: int, measure: str = "cpu"
) -> Iterator[tuple[dict[str, Executor], dict[str, Run]]]:
    """Yields the processes and their runs. If `measure` is "gil", a cost is the time that the GIL is held."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TF_CPP_MIN_LOG_LEVEL="3")
    with contextlib.ExitStack() as stack:
        processes: dict[str, Executor] = {name: stack.enter_context(new_process()) for name in contenders}
        first = {
            name: processes[name].submit(_start, each, task).result() for name, each in contenders.items()
        }
        turns = [
            {name: each.submit(_run, measure).result() for name, each in processes.items()}
            for _ in range(rounds)
        ]
        peaks = {name: each.submit(megabytes, "VmHWM").result() for name, each in processes.items()}
        yield (
            processes,
            {name: Run(first[name], [turn[name] for turn in turns], peaks[name]) for name in processes},
        )


def find_maker(name: str) -> Callable[..., Epoch]:
    module, function = name.split(".")
    return getattr(importlib.import_module(f"benchmarks.contenders.{module}"), function)


def _report(title: str, scores: dict[str, Score]) -> None:
    print(
        f"\n{title}\n\n| | CPU ms | rate | wall ms | rate | first batch, s | peak MB | worst error of 255 |"
    )
    print("|---" * 8 + "|")
    peer = next(iter(scores.values()))
    for name, (cpu, wall, first_batch, peak, error) in scores.items():
        print(
            f"| {name} | {cpu * 1e3:.3f} | {peer.cpu / cpu:.2f} | {wall * 1e3:.3f} | {peer.wall / wall:.2f} "
            f"| {first_batch:.2f} | {peak:.0f} | {'' if error is None else f'{error:.2f}'} |",
            flush=True,
        )


def _start(contender: Contender, task: Task) -> float:
    """Seconds to the first batch, without imports. The rest of that epoch warms up and is not timed."""
    make = find_maker(contender.maker)

    def begin() -> Any:
        global _epoch
        _epoch = make(str(contender.source), task, **contender.options)
        next(batches := iter(_epoch()))
        return batches

    cost, batches = timed(begin)
    for _ in batches:
        pass
    return cost.wall


def _run(measure: str) -> Cost:
    cost, count = (timed if measure == "cpu" else time_gil)(
        lambda: sum(len(labels) for _, labels in _epoch())
    )
    return Cost(cost.cpu / count, cost.wall / count)


def _look(task: Task) -> Seen:
    return look_at_targets(_epoch()) if task.has_targets else look_at(_epoch(), task)
