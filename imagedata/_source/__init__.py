"""From what a user names to rows, and from a row to its payload: the same for every storage and format."""

from imagedata._source.catalog import Catalog, catalog_of, unwalked
from imagedata._source.listings import SPLITS
from imagedata._source.locating import Located, find, locate
from imagedata._source.reader import Reader
from imagedata._source.unpacked import Unpacked

__all__ = ["SPLITS", "Catalog", "Located", "Reader", "Unpacked", "catalog_of", "find", "locate", "unwalked"]
