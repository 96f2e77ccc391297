"""Writes starting inputs for kernel.c into a folder: kernel_seeds.py FOLDER all|ops|seek|png"""

import io
import itertools
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

CHOICES = 128  # bytes, which follow each file


def files() -> list[bytes]:
    corpus = Path(__file__).parent.parent / "tests/corpus/images"
    found = [path.read_bytes() for path in sorted(corpus.glob("*/*")) if path.suffix in (".jpg", ".png")]
    # The corpus is too small for our Huffman decoder, and for scaling in the DCT.
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8))
    smooth = noise.resize((4, 4)).resize((530, 520))
    for image in (noise, noise.convert("L"), noise.convert("CMYK"), smooth):
        for options in (
            {},
            {"subsampling": 0},
            {"subsampling": 1, "optimize": True},
            {"restart_marker_blocks": 3},
        ):
            file = io.BytesIO()
            image.save(file, "JPEG", quality=97, **options)
            found.append(file.getvalue())
    return found


def indexed_files() -> list[bytes]:
    """With enough coded data for a seek entry."""
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (120, 140, 3), np.uint8))
    found = []
    for image in (noise, noise.convert("L").resize((170, 150), Image.Resampling.NEAREST)):
        for subsampling, restarts in itertools.product((0, 1, 2), (0, 1, 5)):
            file = io.BytesIO()
            image.save(file, "JPEG", quality=100, subsampling=subsampling, restart_marker_blocks=restarts)
            found.append(file.getvalue())
    return found


def png_inputs(random: np.random.Generator) -> Iterator[bytes]:
    """Rows, of which the longer ones get a seek entry with points, and zlib streams with each kind of block."""
    for size, spread in itertools.product((300, 3000, 60_000), (1.1, 5, 200)):
        values = random.geometric(1 / spread, size).astype(np.uint8).tobytes()
        for _ in range(4):
            yield (
                values + random.bytes(12) + bytes([0, 0, random.integers(60), 1]) + random.bytes(CHOICES - 16)
            )
        for level, strategy in ((0, 0), (6, 0), (6, zlib.Z_RLE), (6, zlib.Z_FIXED)):
            packer = zlib.compressobj(level, memLevel=3, strategy=strategy)
            yield (
                packer.compress(values) + packer.flush() + random.bytes(15) + bytes([3]) + bytes(CHOICES - 16)
            )


def inputs(kind: str) -> Iterator[bytes]:
    random = np.random.default_rng(0)
    if kind in ("all", "png"):
        yield from png_inputs(random)
    if kind in ("all", "ops"):
        for _ in range(100):  # raw pixels, up to 40 wide
            yield random.bytes(1500 + 14) + bytes([random.integers(40), 2]) + random.bytes(CHOICES - 16)
    for file in (files() if kind == "all" else []) + (indexed_files() if kind in ("all", "seek") else []):
        yield file + bytes(CHOICES)
        yield file + bytes(16) + bytes([0, 0, 40, 0, 0, 0] * 2).ljust(CHOICES - 16, b"\0")
        yield file + random.bytes(12) + bytes(4) + random.bytes(CHOICES - 16)


if __name__ == "__main__":
    for number, data in enumerate(inputs(sys.argv[2])):
        Path(sys.argv[1], f"seed-{number}").write_bytes(data)
