"""The interface that every container format has."""

import dataclasses
from collections.abc import Iterable
from typing import Any, BinaryIO, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from imagedata._formats.file import File
from imagedata._index import Row
from imagedata._limits import Limits
from imagedata._storage import Bytes

Payload = Bytes | np.ndarray  # an encoded image, or raw pixels as HW or HWC in RGB order


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of ``open`` that shape a scan."""

    limits: Limits = dataclasses.field(default_factory=Limits)
    metadata_encoding: str = "utf-8"
    image_field: str | None = None
    label_field: str | tuple[str, ...] | None = None  # several give a vector, and () gives no labels
    key_field: str | None = None
    raw_shape: tuple[int, ...] | None = None
    raw_dtype: str | None = None


class Shard(NamedTuple):
    """What is known of a file to be written before its images are read."""

    keys: pa.Array
    labels: pa.Array | None
    classes: list[str] | None


class Format(Protocol):
    """A module that reads and writes one kind of container. It never fetches samples itself."""

    SUFFIXES: tuple[str, ...]

    def sniff(self, head: bytes) -> bool:
        """Whether a file that starts with these (up to 512) bytes is of this format."""

    def scan(self, file: File, options: Options) -> pa.Table:
        """A ``rows_table`` of the file, with a `label` column if the file states labels.

        Its notes may hold:

        - `records`: the rows are the samples, in order; otherwise they are files in a tree
        - `keyed`: the names are final keys, which the shard's name must not be put before
        - `classes`: the names of integer labels
        - `untyped`: the labels were written as text, and are numbers if they look like it
        - `warnings`: what to tell the user at each ``open``
        - anything else that ``extract`` needs
        """

    def extract(self, data: Bytes, row: Row, notes: dict[str, Any], options: Options) -> Payload:
        """Check a row's bytes and take the image out. A SampleError gives only the cause and remedy."""

    def write(self, out: BinaryIO, shard: Shard, images: Iterable[bytes]) -> None:
        """Write one file from start to end, holding few images at a time."""


@runtime_checkable
class Grouped(Protocol):
    """A format that stores its rows in groups which can only be read whole.

    A row's `codec` is its group, and its `offset` its place in the group.
    """

    def unpack(self, file: File, group: int, notes: dict[str, Any], options: Options) -> Iterable[bytes]:
        """The bytes that ``extract`` takes, for each row of a group."""
