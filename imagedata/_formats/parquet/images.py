"""A row group's images, as cells that can be read one by one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import SampleError, printable
from imagedata._formats import column_types, field_names, raw
from imagedata._formats.base import ImageOptions, Payload
from imagedata._formats.file import File
from imagedata._formats.parquet.footer import open_parquet
from imagedata._index import CatalogRow
from imagedata._storage import Bytes

_IMAGE, _ERROR = b"I", b"E"  # a cell's first byte: a bad row must not spoil its group
_RAW_LAYOUT_FIELDS = (
    *field_names.HEIGHT,
    *field_names.WIDTH,
    *field_names.CHANNELS,
    *field_names.SHAPE,
    *field_names.DTYPE,
)


def unpack(file: File, group: int, options: ImageOptions) -> Iterator[bytes]:
    with open_parquet(file) as parquet:
        image = options.field
        layout = [
            name for name in parquet.schema_arrow.names if field_names.normalise(name) in _RAW_LAYOUT_FIELDS
        ]
        for batch in parquet.iter_batches(32, [group], [image, *layout], use_threads=False):
            kind = batch.schema.field(image).type
            for record in batch.to_pylist():
                try:
                    value = record.pop(image)
                    if value and isinstance(kind, pa.FixedShapeTensorType) and len(kind.shape) > 1:
                        # A permutation without one meaning can only turn HWC into CHW or back, which is one picture.
                        value = np.reshape(value, kind.shape).transpose(
                            column_types.find_tensor_axes(kind) or range(len(kind.shape))
                        )
                    yield _IMAGE + _read_image(value, record, options)
                except SampleError as error:
                    yield _ERROR + str(error).encode()


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    content = memoryview(data)[1:]
    if data[:1] == _ERROR:
        raise SampleError(str(content, "utf-8"))
    options.limits.check("member_bytes", len(content), "it has {:,} bytes")
    return raw.load(content, options.limits) if content[:4] == raw.NPZ else content


def _read_image(value: Any, record: dict[str, Any], options: ImageOptions) -> bytes:
    if isinstance(value, dict):
        if "nChannels" in value:
            return raw.as_npy(_read_spark_image(value, options))
        record, value = record | value, value.get("bytes", value.get("data"))
        if value is None and record.get("path"):
            raise SampleError(
                "the row holds only the image's path. Write the set again with the bytes in it."
            )
    if isinstance(value, list | np.ndarray):
        try:
            array = np.array(value, options.raw_dtype)
        except (ValueError, TypeError, OverflowError):
            raise SampleError("its lists of pixels differ in length or type. Write it again.") from None
        return raw.as_npy(array if array.ndim > 1 else raw.reshape(array, raw.find_layout(record, options)))
    if not isinstance(value, bytes):
        found = "empty (null)" if value is None else f"of type {type(value).__name__}, not binary"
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
