"""One module per container. To add one, write a module that meets `Format`, and list it here."""

import importlib
import re

from imagedata._formats.base import (
    ColumnarFormat,
    Field,
    Format,
    GroupedFormat,
    ImageOptions,
    OutputShard,
    Payload,
    RenamingFormat,
    Scan,
    ScanOptions,
)
from imagedata._formats.file import File

__all__ = [
    "NAMES",
    "ColumnarFormat",
    "Field",
    "File",
    "Format",
    "GroupedFormat",
    "ImageOptions",
    "OutputShard",
    "Payload",
    "RenamingFormat",
    "Scan",
    "ScanOptions",
    "explain_unknown",
    "get_format",
    "identify",
    "sniff",
]

# In the order of sniffing. Imported on first use, so that reading a zip loads no Parquet or protobuf.
NAMES = ("zip", "tar", "parquet", "tfrecord")

_OTHERS = {
    rb"\Z": "is empty. Copy or download it again",
    rb"(?is)\W{0,8}<(!doctype html|html|head|\?xml)": (
        "is an HTML or XML page, not a dataset: probably a sign-in or error page that was saved in its "
        "place. Download it again"
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run git lfs pull",
    rb"7z\xbc\xaf|Rar!": "is a 7z or RAR archive. Unpack it, or pack it again with zip -0 -r",
    rb"\x89HDF|\x93NUMPY": "holds HDF5 or NumPy arrays. Write them with imagedata.pack",
    rb"(?s)ARROW1|\xff{4}...\0": (
        "is in Arrow's format. If Hugging Face's save_to_disk wrote it, open what "
        "datasets.load_from_disk(folder).to_parquet(file) writes. Otherwise write it as Parquet"
    ),
}


def get_format(name: str) -> Format:
    return importlib.import_module(f"{__name__}.{name}")


def sniff(head: bytes) -> str | None:
    return next((name for name in NAMES if get_format(name).sniff(head)), None)


def identify(file: File, head: bytes) -> str | None:
    """The format of a file, by its content."""
    if name := sniff(head):
        return name
    # A zip is found from its end, and anything may stand before it.
    return "zip" if b"PK\x05\x06" in bytes(file.at(max(file.find_size() - 65557, 0), 65557)) else None


def explain_unknown(head: bytes) -> str | None:
    """What to say of a file of no format of ours, if it is of a kind that people mistake for one."""
    return next((f"the file {cause}." for pattern, cause in _OTHERS.items() if re.match(pattern, head)), None)
