"""Tables of samples: Arrow columns, saved once per node and memory-mapped by every process.

Never a Python object per sample: reference counts make forked workers copy those page by page.
"""

from imagedata._index.columns import (
    Row,
    Rows,
    Texts,
    as_array,
    as_arrow,
    as_numpy,
    as_scalar,
    metadata,
    rows_table,
    take,
    with_metadata,
)
from imagedata._index.files import LongTable
from imagedata._index.saved import digest, load, saved
from imagedata._index.shared import SharedIndex

__all__ = [
    "LongTable",
    "Row",
    "Rows",
    "SharedIndex",
    "Texts",
    "as_array",
    "as_arrow",
    "as_numpy",
    "as_scalar",
    "digest",
    "load",
    "metadata",
    "rows_table",
    "saved",
    "take",
    "with_metadata",
]
