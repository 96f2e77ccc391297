"""How fast a dataset loads here, and what holds it back."""

import time
from collections.abc import Callable
from typing import Any

from imagedata import transforms as T
from imagedata._dataset import Dataset, pipeline_of
from imagedata._loader import Loader
from imagedata._progress import progress
from imagedata._sampling import share_of_cores
from imagedata._stats.report import advise

_BATCH = 64
_SHUFFLE_BUFFER = 10_000  # for a set that can only be streamed

# The usual ImageNet steps, for an output size.
STEPS: dict[str, Callable[[int], list[Any]]] = {
    "none": lambda size: [],
    "train": lambda size: [T.RandomResizedCrop(size), T.RandomHorizontalFlip()],
    "eval": lambda size: [T.Resize(round(size * 256 / 224)), T.CenterCrop(size)],
}


def bench(dataset: Dataset, seconds: float, threads: int | None) -> dict[str, Any]:
    """Shuffled batches for about `seconds`, over as many epochs as that takes."""
    threads = threads or share_of_cores()
    buffer = _SHUFFLE_BUFFER if pipeline_of(dataset).samples.must_stream else None
    count, first, started = 0, None, time.perf_counter()
    with (
        Loader(
            dataset,
            _BATCH,
            shuffle=True,
            distributed=False,
            shuffle_buffer=buffer,
            threads=threads,
            pad=not dataset.transform,
        ) as loader,
        progress("Loading", round(seconds * 1e3)) as advance,
    ):
        elapsed, epochs = 0.0, 0
        while not epochs or elapsed < seconds:
            epochs += 1
            for images, _ in loader:
                count += len(images)
                before, elapsed = elapsed, time.perf_counter() - started
                first = first or elapsed
                advance(round((elapsed - before) * 1e3))
                if elapsed >= seconds:
                    break
            elapsed = time.perf_counter() - started
    stats = dataset.stats()
    return {
        "images_per_second": count / elapsed,
        "seconds_to_first_batch": first,
        "threads": threads,
        "epochs": count / len(dataset),
        "stats": stats.as_dict(),
        "remedy": advise(stats),
    }
