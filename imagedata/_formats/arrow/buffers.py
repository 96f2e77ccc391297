"""Where the images of an uncompressed batch lie, from the addresses of the buffers that pyarrow made of its body."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._formats import column_types
from imagedata._formats.arrow.messages import Message
from imagedata._formats.file import File
from imagedata._index import as_numpy


class Located(NamedTuple):
    offset: np.ndarray  # in the file
    length: np.ndarray  # 0 for a null
    size: np.ndarray  # how many images each cell has


class Body:
    """A batch's body that is blank at first."""

    def __init__(self, file: File, message: Message, blank: Any) -> None:
        self._file, self._start, self._blank = file, message.body_offset, blank
        self._address = pa.py_buffer(blank).address

    def load(self, columns: list[pa.Array], images: list[pa.Array]) -> None:
        """Read the buffers of these columns, and of the `images` all but their bytes."""
        wanted = [buffer for column in columns for buffer in column.buffers()]
        for column in images:
            skipped = {(each.address, each.size) for each in _find_bytes(column)[-1].buffers()[2:] if each}
            wanted += [each for each in column.buffers() if each and (each.address, each.size) not in skipped]
        ranges = sorted({(self._find(buffer), buffer.size) for buffer in wanted if buffer})
        starts, sizes = np.array(ranges, np.int64).reshape(-1, 2).T
        if sizes.sum() > len(self._blank):
            raise ValueError("its buffers overlap")
        for (start, size), data in zip(ranges, self._file.at_each(self._start + starts, sizes), strict=True):
            self._blank[start : start + size] = data

    def locate(self, column: pa.Array) -> Located:
        """Only for a column that `load` has read as one of the images."""
        levels = _find_bytes(column)
        values, count = levels[-1], len(levels[-1])
        _, index, *data = values.buffers()
        starts = np.array([self._find(buffer) if buffer else 0 for buffer in data] or [0])
        if values.type == pa.binary_view():
            length, _, buffer, offset = np.frombuffer(index or b"", "<i4", 4 * count).reshape(-1, 4).T
            length = np.where(length > 12, length, 0)  # a shorter one lies in the view, and is no image
            buffer, offset = buffer * (length > 0), offset * (length > 0)
        else:
            bounds = np.frombuffer(
                index or bytes(8), "<i4" if values.type == pa.binary() else "<i8", count + 1
            )
            length, buffer, offset = np.diff(bounds), np.zeros(count, int), bounds[:-1]
        ends = np.array([each.size if each else 0 for each in data] or [0])
        if (
            (length < 0).any()
            or (offset < 0).any()
            or (offset.astype(np.int64) + length > ends[buffer]).any()
        ):
            raise ValueError("an image lies outside its buffer")
        found = np.stack([self._start + starts[buffer] + offset, length, np.ones(count, int)])
        for level in reversed(levels):
            if column_types.is_list(level.type):
                level.validate()
                bounds = as_numpy(level.offsets) if len(level) else np.zeros(1, int)
                found = np.pad(found, ((0, 0), (0, 1)))[:, bounds[:-1]]
                found[2] = np.diff(bounds)
                found[1] *= found[2] > 0
            found = found[:, : len(level)] * np.stack(
                [np.ones(len(level), bool), *[as_numpy(level.is_valid())] * 2]
            )
        return Located(*found)

    def _find(self, buffer: pa.Buffer) -> int:
        if not 0 <= (start := buffer.address - self._address) <= len(self._blank) - buffer.size:
            raise ValueError("it was written with another byte order")
        return start


def holds_bytes(kind: pa.DataType) -> bool:
    """Whether a column's images are runs of bytes with nothing else to them."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        kind = kind.value_type
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0 and holds_bytes(kind.field("bytes").type)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _find_bytes(column: pa.Array) -> list[pa.Array]:
    """The column, and each array inside it down to that of the bytes."""
    if pa.types.is_struct(column.type):
        return [column, *_find_bytes(column.field("bytes"))]
    return [column, *_find_bytes(column.values)] if column_types.is_list(column.type) else [column]
