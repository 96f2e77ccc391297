"""Writes starting inputs for kernel.c into the folder given: files, each followed by 16 bytes of choices."""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image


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


if __name__ == "__main__":
    whole, shrunk = bytes(16), bytes([0, 0, 40, 0, 0, 0] * 2 + [0] * 4)
    for number, file in enumerate(files()):
        for kind, choices in enumerate((whole, shrunk, np.random.default_rng(number).bytes(16))):
            Path(sys.argv[1], f"seed-{number}-{kind}").write_bytes(file + choices)
