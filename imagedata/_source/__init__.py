"""From what a user names to rows, and from a row to its payload: the same for every storage and format."""

from imagedata._source.catalog import Catalog, CatalogRef
from imagedata._source.cataloguing import make_unwalked_catalog, open_catalog
from imagedata._source.context import ReadContext, SourceOptions
from imagedata._source.locating import LocatedSource, locate_path, locate_source
from imagedata._source.reader import CatalogReader, Fetched, Locations, fetch_together
from imagedata._source.scanning import Scanner
from imagedata._source.small_files import SmallFile
from imagedata._source.streams import Streams
from imagedata._source.unpacked import UnpackedCopies

__all__ = [
    "Catalog",
    "CatalogReader",
    "CatalogRef",
    "Fetched",
    "LocatedSource",
    "Locations",
    "ReadContext",
    "Scanner",
    "SmallFile",
    "SourceOptions",
    "Streams",
    "UnpackedCopies",
    "fetch_together",
    "locate_path",
    "locate_source",
    "make_unwalked_catalog",
    "open_catalog",
]
