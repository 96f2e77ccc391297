"""The images of a table's rows that can only be read in groups, as cells that can be read one by one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import SampleError, printable
from imagedata._formats import column_types, field_names, raw
from imagedata._formats.base import ImageOptions, Payload
from imagedata._index import CatalogRow
from imagedata._storage import Bytes

ROWS_AT_ONCE = 32
_IMAGE, _ERROR = b"I", b"E"  # a cell's first byte: a bad row must not spoil its group
_RAW_LAYOUT_FIELDS = (
    *field_names.HEIGHT,
    *field_names.WIDTH,
    *field_names.CHANNELS,
    *field_names.SHAPE,
    *field_names.DTYPE,
)


def select_columns(names: list[str], options: ImageOptions) -> list[str]:
    """The image's column, and those that may describe raw pixels."""
    return [options.field, *(name for name in names if field_names.normalise(name) in _RAW_LAYOUT_FIELDS)]


def make_cells(batch: pa.RecordBatch, options: ImageOptions) -> Iterator[bytes]:
    kind = batch.schema.field(options.field).type
    for record in batch.to_pylist():
        try:
            value = record.pop(options.field)
            if value and isinstance(kind, pa.FixedShapeTensorType) and len(kind.shape) > 1:
                # A permutation without one meaning can only turn HWC into CHW or back, which is one picture.
                axes = column_types.find_tensor_axes(kind) or range(len(kind.shape))
                value = np.reshape(value, kind.shape).transpose(axes)
            yield _IMAGE + _read_image(value, record, options)
        except SampleError as error:
            yield _ERROR + str(error).encode()


def make_empty_error(options: ImageOptions) -> SampleError:
    return SampleError(
        f"the image is empty (null), or the row holds only its path. Check {options.field_option}=, write the set "
        "again with the bytes in it, or open the loaded table, whose paths are followed."
    )


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    content = memoryview(data)[1:]
    if data[:1] == _ERROR:
        raise SampleError(str(content, "utf-8"))
    options.limits.check("member_bytes", len(content), "it has {:,} bytes")
    return raw.load(content, options.limits) if content[:4] == raw.NPZ else content


def _read_image(value: Any, record: dict[str, Any], options: ImageOptions) -> bytes:
    if isinstance(value, list) and value and isinstance(value[0], bytes | dict | None):
        column_types.require_one_image(len(value))
        value = value[0]
    if isinstance(value, dict):
        if "nChannels" in value:
            return raw.as_npy(_read_spark_image(value, options))
        record, value = record | value, value.get("bytes", value.get("data"))
    if value is None:
        raise make_empty_error(options)
    if isinstance(value, list | np.ndarray):
        try:
            array = np.array(value, options.raw_dtype)
        except (ValueError, TypeError, OverflowError):
            raise SampleError("its lists of pixels differ in length or type. Write it again.") from None
        return raw.as_npy(array if array.ndim > 1 else raw.reshape(array, raw.find_layout(record, options)))
    if not isinstance(value, bytes):
        found = f"of type {type(value).__name__}, not binary"
        raise SampleError(f"the image is {found}. Check {options.field_option}=, or write the row again.")
    payload = raw.to_payload(value, raw.find_layout(record, options))
    return raw.as_npy(payload) if isinstance(payload, np.ndarray) else value


def _read_spark_image(image: dict[str, Any], options: ImageOptions) -> np.ndarray:
    """Spark's image source keeps OpenCV's order of channels: BGR or BGRA."""
    if not image.get("data"):
        origin = printable(str(image.get("origin")))
        raise SampleError(
            f"Spark could not decode {origin}. Read with the option dropInvalid to leave it out."
        )
    pixels = raw.reshape(image["data"], raw.find_layout(image, options))
    return pixels[:, :, [2, 1, 0, 3][: pixels.shape[2]]] if pixels.shape[2] in (3, 4) else pixels
