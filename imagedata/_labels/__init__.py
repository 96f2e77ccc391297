"""Which rows of a catalog are the samples, in which order, and with which labels.

A list, a DataFrame, a record's fields, the files beside an image and class folders each become a `SampleTable`.
`bind_labels` then picks the label among its columns, and encodes it.
"""

from imagedata._labels.binding import BoundLabels, bind_labels
from imagedata._labels.lists import read_list
from imagedata._labels.lists.frames import Frame
from imagedata._labels.lists.image_list import ImageList, make_list_table
from imagedata._labels.path_matcher import PathMatcher
from imagedata._labels.rules import FOLDER, LabelRules
from imagedata._labels.source_table import make_source_table
from imagedata._labels.table import SampleTable

__all__ = [
    "FOLDER",
    "BoundLabels",
    "Frame",
    "ImageList",
    "LabelRules",
    "PathMatcher",
    "SampleTable",
    "bind_labels",
    "make_list_table",
    "make_source_table",
    "read_list",
]
