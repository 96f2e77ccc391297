"""One module for each container. To add one, write a module that defines a `Format`, and list it in FORMATS."""

import re

from imagedata._formats import arrow, folder, lmdb, mds, parquet, recordio, table, tar, tfrecord, zip
from imagedata._formats.base import (
    Field,
    Format,
    ImageOptions,
    OutputSample,
    OutputShard,
    Payload,
    Scan,
    ScanOptions,
)
from imagedata._formats.file import File
from imagedata._storage import urls

__all__ = [
    "FORMATS",
    "Field",
    "File",
    "Format",
    "ImageOptions",
    "OutputSample",
    "OutputShard",
    "Payload",
    "Scan",
    "ScanOptions",
]

# By name, in the order of sniffing. A module imports a slow library only when it is used.
FORMATS = {
    module.FORMAT.name: module.FORMAT
    for module in (folder, zip, tar, parquet, tfrecord, arrow, lmdb, recordio, mds, table)
}

_OTHERS = {
    rb"\Z": "is empty. Copy or download it again",
    rb"(?is)\W{0,8}<(!doctype html|html|head|\?xml)": (
        "is an HTML or XML page, not a dataset: probably a sign-in or error page that was saved in its "
        "place. Download it again"
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run git lfs pull",
    rb"7z\xbc\xaf|Rar!": "is a 7z or RAR archive. Unpack it, or pack it again with zip -0 -r",
    rb"\x89HDF|\x93NUMPY": "holds HDF5 or NumPy arrays. Write them with imagedata.pack",
    rb"FEA1": "is in Feather's first version. Write it again with pyarrow.feather",
}


def sniff(head: bytes) -> Format | None:
    return next((format for format in FORMATS.values() if format.sniff(head)), None)


def identify(file: File, head: bytes) -> Format | None:
    """The format of a file, by its content."""
    if file.url.startswith(urls.TABLE):
        return table.FORMAT
    if format := sniff(head):
        return format
    # A zip is found from its end, and anything may stand before it.
    return zip.FORMAT if b"PK\x05\x06" in bytes(file.at(max(file.find_size() - 65557, 0), 65557)) else None


def find_by_suffix(name: str) -> Format | None:
    """The format that a file's name suggests, also where the name goes on with the suffix of a compression."""
    name = re.sub(r"\.(gz|bz2|xz|zstd?|zlib|br|snappy)$", "", name.lower().replace(".tgz", ".tar"))
    return next((format for format in FORMATS.values() if name.endswith(format.suffixes)), None)


def explain_unknown(head: bytes) -> str | None:
    """What to say of a file of no format of ours, if it is of a kind that people mistake for one."""
    return next((f"the file {cause}." for pattern, cause in _OTHERS.items() if re.match(pattern, head)), None)
