"""Taking a zip's members out many at a time gives what taking each by itself does, or leaves it to that."""

import random
import struct
import zlib

from hypothesis import given
from hypothesis import strategies as st

from imagedata._errors import SampleError
from imagedata._formats import ImageOptions
from imagedata._formats.zip.member import extract, extract_many
from imagedata._index import CatalogRow


def make_member(content, name=b"a.png", extra=b""):
    return (
        b"PK\3\4"
        + bytes(22)
        + struct.pack("<HH", len(name), len(extra))
        + name
        + extra
        + content
        + b"PK\7\10"
    )


def test_the_crc_is_zlibs_at_every_length():
    contents = [random.Random(size).randbytes(size) for size in (*range(1100), 300_001)]
    members, count = tuple(map(make_member, contents)), len(contents)
    assert (
        extract_many(members, list(map(len, contents)), list(map(zlib.crc32, contents)), [0] * count)
        == contents
    )


@given(st.binary(min_size=1, max_size=80), st.binary(max_size=9), st.data())
def test_a_changed_member_is_given_only_if_it_is_sound(content, extra, choices):
    data = bytearray(make_member(content, extra=extra))
    data[choices.draw(st.integers(0, len(data) - 1))] ^= choices.draw(st.integers(0, 255))
    data = memoryview(bytes(data))[: choices.draw(st.none() | st.integers(0, len(data)))]
    size = choices.draw(st.just(len(content)) | st.integers(0, 2**62))
    try:
        expected = extract(data, CatalogRow(0, 0, len(data), size, zlib.crc32(content), 0), ImageOptions())
    except SampleError:
        expected = None
    fetched = data, data, SampleError("it could not be read")
    assert extract_many(fetched, [size] * 3, [zlib.crc32(content)] * 3, [0, 8, 0]) == [expected, None, None]
