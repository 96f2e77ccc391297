"""TIFFs of several bands, as tifffile writes them."""

import io
import sys

import numpy as np
import pytest
import tifffile

from imagedata import SampleError
from imagedata import transforms as T
from imagedata._images import check, probe, tiff
from imagedata._limits import Limits
from tests.images.making import chw, decode, noise


def written(pixels, planes=False, photometric="minisblack", **options):
    layout = {"planarconfig": "separate" if planes else "contig", "photometric": photometric}
    tifffile.imwrite(
        file := io.BytesIO(), pixels.transpose(2, 0, 1) if planes else pixels, **layout, **options
    )
    return file.getvalue()


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib", "tile": (16, 16), "byteorder": ">"}, {"bigtiff": True}], ids=str
)
@pytest.mark.parametrize("planes", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
@pytest.mark.parametrize(
    ("bands", "photometric"),
    [(2, "minisblack"), (3, "minisblack"), (3, "rgb"), (5, "rgb"), (13, "minisblack")],
)
def test_bands_load_as_stored(bands, photometric, dtype, planes, options):
    pixels = noise(6, 7, bands).astype(dtype) * (1 if dtype == "uint8" else 99)
    data = written(pixels, planes, photometric, **options)
    np.testing.assert_array_equal(decode(data, mode=None), chw(pixels))
    np.testing.assert_array_equal(decode(data, T.RandomHorizontalFlip(1), mode=None), chw(pixels[:, ::-1]))
    assert probe(data, Limits())[:2] == (7, 6)
    check(data, Limits())


@pytest.mark.parametrize("planes", [False, True])
def test_sixteen_bit_colour_is_scaled_and_other_bands_need_mode_none(planes):
    pixels = noise(6, 7).astype(np.uint16)
    np.testing.assert_array_equal(decode(written(pixels * 257, planes, "rgb")), chw(pixels))
    with pytest.raises(SampleError, match=r"3 bands.*mode=None"):
        decode(written(pixels, planes))


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_cut_file_is_damaged(compression):
    data = written(noise(30, 30, 5).astype(np.uint16), compression=compression)
    with pytest.raises(SampleError, match="the TIFF is damaged"):
        decode(data[:-500], mode=None)


def test_without_tifffile_the_message_names_it(monkeypatch):
    bands, colour = (
        written(np.ones((4, 4, 5), np.uint16)),
        written(np.full((4, 4, 3), 513, np.uint16), photometric="rgb"),
    )
    monkeypatch.setitem(sys.modules, "tifffile", None)
    monkeypatch.setattr(tiff, "_has_tifffile", lambda: False)
    with pytest.raises(SampleError, match=r"unsupported.*pip install tifffile"):
        decode(bands, mode=None)
    with pytest.warns(UserWarning, match="pip install tifffile"):
        assert decode(colour, mode=None).max() == 2
