"""The interface that every container format has."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import BinaryIO, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from imagedata._formats.file import File
from imagedata._index import CatalogRow
from imagedata._limits import Limits
from imagedata._storage import Bytes

Payload = Bytes | np.ndarray  # an encoded image, or raw pixels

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
    """One of a record's fields. Its `kind` decides whether it may be chosen automatically as the image, key or
    label.
    """

    name: str
    kind: Literal["image", "text", "value", "other"]
    classes: list[str] | None = None  # the names that its integers stand for
    is_list: bool = False
    stored_as: str | None = None  # where that is not `name`
    warning: str | None = None  # shown if this field is chosen as the image


class Scan(NamedTuple):
    """What one file holds. It does not depend on which image or label is chosen, so it serves every ``open`` of that
    file.
    """

    rows: pa.Table  # a ``make_rows_table``, perhaps with CONTENT and the values of fields
    fields: Sequence[Field] | None = None  # of records. None if the rows are the files of a tree
    unpacked_bytes: int = 0  # what its groups take on the node's disk


class OutputShard(NamedTuple):
    """The keys, labels and classes of a file that is to be written. They are known before its images are read."""

    keys: pa.Array
    labels: pa.Array | None
    classes: list[str] | None
    reencoded: bool = False  # whether an image may no longer be of the kind that its key's suffix says


class Format(Protocol):
    """A module that reads and writes one kind of container. It never fetches samples itself."""

    SUFFIXES: tuple[str, ...]

    def sniff(self, head: bytes) -> bool:
        """Whether a file that starts with these (up to 512) bytes is of this format."""

    def scan(self, file: File, options: ScanOptions) -> Scan:
        """Where the members or records lie, and which fields the records have."""

    def extract(self, data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
        """Check a row's bytes and take the image out. A SampleError gives only the cause and remedy."""

    def write(self, out: BinaryIO, shard: OutputShard, images: Iterable[bytes]) -> None:
        """Write one file from start to end, holding few images at a time."""


@runtime_checkable
class ColumnarFormat(Protocol):
    """A format whose scan leaves the values of some fields in the file."""

    def read_field(self, file: File, field: Field, options: ScanOptions) -> pa.Array:
        """A value or null for each record."""


@runtime_checkable
class RenamingFormat(Protocol):
    """A format whose fields may be named by another file, on which a scan must not depend."""

    def rename_fields(self, file: File, fields: Sequence[Field]) -> Sequence[Field]: ...


@runtime_checkable
class GroupedFormat(Protocol):
    """A format that stores its rows in groups which can only be read whole.

    A row's `codec` is its group, and its `offset` its number in the group.
    """

    def unpack(self, file: File, group: int, options: ImageOptions) -> Iterable[bytes]:
        """The bytes that ``extract`` takes, for each row of a group."""
