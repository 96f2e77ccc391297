"""A zip that is named like ImageNet, of tiny images. zipfile would take minutes and gigabytes to write it."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

IMAGENET = 1_281_167
_CLASSES = 1000
_TOP = b"ILSVRC2012/"


def write(path: Path, count: int) -> tuple[Path, Path]:
    """The zip, and a list file that names all its members in random order."""
    Image.new("RGB", (8, 8)).save(out := io.BytesIO(), "PNG")
    image, draws = out.getvalue(), np.random.default_rng(0)
    labels = np.arange(count) * _CLASSES // count
    folders = _digits(labels * 7919, 8)
    keys = _joined(b"n", folders, b"/n", folders, b"_", _digits(draws.permutation(count), 8), b".JPEG")
    facts = struct.pack(
        "<5H3L2H", 20, 0, 0, 0, 33, zlib.crc32(image), *[len(image)] * 2, len(_TOP) + keys.shape[1], 0
    )
    with path.open("wb") as file:
        size = file.write(_joined(b"PK\3\4" + facts + _TOP, keys, image).data)
        offsets = (np.arange(count) * (size // count)).astype("<u4").view(np.uint8).reshape(count, 4)
        directory = file.write(_joined(b"PK\1\2\x14\3" + facts + bytes(10), offsets, _TOP, keys).data)
        file.write(struct.pack("<4sQ2H2L4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, directory, size))
        file.write(struct.pack("<4sLQL", b"PK\6\7", 0, size + directory, 1))
        file.write(b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2))
    listing = path.with_suffix(".txt")
    _joined(keys, b" ", _digits(labels, 3), b"\n")[draws.permutation(count)].tofile(listing)
    return path, listing


def _digits(numbers: np.ndarray, width: int) -> np.ndarray:
    places = [(numbers // 10**place % 10 + ord("0")).astype(np.uint8) for place in reversed(range(width))]
    return np.stack(places, axis=1)


def _joined(*parts: bytes | np.ndarray) -> np.ndarray:
    """One row of bytes for each member. Plain bytes are the same in all."""
    rows = next(len(part) for part in parts if isinstance(part, np.ndarray))
    arrays = [np.frombuffer(part, np.uint8) if isinstance(part, bytes) else part for part in parts]
    return np.concatenate([np.broadcast_to(part, (rows, part.shape[-1])) for part in arrays], axis=1)
