"""Tables of samples: Arrow columns, saved once per node and memory-mapped by every process.

Never a Python object per sample: reference counts make forked workers copy those page by page.
"""

from imagedata._arrow import as_array, as_arrow, as_numpy, as_scalar
from imagedata._index.columns import (
    CatalogRow,
    RowLookup,
    Texts,
    make_rows_table,
    take,
)
from imagedata._index.local import digest, load_or_build, load_or_rebuild, load_table
from imagedata._index.metadata import read_metadata, with_metadata
from imagedata._index.shared import SharedIndex
from imagedata._index.table_file import LongTable

__all__ = [
    "CatalogRow",
    "LongTable",
    "RowLookup",
    "SharedIndex",
    "Texts",
    "as_array",
    "as_arrow",
    "as_numpy",
    "as_scalar",
    "digest",
    "load_or_build",
    "load_or_rebuild",
    "load_table",
    "make_rows_table",
    "read_metadata",
    "take",
    "with_metadata",
]
