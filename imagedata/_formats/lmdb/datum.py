"""Caffe's ``Datum``: an encoded image or raw pixels, with a label."""

import re

import numpy as np

from imagedata._errors import SampleError
from imagedata._formats import messages, raw, signatures
from imagedata._formats.base import Payload
from imagedata._formats.file import File
from imagedata._storage import Bytes

_DATUM = (
    *("1 channels int32", "2 height int32", "3 width int32", "4 data bytes"),
    *("5 label int32", "6 floats *float", "7 encoded bool"),
)
# The label follows the image, and protobuf parses no part of a message. These find it without reading the image.
_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_START = re.compile(rb"(?:[\x08\x10\x18]%b)*(?:\x22(%b))?" % (_NUMBER, _NUMBER))
_LABEL = re.compile(rb"\x28(%b)" % _NUMBER)
_END = 40  # bytes that are read at each end of a value


def is_datum(value: Bytes) -> bool:
    try:
        image = read_image(value)
    except SampleError:
        return False
    return isinstance(image, np.ndarray) or signatures.detect_suffix(bytes(image[:16])) is not None


def read_image(value: Bytes) -> Payload:
    datum = messages.parse({"Datum": _DATUM}, "Datum", bytes(value))
    if datum is None:
        raise SampleError("it is no Caffe Datum, as the first value is. Write the set again.")
    data, shape = datum.data, (datum.channels, datum.height, datum.width)
    if datum.encoded or min(shape) <= 0:
        return data
    values = np.frombuffer(data, np.uint8) if data else np.array(datum.floats, np.float32)
    pixels = raw.reshape(values, raw.RawLayout(shape, values.dtype, False, None)).transpose(1, 2, 0)
    return pixels[:, :, ::-1] if datum.channels == 3 else pixels  # Caffe keeps OpenCV's BGR


def read_labels(file: File, offsets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A writer that leaves the label out means 0."""
    lengths = np.minimum(sizes, _END)
    starts, ends = file.at_each(offsets, lengths), file.at_each(offsets + sizes - lengths, lengths)

    def read(start: Bytes, end: Bytes, size: int) -> int:
        before = _START.match(start)
        assert before
        at = before.end() + messages.read_varint(before[1] or b"")
        found = (
            _LABEL.match(end, min(at - size, 0) + len(end))
            if size - at <= len(end)
            else _LABEL.match(start, at)
        )
        return messages.read_varint(found[1]) & 0xFFFFFFFF if found else 0

    return np.fromiter(map(read, starts, ends, sizes.tolist()), np.uint32).view(np.int32)
