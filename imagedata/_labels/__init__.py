"""Which rows of a catalog are the samples, in which order, and with which labels.

A list, a DataFrame, a record's fields, the files beside an image and class folders each become a `Table`.
`bind` then picks the label among its columns, and encodes it.
"""

from imagedata._labels.binding import Labelled, bind
from imagedata._labels.finder import Finder
from imagedata._labels.listing import Listing, listed_table
from imagedata._labels.lists import read_list
from imagedata._labels.lists.frames import Frame
from imagedata._labels.rules import FOLDER, Rules
from imagedata._labels.sources import source_table
from imagedata._labels.table import Table

__all__ = [
    "FOLDER",
    "Finder",
    "Frame",
    "Labelled",
    "Listing",
    "Rules",
    "Table",
    "bind",
    "listed_table",
    "read_list",
    "source_table",
]
