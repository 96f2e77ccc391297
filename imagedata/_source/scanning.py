"""Scans and the values of fields, saved for each file, so that a new shard or option repeats none of them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import pyarrow as pa

from imagedata import _formats as formats
from imagedata._formats import Columnar, Field, File, Renaming, ScanOptions
from imagedata._formats.base import FIELD_PREFIX
from imagedata._index import as_array, digest, metadata, rows_table, saved, with_metadata
from imagedata._parallel import parallel_map
from imagedata._progress import progress
from imagedata._source.access import Access
from imagedata._source.unpacked import decompressor
from imagedata._storage import Entry

Result = TypeVar("Result")

_THREADS = 8  # scans mostly wait for the storage


class SavedScan(NamedTuple):
    """A format's `Scan`, with what was learnt on the way to it."""

    rows: pa.Table
    format: str | None
    fields: Sequence[Field] | None = None
    unpacked_bytes: int = 0  # of its copy on the node, if it is compressed or its rows lie in groups
    compressed: bool = False
    cause: str | None = None  # why it has no format, if that can be told


class Scanner:
    """For the files of one source, which messages call `name`."""

    def __init__(self, access: Access, name: str, entries: Sequence[Entry]) -> None:
        self._access, self._name, self._entries = access, name, entries
        self._options = ScanOptions(access.options.limits, access.options.metadata_encoding)

    def scan_all(self) -> list[SavedScan]:
        def scan(entry: Entry) -> SavedScan:
            found = self.scan(entry, advance)
            if found.format and found.fields and isinstance(format := formats.named(found.format), Renaming):
                file = File(self._access.storage, entry, entry.url)
                return found._replace(fields=format.rename_fields(file, found.fields))
            return found

        with progress("Indexing", sum(entry.size for entry in self._entries)) as advance:
            return map_files(scan, self._entries)

    def scan(self, entry: Entry, advance: Callable[[int], None] | None = None) -> SavedScan:
        def build() -> pa.Table:
            rows, *facts = self._scan(entry, advance)
            return with_metadata(rows, facts)

        rows = saved(self._key(entry), build, self._access.store)
        format, fields, *facts = metadata(rows)
        return SavedScan(rows, format, fields and [Field(*field) for field in fields], *facts)

    def read_field(self, entry: Entry, field: Field) -> pa.Array:
        """From the scan if that holds the values. Otherwise they are read from the file, once."""
        scan, stored = self.scan(entry), field.stored_as or field.name
        if FIELD_PREFIX + stored in scan.rows.column_names:
            return as_array(scan.rows[FIELD_PREFIX + stored])
        format = formats.named(scan.format or "")
        file = File(self._access.storage, entry, entry.url)
        if not isinstance(format, Columnar):
            raise file.error(f"'{field.name}' holds its images. Read them with read_bytes().")

        def build() -> pa.Table:
            values = format.read_field(self._unpack(file) if scan.compressed else file, field, self._options)
            if len(values) != len(scan.rows):
                raise file.error("it is damaged: its columns differ in length. Copy it again.")
            return pa.table({"values": values})

        return as_array(saved(digest(self._key(entry), stored), build, self._access.store)["values"])

    def _key(self, entry: Entry) -> str:
        return digest("scan", entry, self._access.options.format, dataclasses.asdict(self._options))

    def _scan(self, entry: Entry, advance: Callable[[int], None] | None) -> SavedScan:
        file = File(self._access.storage, entry, entry.url, advance)
        head = bytes(file.at(0, 512))
        if compressed := decompressor(head) is not None and not formats.sniff(head):
            file = self._unpack(file)
            head = bytes(file.at(0, 512))
        if (name := self._access.options.format or formats.identify(file, head)) is None:
            return SavedScan(rows_table([]), None, cause=formats.explain_unknown(head))
        scan = formats.named(name).scan(file, self._options)
        return SavedScan(
            scan.rows, name, scan.fields, scan.unpacked_bytes or compressed * file.size, compressed
        )

    def _unpack(self, file: File) -> File:
        self._access.unpacked.check_room(self._name, {entry: entry.size for entry in self._entries})
        return self._access.unpacked.content(self._access.storage, file)


def map_files(work: Callable[..., Result], files: Sequence[object]) -> list[Result]:
    """The work for each file, several at a time."""
    if len(files) == 1:
        return [work(files[0])]
    return list(parallel_map(work, files, _THREADS))
