"""Tables of samples: Arrow columns, saved once per node and memory-mapped by every process.

Never a Python object per sample: reference counts make forked workers copy those page by page.
"""

from imagedata._index.columns import (
    Row,
    Rows,
    Texts,
    as_arrow,
    as_numpy,
    notes,
    rows_table,
    whole,
    with_notes,
)
from imagedata._index.saved import digest, load, saved

__all__ = [
    "Row",
    "Rows",
    "Texts",
    "as_arrow",
    "as_numpy",
    "digest",
    "load",
    "notes",
    "rows_table",
    "saved",
    "whole",
    "with_notes",
]
