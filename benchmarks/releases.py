"""This checkout beside another version: python -m benchmarks.releases PHOTOS CHECKOUT

The two take turns, an epoch each. A rate is the median of the paired ratios, which drift does not move.
"""

import os
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import sets
from benchmarks.race import Contender, take_turns
from benchmarks.targets import write_set
from benchmarks.tasks import Task


class Row(NamedTuple):
    title: str
    task: Task
    source: Callable[[], Path]
    maker: str = "ours.loader"
    options: dict[str, Any] = {}  # noqa: RUF012
    ours_only: dict[str, Any] = {}  # noqa: RUF012
    measure: str = "cpu"


def make_rows(scratch: Path, photos: list[bytes], count: int) -> Iterator[Row]:
    def archive(name: str, images: Callable[[], list[bytes]], count: int, suffix: str) -> Callable[[], Path]:
        def write() -> Path:
            if not (folder := scratch / name).exists():
                sets.write_folder(folder, images(), count, suffix)
            return sets.packed(folder, "zip")

        return write

    def annotated() -> Path:
        path = scratch / "annotated.zip"
        return path if path.exists() else sets.zipped(write_set(scratch / "annotated", photos, count // 2))

    plain = archive("photos", lambda: photos, count, "jpg")
    subsampled = archive("subsampled", lambda: sets.subsampled(photos), count, "jpg")
    thumbnails = archive("thumbnails", lambda: sets.thumbnails(photos), 16 * count, "png")
    large = archive("large", lambda: sets.large_pngs(photos, 16), 32, "png")
    for title, source in (("TRAIN", plain), ("TRAIN, 4:2:0", subsampled)):
        yield Row(title, Task.TRAIN, source)
        yield Row(f"{title}, first epoch", Task.TRAIN, source, "ours.first_epoch")
    yield Row("TRAIN, holding the GIL", Task.TRAIN, plain, measure="gil")
    yield Row("THUMB", Task.THUMB, thumbnails)
    yield Row("PATCH", Task.PATCH, large)
    yield Row("PATCH, decoded_cache", Task.PATCH, large, ours_only={"decoded_cache": True})
    for task in (Task.EVAL, Task.RAW, Task.TRIVIAL, Task.JITTER, Task.DINO):
        yield Row(task.name, task, plain)
    yield Row("DEIT", Task.DEIT, plain, "ours_in_pytorch.loader")
    for task in (Task.SEG, Task.DET):
        yield Row(task.name, task, annotated, "with_targets.ours")
    for task, source in ((Task.TRAIN, plain), (Task.EVAL, plain), (Task.THUMB, thumbnails)):
        yield Row(f"{task.name}, dataset[i]", task, source, "ours.indexed")


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("checkout", help="of imagedata, after `python setup.py build_ext --inplace`")
    parser.add_argument("--rows", nargs="+", help="only the rows with these titles")
    arguments = parser.parse_args()
    print("| | the other, ms | this, ms | rate | the other, peak MB | this, peak MB |\n" + "|---" * 6 + "|")
    with sets.scratch_folder() as scratch:
        for row in make_rows(scratch, arguments.photos, arguments.images):
            if arguments.rows and row.title not in arguments.rows:
                continue
            other = {
                "checkout": os.path.abspath(arguments.checkout),
                "maker": row.maker,
                "options": row.options,
            }
            contenders = {
                "other": Contender("earlier.version", row.source(), other),
                "this": Contender(row.maker, row.source(), row.options | row.ours_only),
            }
            with take_turns(row.task, contenders, arguments.rounds, row.measure) as (_, runs):
                theirs, ours = ([cost.cpu * 1e3 for cost in run.costs] for run in runs.values())
            rate = statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
            times = f"{statistics.median(theirs):.3f} | {statistics.median(ours):.3f} | {rate:.2f}"
            print(
                f"| {row.title} | {times} | {runs['other'].peak:.0f} | {runs['this'].peak:.0f} |", flush=True
            )
        if arguments.rows == ["TRAIN"]:
            (log,) = Path(os.environ["IMAGEDATA_CACHE_DIR"]).glob("imagedata-*/entries/seek*/log")
            share = log.stat().st_size / (scratch / "photos.zip").stat().st_size
            print(f"\nThe seek entries take {share:.2%} of the JPEGs' bytes.")


if __name__ == "__main__":
    main()
