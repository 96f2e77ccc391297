"""The kernel inflates and unfilters a PNG as zlib and Pillow do, and reads only what a crop needs of a sound one."""

import functools
import os
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagedata._images import _kernel
from imagedata._memfd import create_memfd
from imagedata.transforms import _ops as ops
from tests.images.making import chunk, chw, decode, noise, opened, png_of_rows, run_kernel
from tests.properties import examples

CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
STRATEGIES = [zlib.Z_DEFAULT_STRATEGY, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED]


def png_of_stream(stream, height, width, colour=0, chunk_size=8192):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, colour, 0, 0, 0))
    data = [chunk(b"IDAT", stream[at : at + chunk_size]) for at in range(0, len(stream), chunk_size)]
    return b"".join([b"\x89PNG\r\n\x1a\n", header, *data, chunk(b"IEND")])


def varied_rows(height, size, spread, seed=0):
    """With any filters. Common and rare values give short and long codes, and stretches repeat at all distances."""
    random = np.random.default_rng(seed)
    values = random.geometric(1 / spread, height * (1 + size)).astype(np.uint8)
    for start in random.integers(0, len(values), len(values) // 1000):
        distance = min(int(2 ** random.uniform(0, 15)), start + 1)
        stretch = values[start + 1 :][: int(2 ** random.uniform(1, 9))]
        stretch[:] = np.resize(values[start + 1 - distance : start + 1][: len(stretch)], len(stretch))
    rows = values.reshape(height, -1)
    rows[:, 0] = random.integers(0, 5, height)
    return rows.tobytes()


def compress(rows, level=6, strategy=zlib.Z_DEFAULT_STRATEGY, piece=1 << 30):
    """Each piece ends its block, and an empty one follows."""
    packer = zlib.compressobj(level, strategy=strategy)
    pieces = [rows[at : at + piece] for at in range(0, len(rows), piece)]
    return (
        b"".join(packer.compress(each) + packer.flush(zlib.Z_SYNC_FLUSH) for each in pieces) + packer.flush()
    )


class SeekFile(list):
    """Holds the entries that the kernel has made."""

    keep = list.extend

    def __init__(self, descriptor=-1):
        self.open = lambda: descriptor if descriptor < 0 else os.dup(descriptor)


def crop(data, top, left, height, width, seek_file=-1):
    """The pixels, and the seek entry if one was made."""
    out, shape = np.empty((3, height, width), np.uint8), (3, top + height, left + width)
    made = SeekFile(seek_file)
    assert run_kernel(data, shape, [ops.Crop(top, left, height, width)], out, made) is None
    return out, next(iter(made), None)


@given(st.integers(1, 40), st.integers(1, 30), st.sampled_from(list(CHANNELS)), st.integers(0, 999))
def test_every_filter_is_undone_as_pillow_undoes_it(width, height, colour, seed):
    rows = noise(height, 1 + width * CHANNELS[colour], 1, seed) >> seed % 8  # small values give ties
    rows[:, 0] = np.minimum(noise(height, 1, 1, seed)[:, 0] % 8, 4)
    palette = chunk(b"PLTE", noise(1, 200).tobytes()) if colour == 3 else b""
    data = png_of_rows(rows.tobytes(), height, width, 8, colour, palette)
    assert _kernel.check(data) is None
    np.testing.assert_array_equal(decode(data, drop_alpha=True), chw(opened(data).convert("RGB")))


@given(
    st.sampled_from([1, 7, 60, 450]),
    st.sampled_from([1.02, 2, 10, 300]),
    st.sampled_from([0, 1, 9]),
    st.sampled_from(STRATEGIES),
    st.sampled_from([100, 5000, 1 << 30]),
    st.sampled_from([13, 8192]),
)
def test_every_kind_of_block_inflates(side, spread, level, strategy, piece, chunk_size):
    stream = compress(varied_rows(side, side, spread), level, strategy, piece)
    data = png_of_stream(stream, side, side, 0, chunk_size)
    np.testing.assert_array_equal(crop(data, 0, 0, side, side)[0][:1], chw(opened(data)))


@examples(500)
@given(st.sampled_from(STRATEGIES), st.integers(0, 400), st.integers(0, 7), st.booleans())
def test_a_changed_stream_is_taken_only_if_zlib_finds_it_unharmed(strategy, place, bit, cuts):
    rows = varied_rows(30, 30, 4)
    stream = bytearray(compress(rows, 6, strategy))
    if cuts:
        del stream[-1 - place % len(stream) :]
    else:
        stream[place % len(stream)] ^= 1 << bit
    try:
        is_unharmed = zlib.decompress(stream) == rows
    except zlib.error:
        is_unharmed = False
    assert (_kernel.check(png_of_stream(bytes(stream), 30, 30)) is None) == is_unharmed


@functools.cache
def large(level, strategy):
    data = png_of_stream(compress(varied_rows(1003, 3000, 100), level, strategy), 1003, 1000, 2)
    return data, chw(opened(data))


@pytest.mark.parametrize(("level", "strategy"), [(0, 0), (1, 0), (1, zlib.Z_FIXED)])
def test_a_crop_from_the_seek_entrys_points_has_the_same_pixels(level, strategy):
    data, whole = large(level, strategy)
    pixels, entry = crop(data, 5, 5, 1, 1)
    assert 2 * 32768 < len(entry[1]) < 0.03 * len(data)
    with open(create_memfd("entries"), "rb") as file:
        _kernel.add_seek_entries(file.fileno(), 0, [entry])
        for top, left in [(0, 0), (335, 960), (336, 3), (671, 500), (672, 960), (963, 77)]:
            pixels, another = crop(data, top, left, 40, 40, file.fileno())
            np.testing.assert_array_equal(pixels, whole[:, top : top + 40, left : left + 40])
            assert another is None


def test_damage_below_the_crop_is_found_and_leaves_no_entry():
    stream = bytearray(compress(varied_rows(200, 200, 100)))
    stream[-1] ^= 1
    data = png_of_stream(bytes(stream), 200, 200)
    out, made = np.empty((1, 1, 1), "B"), SeekFile()
    failure = run_kernel(data, (1, 200, 200), [ops.Crop(0, 0, 1, 1)], out, made)
    assert (failure[0], made) == ("declined", [])
