"""Writes the sets whose writers need an old NumPy: mxnet 1.9.1 and mosaicml-streaming 0.13."""

import struct
import sys
from pathlib import Path

import numpy as np
from mxnet import recordio
from PIL import Image
from streaming.base.format import MDSWriter

sys.path.insert(0, str((HERE := Path(__file__).parent).parents[1]))
import sets

MAGIC = 0xCED7230A


def write_records(name, records):
    (HERE / name).mkdir()
    writer = recordio.MXIndexedRecordIO(str(HERE / name / "train.idx"), str(HERE / name / "train.rec"), "w")
    for key, label, number, image in records:
        writer.write_idx(key, recordio.pack(recordio.IRHeader(0, label, number, 0), image))
    writer.close()


def write_mds(name, columns, make, **options):
    with MDSWriter(out=str(HERE / name), columns=columns, **options) as writer:
        for i in range(6):
            writer.write(make(i))


def make_every_column(i):
    pixels, image = sets.pixels(i), Image.fromarray(sets.pixels(i))
    images = dict.fromkeys(("pil", "png", "jpeg"), image) | dict.fromkeys(("free", "typed", "fixed"), pixels)
    images |= {"blob": sets.png(i), "one": [image], "raw_one": [image], "two": [image, image]}
    images |= {"array": [sets.png(i)], "mask": Image.fromarray(pixels[:, :, 0] % 4)}
    objects = {"bbox": [[1, 1, 2, 3]], "category": [i]}
    values = {"label": i % 3, "caption": f"é {i}", "weight": i / 2, "big": 10**12 + i, "objects": objects}
    return images | values | {"vector": np.array([i, 1], "f4"), "pickled": {"i": i}}


faces = [(i + 1, [i // 2, 1], i + 1, sets.png(i)) for i in range(6)]
people = [(7 + n, [1 + 2 * n, 3 + 2 * n], 7 + n, b"") for n in range(3)]
write_records("recordio-faces", [*faces, (0, [7, 10], 0, b""), *people])
write_records("recordio-vectors", [(i, np.arange(12) + i / 2, i, sets.png(i)) for i in range(6)])
# The magic number stands in an id and behind the images, so that the writer splits these records.
padded = (sets.png(i) + bytes(-len(sets.png(i)) % 4) + struct.pack("<III", MAGIC, MAGIC, 1) for i in range(6))
write_records("recordio-split", [(i, i / 2, MAGIC if i % 2 else i, image) for i, image in enumerate(padded)])

encodings = {"free": "ndarray", "typed": "ndarray:uint8", "fixed": "ndarray:uint8:6,8,3", "blob": "bytes"}
encodings |= {"pil": "pil", "png": "png", "jpeg": "jpeg", "one": "list[png]", "raw_one": "list[pil]"}
encodings |= {"two": "list[png]", "array": "jpeg_array", "mask": "pil", "label": "uint8", "caption": "str"}
encodings |= {"weight": "float32", "big": "str_int", "objects": "json", "vector": "ndarray", "pickled": "pkl"}
write_mds("mds-encodings", encodings, make_every_column)
write_mds("mds-pickles", {"image": "pkl", "label": "int"}, lambda i: {"image": sets.png(i), "label": i})
for compression in ("zstd:7", "gz", "bz2", "br", "snappy"):
    write_mds(
        f"mds-{compression.partition(':')[0]}",
        {"image": "bytes", "label": "int"},
        lambda i: {"image": sets.png(i), "label": i},
        compression=compression,
        size_limit=1200,
    )
