"""TRAIN with Pillow behind a format's own reader: python own_readers.py FORMAT PATH. It prints CPU seconds an image.

It stands alone, since mxnet and mosaicml-streaming need an environment with an old NumPy.
"""

import io
import json
import math
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image


def open_reader(format: str, path: str) -> tuple[int, Callable[[int], bytes]]:
    """The number of images, and what gives each."""
    if format == "arrow":
        import datasets

        rows = datasets.Dataset.from_file(path)
        return len(rows), lambda i: rows[i]["image"]
    if format == "lmdb":
        import lmdb

        transaction = lmdb.open(path, readonly=True, lock=False).begin()
        return int(transaction.get(b"num-samples")), lambda i: transaction.get(b"image-%09d" % (i + 1))
    if format == "recordio":
        from mxnet import recordio

        records = recordio.MXIndexedRecordIO(str(Path(path).with_suffix(".idx")), path, "r")
        return len(records.keys), lambda i: recordio.unpack(records.read_idx(i))[1]
    from streaming.base.format import reader_from_json

    (about,) = json.loads(Path(path, "index.json").read_text())["shards"]
    shard = reader_from_json(path, None, about)
    return len(shard), lambda i: shard[i]["image"]


def train(data: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(data)).convert("RGB")
    area, ratio = image.width * image.height * random.uniform(0.08, 1), math.exp(random.uniform(-0.29, 0.29))
    width, height = (
        min(image.width, int((area * ratio) ** 0.5)),
        min(image.height, int((area / ratio) ** 0.5)),
    )
    left, top = random.randint(0, image.width - width), random.randint(0, image.height - height)
    image = image.crop((left, top, left + width, top + height)).resize((224, 224), Image.BILINEAR)
    pixels = np.asarray(image)[:, :: random.choice((1, -1))].transpose(2, 0, 1)
    return (pixels.astype(np.float32, order="C") - 116) / 58


if __name__ == "__main__":
    count, read = open_reader(*sys.argv[1:])
    for _ in range(2):
        started = time.process_time()
        for i in random.sample(range(count), count):
            train(read(i))
    print((time.process_time() - started) / count)
