"""Refuses arguments of ``open`` that can have no effect on the source at hand."""

import numpy as np

from imagedata._annotations import TargetOptions
from imagedata._errors import ArgumentError, Error
from imagedata._labels import LabelRules
from imagedata._lists import Frame
from imagedata._source import Catalog, CatalogReader, Streams


def refuse_unused_options(
    catalog: Catalog, labels: str | Frame | None, rules: LabelRules, targets: TargetOptions
) -> None:
    options, is_pairs = catalog.context.options, isinstance(labels, Frame) and labels.is_pairs
    has_text = isinstance(labels, str) or rules.label_field or catalog.is_stream
    is_encoded = (options.raw_shape or options.raw_dtype) and catalog.roles and _holds_encoded_images(catalog)
    may_be_raw = catalog.roles or labels is not None  # a list may name .npy files
    unused = {
        "key_field": options.key_field and not catalog.roles,
        "image_field": options.image_field and is_pairs and not catalog.roles,
        "raw_shape": options.raw_shape and (is_encoded or not may_be_raw),
        "raw_dtype": options.raw_dtype and (not catalog.roles or catalog.is_packed_archive or is_encoded),
        "metadata_encoding": options.metadata_encoding != "utf-8"
        and not targets
        and not catalog.format.is_archive,
        "encoding": rules.encoding not in ("utf-8", "utf-8-sig") and not (has_text or targets.has_boxes),
    }
    if name := next(filter(unused.get, unused), None):
        raise ArgumentError(
            f"{catalog.name}: {name}= does not apply to this source, and has no effect. Leave it out."
        )


def _holds_encoded_images(catalog: Catalog) -> bool:
    """Whether the first record holds an encoded image. False with masks, whose size raw_shape= may give."""
    if catalog.context.options.mask_field or not len(catalog.table):
        return False
    reader = CatalogReader(catalog)
    try:
        return not isinstance(reader.extract(0, reader.fetch([0], Streams())[0]), np.ndarray)
    except Error:  # reading the sample will say so
        return False
