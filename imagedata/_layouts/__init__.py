"""The samples and columns that a source shows by itself: class folders, side files, or the fields of records."""

from imagedata._layouts.source_columns import SiblingClasses, make_base_table
from imagedata._layouts.source_table import make_source_table

__all__ = ["SiblingClasses", "make_base_table", "make_source_table"]
