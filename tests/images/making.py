"""Pictures and files for the tests of the decoder."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from imagedata._images import Decoder, _kernel
from imagedata._images.chunks import Chunk
from imagedata.transforms import _ops as ops

AS_TORCHVISION = {"exif": False, "drop_alpha": True}


def noise(height, width, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def photo(height, width, seed=0, grain=12):
    """Smooth colours with some grain; no two regions look alike."""
    coarse = Image.fromarray(noise(6, 7, seed=seed)).resize((width, height), Image.Resampling.BICUBIC)
    speckles = np.random.default_rng(seed).integers(-grain, grain + 1, (height, width, 1))
    return (np.asarray(coarse) + speckles).clip(0, 255).astype(np.uint8)


def encode(image, format, **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def chw(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).astype(np.float32)


def decode(payload, steps=None, seed=0, **options):
    return image_from(Decoder(steps, **options), payload, seed)


def image_from(decoder, payload, seed=0):
    images = tuple(image for image, *_ in decoder.decode(payload, seed))
    return images if decoder.view_count else images[0]


def route_of(decoder, payload, seed=0):
    """Where the steps ran."""
    decoded = decoder.decode_all(Chunk([0], [seed], [payload], [()]))
    return decoded.detours[0][1] if decoded.detours else decoder.kernel_route


def run_kernel(source, shape, drawn, out, seek_file=None, *, portable=False):
    """The kernel's failure, which is None if all went well."""
    return _kernel.render(source, (*shape, 1, 0, 0, portable), [drawn], [out], seek_file)


def render(source, x, y, out, *, interpolation="bilinear", scaling=None, portable=False):
    """The kernel's failure for two axes. Each takes `length` pixels from `start`, resizes them to `size`, keeps
    `count` of those from `offset`, and reverses them if `flipped`.
    """
    starts, lengths, sizes, offsets, counts, flipped = zip(y, x, strict=True)
    drawn = [ops.Crop(*starts, *lengths), ops.Resize(*sizes, interpolation), ops.Crop(*offsets, *counts)]
    drawn += [ops.Flip(vertical) for vertical, wanted in zip((True, False), flipped, strict=True) if wanted]
    drawn += [ops.Normalize(*((float(value),) for value in scaling))] if scaling else []
    return run_kernel(source, (len(out), sum(y[:2]), sum(x[:2])), drawn, out, portable=portable)


def mean_error(ours, theirs):
    assert tuple(ours.shape) == tuple(theirs.shape)
    return np.abs(np.asarray(ours, np.float64) - np.asarray(theirs, np.float64)).mean()


def exif(orientation, order=">"):
    start = b"MM\0*" if order == ">" else b"II*\0"
    return b"Exif\0\0" + start + struct.pack(order + "IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)


def with_frame(jpeg, height, width, sampling=None):
    """The same coded data under a header that claims another size, and other sampling for the first plane."""
    at = jpeg.index(b"\xff\xc0\x00")
    changed = bytearray(jpeg)
    changed[at + 5 : at + 9] = struct.pack(">HH", height, width)
    changed[at + 11] = sampling or changed[at + 11]
    return bytes(changed)


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(samples, depth, colour, before=b"", after=b"", size=None):
    """A PNG of HWC `samples`, with more chunks `before` and `after` its pixel data."""
    height, width = size or samples.shape[:2]
    bits = samples.reshape(len(samples), -1, 1).astype(np.uint32) >> np.arange(depth)[::-1] & 1
    rows = b"".join(b"\0" + np.packbits(row.ravel()).tobytes() for row in bits)
    return png_of_rows(rows, height, width, depth, colour, before, after)


def png_of_rows(rows, height, width, depth, colour, before=b"", after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))
    packed = zlib.compress(rows)
    data = chunk(b"IDAT", packed[:5]) + chunk(b"IDAT") + chunk(b"IDAT", packed[5:])
    return b"\x89PNG\r\n\x1a\n" + header + before + data + after + chunk(b"IEND")
