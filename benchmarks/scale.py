"""Opening, reading and shuffling very many samples: python -m benchmarks.scale

Each figure comes from a new process, after its imports. Ten times ImageNet takes 6 GB of disk and 10 of memory.
"""

import argparse
import io
import os
import random
import types
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import imagedata
from benchmarks import large_zip, sets
from benchmarks.measuring import in_new_process, megabytes, timed
from benchmarks.tasks import BATCH
from imagedata._sampling import Cursor, EpochOptions, PermutationSchedule, make_schedule


def open_with_zipfile(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    return archive, np.asarray(Image.open(io.BytesIO(archive.read(archive.filelist[-1]))))


def open_ours(path: Path, labels: Any = None) -> Any:
    dataset = imagedata.open(path, labels)
    return dataset, dataset[-1]


def first_batch(count: int) -> Any:
    schedule = PermutationSchedule(count, EpochOptions(BATCH, shuffle=True, rank=3, world_size=8))
    return schedule, next(schedule.plan(Cursor(), schedule.find_sharding(), 0).batches)


def first_grouped_batch(samples: Any, groups: np.ndarray) -> Any:
    options = EpochOptions(BATCH, shuffle=True, rank=3, world_size=8, groups=groups)
    schedule = make_schedule(samples, options)
    return schedule, next(schedule.plan(Cursor(), schedule.find_sharding(), 0).batches)


def row_with_groups(count: int, groups: int) -> str:
    """The user's array exists before the measuring starts. Of the samples, such a schedule asks only their count."""
    values = np.random.default_rng(0).integers(groups, size=count)
    name = f"first batch of {count:,} samples in {groups} groups, from a peak of {megabytes('VmHWM'):.0f} MB"
    return row(name, first_grouped_batch, types.SimpleNamespace(count=count), values)


def row(name: str, work: Callable[..., Any], *arguments: Any) -> str:
    before = megabytes("RssAnon")
    cost, _kept = timed(lambda: work(*arguments))
    private = megabytes("RssAnon")
    return (
        f"| {name} | {cost.wall:.3f} | {cost.cpu:.3f} | {private - before:.0f} | {private:.0f} "
        f"| {megabytes('VmHWM'):.0f} |"
    )


def row_with_frame(name: str, path: Path, listing: Path) -> str:
    import pandas  # the other rows are measured without it

    return row(name, open_ours, path, pandas.read_csv(listing, sep=" ", names=["path", "label"]))


def memory_while_reading(path: Path, reads: int, looks: int) -> str:
    sizes = []
    with imagedata.open(path) as dataset:
        for _ in range(looks):
            for _ in range(reads // looks):
                dataset[random.randrange(len(dataset))]
            sizes.append(f"{megabytes('RssAnon'):.1f}")
    return f"Private MB after each {reads // looks:,} of {reads:,} reads: {', '.join(sizes)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--times", type=int, nargs="+", default=(1, 10), help="ImageNet's count of members")
    arguments = parser.parse_args()

    def show(work: Callable[..., str], *more: Any) -> None:
        print(in_new_process(work, *more), flush=True)

    print("| | wall s | CPU s | private MB added | private MB in all | peak MB |\n" + "|---" * 6 + "|")
    show(row, "first batch of an order of 100 million", first_batch, 100_000_000)
    show(row_with_groups, 10_000_000, 40)
    for times in sorted(arguments.times, reverse=True):
        with sets.scratch_folder() as scratch:
            count = times * large_zip.IMAGENET
            path, listing = in_new_process(large_zip.write, scratch / "large.zip", count)
            for name, measure, *given in (
                ("class folders", row, open_ours, path),
                ("a list file", row, open_ours, path, listing),
                ("a DataFrame", row_with_frame, path, listing),
            ):
                os.utime(path)  # so that each first open scans the zip too
                for turn in ("first", "later"):
                    show(measure, f"{count:,} members, {name}, {turn} open", *given)
            if times == 1:
                show(row, f"{count:,} members, zipfile", open_with_zipfile, path)
                print()
                show(memory_while_reading, path, 1_000_000, 5)


if __name__ == "__main__":
    main()
