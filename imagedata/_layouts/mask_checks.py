"""Checks for a set that seems to have masks, and was opened without them."""

import posixpath
import re

import numpy as np

from imagedata._errors import SourceError, printable
from imagedata._formats import field_names
from imagedata._labels.rules import FOLDER
from imagedata._layouts.class_folders import ClassFolders
from imagedata._source import Catalog

_PROBE = 100  # so many of the first samples are examined. A mask sorts next to its image
_FIELD = re.compile(r"(?i)mask|annotation|label|(^|[\W_])seg")
_ENDING = re.compile(r"(?i)(.+)[._-]((?:mask|seg|segmentation)\.\w+)")
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_MASK_FOLDERS = ("masks", "mask", "annotations", "labels", "segmentationclass")


def check_records(catalog: Catalog) -> list[str]:
    assert catalog.roles
    others = [
        name
        for name, field in catalog.records.fields.items()
        if field.kind == "image" and name != catalog.roles.image and _FIELD.search(name)
    ]
    return [
        f"{catalog.name}: the field '{printable(name)}' seems to hold masks, which are not the labels unless they "
        f"are asked for. Pass mask_field={name!r}, or label_field= with another field, or labels=False."
        for name in others[:1]
    ]


def refuse_masks_among_samples(catalog: Catalog, folders: ClassFolders) -> None:
    quiet = f'label_field="{FOLDER}"' if folders.classes else "labels=False"
    images, masks = (
        field_names.find_by_usual_name(folders.classes or (), each)
        for each in (_IMAGE_FOLDERS, _MASK_FOLDERS)
    )
    if images and masks:
        raise SourceError(
            f"{catalog.name}: the folders {field_names.quote([images, masks])} seem to be no classes. For "
            f"segmentation, open the first and pass the second as masks=. If they are classes, pass {quiet}."
        )
    keys = catalog.keys(np.asarray(folders.rows[:_PROBE])).to_pylist()
    stems = {posixpath.splitext(key)[0] for key in keys}
    if match := next((match for match in map(_ENDING.fullmatch, keys) if match and match[1] in stems), None):
        raise SourceError(
            f"{catalog.name}: '{printable(match[0])}' seems to be a mask. Pass mask_field={match[2]!r}, or {quiet} "
            "if it is a sample."
        )
