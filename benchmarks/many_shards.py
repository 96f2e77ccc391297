"""The first open of a very long set from a filled index: its time and memory at a tenth of the size, and in full.

    python -m benchmarks.many_shards

The shards are empty files, and their scans are made up. The full size needs 35 GB of disk for the node's store.
"""

import argparse
import shutil
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import imagedata
from benchmarks import measuring, sets
from imagedata._formats import Field
from imagedata._formats.base import CONTENT, FIELD_PREFIX
from imagedata._index import make_rows_table, with_metadata
from imagedata._opening import Indexer
from imagedata._source import Scanner
from imagedata._source.scanning import ScanInfo

PHOTO_BYTES, CLASSES = 100_000, 1000


def make_up_scan(kind: str, shard: int, count: int) -> pa.Table:
    """WebDataset's tar with a .jpg and a .cls for each sample, or TFRecord with a file name and a label."""
    labels = pa.array(np.random.default_rng(shard).integers(CLASSES, size=count))
    stems = pc.utf8_lpad(pa.array(np.arange(count) + shard * count).cast(pa.large_string()), 9, "0")
    offsets = np.arange(count) * PHOTO_BYTES

    def name(suffix: str) -> pa.Array:
        return pc.binary_replace_slice(stems, 9, 9, suffix)

    if kind == "tfrecord":
        rows = make_rows_table(count, offset=offsets, length=PHOTO_BYTES)
        rows = rows.append_column(FIELD_PREFIX + "filename", name(".jpg")).append_column(
            FIELD_PREFIX + "label", labels
        )
        fields = [Field("filename", "text"), Field("image", "image"), Field("label", "value")]
        return with_metadata(rows, ScanInfo(kind, fields))
    length = PHOTO_BYTES - 2048
    images = make_rows_table(name(".jpg"), offset=offsets + 512, length=length, size=length)
    sides = make_rows_table(name(".cls"), offset=offsets + PHOTO_BYTES - 512, length=3, size=3)
    rows = pa.concat_tables(
        [
            images.append_column(CONTENT, pa.nulls(count, pa.large_binary())),
            sides.append_column(CONTENT, labels.cast(pa.large_string()).cast(pa.large_binary())),
        ]
    )
    return with_metadata(rows.take(np.arange(2 * count).reshape(2, -1).T.ravel()), ScanInfo(kind))


def fill(folder: Path, kind: str, shards: int, each: int) -> None:
    (folder / "shards").mkdir(parents=True)
    for shard in range(shards):
        with (folder / f"shards/{shard:06d}.{kind}").open("wb") as file:
            file.truncate(each * PHOTO_BYTES)
    indexer = Indexer(folder / "shards", folder / "index")
    context = indexer._context
    scanner = Scanner(context, "", indexer.entries)
    for shard, entry in enumerate(indexer.entries):
        context.shared_index.save(scanner._shared_key(entry), make_up_scan(kind, shard, each))


def open_once(folder: Path) -> tuple[int, measuring.Cost, measuring.Cost, float, float]:
    """The samples, the cost of the first open and of the second, and the peaks of private and resident memory."""
    peak, opened = 0.0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not opened.wait(0.02):
            peak = max(peak, measuring.megabytes("RssAnon", children=False))

    def open_and_count() -> int:
        with imagedata.open(folder / "shards", index=folder / "index", cache=folder / "store") as dataset:
            return len(dataset)

    threading.Thread(target=watch).start()
    try:
        first, count = measuring.timed(open_and_count)
    finally:
        opened.set()
    return count, first, measuring.timed(open_and_count)[0], peak, measuring.megabytes("VmHWM")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shards", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--each", type=int, default=10_000, help="samples in a shard")
    parser.add_argument("--kinds", nargs="+", default=["tfrecord", "tar"])
    arguments = parser.parse_args()
    print("| | samples | first open, CPU s | wall s | second open, s | private MB | resident MB | index MB |")
    print("|---" * 8 + "|")
    with sets.scratch_folder() as scratch:
        for kind in arguments.kinds:
            for shards in arguments.shards:
                fill(folder := scratch / "set", kind, shards, arguments.each)
                size = sum(path.stat().st_size for path in folder.glob("index/*.index")) / 1e6
                count, first, second, private, resident = measuring.in_new_process(open_once, folder)
                seconds = f"{first.cpu:.1f} | {first.wall:.1f} | {second.wall:.1f}"
                print(
                    f"| {kind} | {count:,} | {seconds} | {private:,.0f} | {resident:,.0f} | {size:,.0f} |",
                    flush=True,
                )
                shutil.rmtree(folder)


if __name__ == "__main__":
    main()
