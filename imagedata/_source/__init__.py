"""From what a user names to rows, and from a row to its payload: the same for every storage and format."""

from imagedata._source.access import Access, SourceOptions
from imagedata._source.catalog import Catalog
from imagedata._source.cataloguing import open_catalog, unwalked_catalog
from imagedata._source.locating import Located, find, locate
from imagedata._source.reader import Fetched, Locations, Reader
from imagedata._source.scanning import Scanner
from imagedata._source.small_files import SmallFile
from imagedata._source.streams import Streams
from imagedata._source.unpacked import Unpacked

__all__ = [
    "Access",
    "Catalog",
    "Fetched",
    "Located",
    "Locations",
    "Reader",
    "Scanner",
    "SmallFile",
    "SourceOptions",
    "Streams",
    "Unpacked",
    "find",
    "locate",
    "open_catalog",
    "unwalked_catalog",
]
