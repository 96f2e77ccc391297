"""The kinds of field that a sample is made of. Each is one class in one file, and no other file asks which it has."""

from imagedata._fields.base import Field, TargetField, name_class
from imagedata._fields.collating import Allocate, Collator, Pad
from imagedata._fields.geometry import GEOMETRY_FIELDS
from imagedata._fields.images import Images
from imagedata._fields.labels import Labels
from imagedata._fields.masks import Masks
from imagedata._fields.objects import Objects
from imagedata._fields.schema import Schema, join_schemas

# The fields that annotations give, by the kind that the dataset index states.
KINDS = {"masks": Masks, "boxes": Objects}

__all__ = [
    "GEOMETRY_FIELDS",
    "KINDS",
    "Allocate",
    "Collator",
    "Field",
    "Images",
    "Labels",
    "Pad",
    "Schema",
    "TargetField",
    "join_schemas",
    "name_class",
]
