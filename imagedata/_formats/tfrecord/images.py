"""The image among a record's features: encoded or raw, and perhaps mangled as text on its way."""

from typing import Any

import numpy as np

from imagedata._errors import SampleError, printable
from imagedata._formats import fields, raw
from imagedata._formats.base import ImageOptions, Payload
from imagedata._formats.tfrecord.examples import Features

INFLATED = (
    "The images were stored as text: each byte was taken for Latin-1 and written as UTF-8. They are "
    "repaired as they are read. To avoid it, give Spark a schema in which the column is binary."
)
_LOST = (
    "its bytes were decoded as UTF-8 text before they were stored, and those that did not fit were replaced, "
    "so the image is lost. Write the set again from the originals, with the column as binary: in Spark, "
    "read with an explicit schema such as 'image binary, label int'."
)
_REPLACEMENT = "\ufffd"
_SMALLEST_PICTURE = 192  # bytes or values; shorter ones are taken for labels, boxes and names


def is_picture(name: str, value: Any) -> bool:
    """Whether a feature may be the image."""
    if isinstance(value, np.ndarray):
        return (value.ndim > 1 and value.size >= 16) or fields.normalise(name) in fields.IMAGE
    if not isinstance(value, bytes) or fields.is_label(name) or fields.normalise(name) in fields.KEY:
        return False
    if fields.normalise(name) in fields.IMAGE or value.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        return True
    return len(value) >= _SMALLEST_PICTURE and not _is_prose(value)


def _is_prose(value: bytes) -> bool:
    text = _as_text(value)
    return text is not None and "".join(text.split()).isprintable() and _REPLACEMENT not in text


def payload(features: Features, options: ImageOptions) -> Payload:
    value = features.get(options.field)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return value
    layout = raw.layout(features, options)
    if isinstance(value, np.ndarray):
        return raw.reshape(value, layout)
    if not isinstance(value, bytes):
        found = "nothing" if value is None else "several values" if isinstance(value, list) else "one number"
        raise SampleError(
            f"'{printable(options.field)}' holds {found}, not one image. Check {options.field_option}=."
        )
    return raw.file_or_pixels(_repair(value, layout), layout)


def is_inflated(features: Features, name: str) -> bool:
    """Whether a feature's bytes will have to be repaired."""
    value = features[name]
    if not isinstance(value, bytes) or _as_text(value) is None:
        return False
    try:
        return _repair(value, raw.layout(features, ImageOptions())) is not value
    except SampleError:
        return False


def _repair(value: bytes, layout: raw.RawLayout) -> bytes:
    exact = layout.fits(len(value)) and -1 not in (layout.shape or ())
    text = None if exact or value.isascii() else _as_text(value)
    if text and _REPLACEMENT in text:
        raise SampleError(_LOST)
    return text.encode("latin-1") if text and max(text) <= "\xff" else value


def _as_text(value: bytes) -> str | None:
    """Real images are never valid UTF-8."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None
