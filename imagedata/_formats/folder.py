"""Loose files in a folder tree. Each is read whole, and a storage's listing takes the place of a scan."""

import pyarrow as pa
import pyarrow.compute as pc

from imagedata._formats.base import Format, ImageOptions, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._index import CatalogRow, as_array, as_scalar, make_rows_table
from imagedata._storage import TO_END, Bytes, urls


def make_rows(listing: pa.Table) -> pa.Table:
    """A storage's listing as rows. A folder's name ends in a slash, as in a zip."""
    names = as_array(listing["name"])
    slash, nothing = (as_scalar(text) for text in ("/", ""))
    names = pc.binary_join_element_wise(
        names, pc.if_else(as_array(listing["is_dir"]), slash, nothing), nothing
    )
    return make_rows_table(names, length=TO_END, size=listing["size"], check=listing["stamp"])


def make_url(root: str, name: str) -> str:
    """Where a row's file is. Only the adapters' unwalked lists hold absolute names."""
    if not name.startswith("/"):
        return urls.join(root, name)
    return urls.endpoint(root) + name


def _scan(file: File, options: ScanOptions) -> Scan:
    raise file.error("it is a file, and no folder. Leave format= out.")


def _extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Bytes:
    options.limits.check("member_bytes", len(data), "it has {:,} bytes or more")
    return data


FORMAT = Format(
    name="folder",
    title="folder",
    suffixes=(),
    sniff=lambda _: False,
    scan=_scan,
    extract=_extract,
    peek=lambda data, _: data,
    is_loose=True,
)
