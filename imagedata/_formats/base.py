"""What a container format says about itself, and the values that pass between it and the layers above."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._formats.file import File
from imagedata._index import CatalogRow
from imagedata._limits import Limits
from imagedata._storage import Bytes

Payload = Bytes | np.ndarray  # an encoded image, or raw pixels
OutputSample = dict[str, Any]  # to be written: the "image", and any "mask" and "objects"

# A scan's columns that hold the values of fields start with this, so that no field's name clashes with ours.
FIELD_PREFIX = "field:"
CONTENT = "content"  # a scan's column with the bytes of small text members, which a walk passes anyway
DAMAGED = -2  # a record's `codec`, if the scan could not read its fields


@dataclasses.dataclass(frozen=True)
class ScanOptions:
    """All that a scan may depend on besides its file."""

    limits: Limits = dataclasses.field(default_factory=Limits)
    metadata_encoding: str = "utf-8"


@dataclasses.dataclass(frozen=True)
class ImageOptions:
    """How to take the image out of a row."""

    limits: Limits = dataclasses.field(default_factory=Limits)
    field: str = ""  # of a record, by the name that it is stored under
    raw_shape: tuple[int, ...] | None = None
    raw_dtype: str | None = None
    channels_first: bool = False  # whether `raw_shape` is CHW
    is_mask: bool = False  # whether `field` holds the mask of the image that the other options describe

    @property
    def field_option(self) -> str:
        """The argument of ``open`` that names `field`."""
        return "mask_field" if self.is_mask else "image_field"


class Field(NamedTuple):
    """One of a record's fields. Its `kind` decides whether it is a candidate for the image, key or label."""

    name: str
    kind: Literal["image", "text", "value", "other"]
    classes: list[str] | None = None  # the names that its integers stand for
    is_list: bool = False
    stored_as: str | None = None  # where that is not `name`
    warning: str | None = None  # shown if this field is chosen as the image
    lies_apart: bool = (
        False  # whether the scan says where each value lies, in a column for each part of a row
    )
    packed: dict[str, Any] | None = None  # how to read the mask or the objects that ``pack`` put into it


class Scan(NamedTuple):
    """What one file holds. It does not depend on the chosen image or label, so it serves every ``open``."""

    rows: pa.Table  # a ``make_rows_table``, perhaps with CONTENT and the values of fields
    fields: Sequence[Field] | None = None  # of records. None if the rows are the files of a tree
    unpacked_bytes: int = 0  # what its groups take on the node's disk


class OutputShard(NamedTuple):
    """The keys, labels and classes of a file that is to be written. They are known before its images are read."""

    keys: pa.Array
    labels: pa.Array | None
    classes: list[str] | None
    reencoded: bool = False  # whether an image may no longer be of the kind that its key's suffix says
    targets: dict[str, Any] = {}  # noqa: RUF012  # for each field of a mask or of objects, how to read it again


@dataclasses.dataclass(frozen=True, kw_only=True)
class Format:
    """One kind of container. It never fetches samples itself, and other layers ask for its traits, not its name."""

    name: str  # as format= takes it
    title: str  # for messages
    suffixes: tuple[str, ...]
    # Whether a file that starts with these (up to 512) bytes is of this format.
    sniff: Callable[[bytes], bool]
    # Finds where the members or records lie, and which fields the records have.
    scan: Callable[[File, ScanOptions], Scan]
    # Checks a row's bytes and takes the image out. A SampleError gives only the cause and remedy.
    extract: Callable[[Bytes, CatalogRow, ImageOptions], Payload]
    # Does what `extract` does for many rows in one call, from their bytes and their `size`, `check` and `codec`. It
    # gives None for each row that it leaves to `extract`.
    extract_many: Callable[[tuple[Any, ...], list[int], list[int], list[int]], list[Any]] | None = None
    # Gives the start of the image from the start of a row's bytes, without any check, or else no bytes.
    peek: Callable[[Bytes, CatalogRow], Bytes] | None = None
    # Writes one file from start to end, holding few images at a time.
    write: Callable[[BinaryIO, OutputShard, Iterable[OutputSample]], None] | None = None
    # Reads a value or null for each record, of a field that the scan left in the file.
    read_field: Callable[[File, Field, ScanOptions], pa.Array] | None = None
    # Applies the names that another file gives the fields, since a saved scan must not depend on that file.
    rename_fields: Callable[[File, Sequence[Field]], Sequence[Field]] | None = None
    # Only for rows without random access, which lie in groups that are read whole: yields the bytes that `extract`
    # takes, for each row of this row's group. A row's `codec` is then its group, and its `offset` its number in the
    # group. A field that lies apart is read by its offset all the same.
    unpack: Callable[[File, CatalogRow, ImageOptions], Iterable[bytes]] | None = None

    companions: str = ""  # a pattern for the names of files that lie beside its shards, and are none
    is_loose: bool = False  # its rows are the files of a folder
    is_in_memory: bool = False  # it is no file, but the table that was passed to ``open``
    is_archive: bool = False  # its rows are members with names, unless ``pack`` wrote it
    scans_whole_file: bool = False  # its scan goes from start to end, for want of a directory
    has_checksums: bool = False  # a row's `check` is a CRC of its content, which `extract` compares
    may_be_empty: bool = False  # a file of no bytes is a shard without records
    forms_tables: bool = False  # folders such as label=3 add columns, and a log may say which files count
