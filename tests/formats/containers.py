"""Writers of Arrow, LMDB, RecordIO and MDS for the tests and benchmarks.

The last two are imitated, since their own writers need an old NumPy. A test compares them with those writers' files.
"""

import itertools
import json
import re
import struct

import lmdb
import numpy as np
import pyarrow as pa

from tests import sets

CORPUS = sets.CORPUS / "containers"
_MAGIC = struct.pack("<I", 0xCED7230A)


def write_arrow(path, table, *, is_file=False, rows=5, **options):
    table = pa.table(table)
    new = pa.ipc.new_file if is_file else pa.ipc.new_stream
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return path


def write_lmdb(path, items, database=None, **options):
    with lmdb.open(str(path), 1 << 36, max_dbs=4, sync=False, **options) as environment:
        named = database and environment.open_db(database)
        with environment.begin(named, write=True) as transaction:
            for key, value in items.items() if isinstance(items, dict) else items:
                key = key.encode() if isinstance(key, str) else key
                transaction.delete(key) if value is None else transaction.put(key, value)
    return path


def number_keys(images, labels):
    """The items of a set for text recognition."""
    for number, (image, label) in enumerate(zip(images, labels, strict=True), 1):
        yield from ((f"image-{number:09d}", image), (f"label-{number:09d}", str(label).encode()))
    yield "num-samples", b"%d" % len(labels)


def write_recordio(path, images, labels):
    with open(path, "wb") as records, open(path.with_suffix(".idx"), "w") as index:
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            index.write(f"{number}\t{records.tell()}\n")
            data = struct.pack("<IfQQ", 0, label, number, 0) + image
            cuts = [found.start() for found in re.finditer(re.escape(_MAGIC), data) if not found.start() % 4]
            for start, end in itertools.pairwise([-4, *cuts, len(data)]):
                flag = (end < len(data)) if start < 0 else 2 + (end == len(data))
                part = data[start + 4 : end]
                records.write(
                    _MAGIC + struct.pack("<I", flag << 29 | len(part)) + part + bytes(-len(part) % 4)
                )
    return path


def write_mds(path, columns, encodings):
    """`columns` have values as bytes, and the encoding "int" has a fixed size."""
    names = sorted(columns)
    sizes = [8 if encodings[name] == "int" else None for name in names]
    about = {
        "column_encodings": [encodings[name] for name in names],
        "column_names": names,
        "column_sizes": sizes,
    }
    samples = [
        b"".join(
            [*(struct.pack("<I", len(cell)) for cell, size in zip(row, sizes, strict=True) if not size), *row]
        )
        for row in zip(*map(columns.get, names), strict=True)
    ]
    text = json.dumps(about).encode()
    offsets = itertools.accumulate(map(len, samples), initial=4 * len(samples) + 8 + len(text))
    path.write_bytes(b"".join([np.array([len(samples), *offsets], "<u4").tobytes(), text, *samples]))
    return path
