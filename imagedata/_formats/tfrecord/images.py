"""The image among a record's features: encoded or raw, and perhaps mangled as text on its way."""

from typing import Any

import numpy as np

from imagedata._errors import SampleError, printable
from imagedata._formats import field_names, raw
from imagedata._formats.base import ImageOptions, Payload
from imagedata._formats.tfrecord.examples import Features

STORED_AS_TEXT = (
    "The images were stored as text: each byte was taken for Latin-1 and written as UTF-8. They are "
    "repaired as they are read. To avoid it, give Spark a schema in which the column is binary."
)
_LOST = (
    "its bytes were decoded as UTF-8 text before they were stored, and those that did not fit were replaced, "
    "so the image is lost. Write the set again from the originals, with the column as binary: in Spark, "
    "read with an explicit schema such as 'image binary, label int'."
)
_REPLACEMENT = "\ufffd"
_SMALLEST_IMAGE = 192  # bytes or values; shorter ones are taken for labels, boxes and names


def may_be_image(name: str, value: Any) -> bool:
    """Whether a feature may be the image."""
    if isinstance(value, np.ndarray):
        return (value.ndim > 1 and value.size >= 16) or field_names.normalise(name) in field_names.IMAGE
    if (
        not isinstance(value, bytes)
        or field_names.is_label(name)
        or field_names.normalise(name) in field_names.KEY
    ):
        return False
    if field_names.normalise(name) in field_names.IMAGE or value.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        return True
    return len(value) >= _SMALLEST_IMAGE and not _is_prose(value)


def _is_prose(value: bytes) -> bool:
    text = _as_text(value)
    return text is not None and "".join(text.split()).isprintable() and _REPLACEMENT not in text


def extract_payload(features: Features, options: ImageOptions) -> Payload:
    value = features.get(options.field)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return value
    layout = raw.find_layout(features, options)
    if isinstance(value, np.ndarray):
        return raw.reshape(value, layout)
    if not isinstance(value, bytes):
        found = "nothing" if value is None else "several values" if isinstance(value, list) else "one number"
        raise SampleError(
            f"'{printable(options.field)}' holds {found}, not one image. Check {options.field_option}=."
        )
    return raw.to_payload(_repair(value, layout), layout)


def is_stored_as_text(features: Features, name: str) -> bool:
    """Whether a feature's bytes will have to be repaired."""
    value = features[name]
    if not isinstance(value, bytes) or _as_text(value) is None:
        return False
    try:
        return _repair(value, raw.find_layout(features, ImageOptions())) is not value
    except SampleError:
        return False


def _repair(value: bytes, layout: raw.RawLayout) -> bytes:
    """Undo a trip through text, in which each byte was taken for Latin-1 and written as UTF-8."""
    exact = layout.fits(len(value)) and -1 not in (layout.shape or ())
    text = None if exact or value.isascii() else _as_text(value)
    if text and _REPLACEMENT in text:
        raise SampleError(_LOST)
    return text.encode("latin-1") if text and max(text) <= "\xff" else value


def _as_text(value: bytes) -> str | None:
    """The bytes as text, or None if they are not UTF-8, which real images never are."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None
