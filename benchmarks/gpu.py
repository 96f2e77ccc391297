"""Images a second that reach a GPU, and how much a loader slows training: python -m benchmarks.gpu PHOTOS"""

import contextlib
import functools
import importlib.util
import itertools
import os
import statistics
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision

import imagedata.torch
from benchmarks import sets
from benchmarks.contenders.ours import opened
from benchmarks.tasks import Task

THREADS = (1, 2, 4, 8, 16)
BATCH = 256
# At these batch sizes a fast GPU waits for Python to launch its kernels, so whatever takes the GIL slows the loop.
MODELS = {"resnet18": 64, "resnet50": 32}
_EPOCH = 1 << 21  # samples, so that none ends while it is timed

Batches = Generator[tuple[torch.Tensor, torch.Tensor], None, None]
Maker = Callable[[int, int], Batches]  # from the batch size and the number of threads


def with_device(dataset: imagedata.Dataset, batch_size: int, threads: int) -> Batches:
    with imagedata.torch.Loader(dataset, batch_size, shuffle=True, threads=threads, device="cuda") as loader:
        yield from loader


def from_pinned_memory(dataset: imagedata.Dataset, batch_size: int, threads: int) -> Batches:
    with imagedata.torch.Loader(dataset, batch_size, shuffle=True, threads=threads) as loader:
        for images, labels in loader:
            yield images.cuda(non_blocking=True), labels.cuda(non_blocking=True)


def constant(maker: Maker, batch_size: int, threads: int) -> Batches:
    with contextlib.closing(maker(batch_size, threads)) as batches:
        batch = next(batches)
    yield from itertools.repeat(batch)


def list_ours(folder: Path, task: Task) -> dict[str, Maker]:
    dataset = opened(str(sets.packed(folder, "zip")), task)
    for _ in range(2):  # which makes the seek entries
        for _ in imagedata.Loader(dataset, BATCH, shuffle=True):
            pass
    repeated = dataset.subset(np.arange(_EPOCH) % len(dataset))
    return {
        '`device="cuda"`': functools.partial(with_device, repeated),
        "`.cuda(non_blocking=True)`": functools.partial(from_pinned_memory, repeated),
    }


def list_peers(folder: Path) -> dict[str, Maker]:
    if not (importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")):
        print("DALI is not installed, so it is left out.")
        return {}
    from benchmarks.contenders.dali import train_on_gpu

    maker: Any = functools.partial(train_on_gpu, str(folder))
    return {"DALI": maker, "DALI, `hw_decoder_load=1`": functools.partial(maker, hw_decoder_load=1.0)}


def measure_rate(batches: Batches, seconds: float, step: Callable[..., None] = lambda *_: None) -> float:
    """Images a second, once the batches that were made ahead have been used up."""
    with contextlib.closing(batches):
        _check(*next(batches))
        _run_for(seconds / 4, batches, step)
        began = time.perf_counter()
        count = _run_for(seconds, batches, step)
        return count / (time.perf_counter() - began)


def _run_for(seconds: float, batches: Iterator[Any], step: Callable[..., None]) -> int:
    count, end = 0, time.perf_counter() + seconds
    for number, (images, labels) in enumerate(batches):
        step(images, labels)
        count += len(labels)
        if number >= 3 and time.perf_counter() > end:
            break
    torch.cuda.synchronize()
    return count


def _check(images: torch.Tensor, labels: torch.Tensor) -> None:
    assert images.is_cuda and images.dtype == torch.float32 and images.shape[:2] == (len(labels), 3)
    assert labels.is_cuda and labels.dtype == torch.int64
    assert abs(images.mean()) < 1 and 0.5 < images.std() < 2, "these are no normalised photos"


def make_training_step(name: str, classes: int) -> Callable[..., None]:
    model = (
        torchvision.models.get_model(name, num_classes=classes).cuda().to(memory_format=torch.channels_last)
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def report_delivery(task: Task, makers: dict[str, Maker], seconds: float, rounds: int) -> None:
    _print_head(f"{task.name}: images a second on the GPU, in batches of {BATCH}", ["threads", *makers])
    for threads in THREADS:
        turns = [
            [measure_rate(maker(BATCH, threads), seconds) for maker in makers.values()] for _ in range(rounds)
        ]
        _print_row([threads, *(f"{statistics.median(rates):,.0f}" for rates in zip(*turns, strict=True))])


def report_training(makers: dict[str, Maker], classes: int, seconds: float, rounds: int) -> None:
    makers = {"a constant batch": functools.partial(constant, next(iter(makers.values())))} | makers
    title = f"Training in bfloat16 on TRAIN with {THREADS[-1]} threads: images a second, and the share of the first"
    _print_head(title, ["model", *makers])
    for name, batch_size in MODELS.items():
        step = make_training_step(name, classes)
        turns = [
            [measure_rate(maker(batch_size, THREADS[-1]), seconds, step) for maker in makers.values()]
            for _ in range(rounds)
        ]
        rates = list(map(statistics.median, zip(*turns, strict=True)))
        _print_row(
            [f"{name}, batches of {batch_size}", *(f"{rate:,.0f} ({rate / rates[0]:.0%})" for rate in rates)]
        )


def _print_head(title: str, columns: list[str]) -> None:
    print(f"\n{title}\n")
    _print_row(columns)
    print("|---" * len(columns) + "|")


def _print_row(cells: list[Any]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser, parts = sets.parser(__doc__), ["TRAIN", "THUMB", "training"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="that each turn of a contender is timed for"
    )
    parser.set_defaults(images=2048, rounds=3)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    print(f"{torch.cuda.get_device_name()}, {len(os.sched_getaffinity(0))} cores, torch {torch.__version__}")
    photos, timing = arguments.photos, (arguments.seconds, arguments.rounds)
    with sets.scratch_folder() as scratch:
        folder = sets.write_folder(scratch / "photos", photos, arguments.images)
        makers = list_ours(folder, Task.TRAIN) | list_peers(folder)
        if "TRAIN" in arguments.parts:
            report_delivery(Task.TRAIN, makers, *timing)
        if "THUMB" in arguments.parts:
            thumbnails = sets.write_folder(
                scratch / "thumbnails", sets.thumbnails(photos), arguments.images, "png"
            )
            report_delivery(Task.THUMB, list_ours(thumbnails, Task.THUMB), *timing)
        if "training" in arguments.parts:
            report_training(makers, len(photos), 2 * arguments.seconds, arguments.rounds)


if __name__ == "__main__":
    main()
