"""Loose files in a folder tree. Each is read whole, so there is nothing to extract."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from imagedata._formats.base import Scan
from imagedata._index import CatalogRow, as_array, as_scalar, make_rows_table
from imagedata._storage import TO_END, Span, urls


def scan(listing: pa.Table) -> Scan:
    """A storage's listing as rows. A folder's name ends in a slash, as in a zip."""
    names = as_array(listing["name"])
    slash, nothing = (as_scalar(text) for text in ("/", ""))
    names = pc.binary_join_element_wise(
        names, pc.if_else(as_array(listing["is_dir"]), slash, nothing), nothing
    )
    return Scan(make_rows_table(names, length=TO_END, size=listing["size"], check=listing["stamp"]))


def make_span(root: str, name: str, row: CatalogRow) -> Span:
    """Where a row's file is. Only the adapters' unwalked lists hold absolute names."""
    if name.startswith("/"):
        root = re.sub(r"(?<![:/])/.*", "", root) if urls.scheme(root) else ""
        return Span(root + name, row.size, row.check, 0, TO_END)
    return Span(urls.join(root, name), row.size, row.check, 0, TO_END)
