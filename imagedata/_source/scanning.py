"""Scans and the values of fields, saved for each file, so that a new shard or option repeats none of them."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from imagedata import _formats as formats
from imagedata._formats import FORMATS, Field, File, ScanOptions, field_names
from imagedata._formats.base import FIELD_PREFIX
from imagedata._index import as_array, digest, load_or_build, make_rows_table, read_metadata, with_metadata
from imagedata._parallel import parallel_map
from imagedata._progress import progress
from imagedata._source.compression import is_compressed
from imagedata._source.context import ReadContext
from imagedata._source.streams import StreamedFile
from imagedata._storage import Entry, portable_version

Result = TypeVar("Result")

_THREADS = 8  # scans mostly wait for the storage
# Linux allows a process 65,530 memory maps, and a file can need two at once. Further files' tables are read instead.
_MOST_MAPPED_FILES = 25_000
_ADVICE = (
    "Finished shards are kept. To scan once for all nodes, pass index= with a folder that they share, and fill it "
    "ahead of time with imagedata index."
)


class ScanInfo(NamedTuple):
    """What is saved with the rows of a scan."""

    format: str | None
    fields: Sequence[Field] | None = None
    unpacked_bytes: int = 0  # of its copy on the node, if it is compressed or its rows lie in groups
    compressed: bool = False
    cause: str | None = None  # why it has no format, if that can be told


class SavedScan(NamedTuple):
    rows: pa.Table
    info: ScanInfo


class Scanner:
    """Scans the files of one source, and saves the results. `name` is the source's, for messages. It pickles."""

    def __init__(self, context: ReadContext, name: str, entries: Sequence[Entry]) -> None:
        self._context, self._name, self._entries = context, name, entries
        self._options = ScanOptions(context.options.limits, context.options.metadata_encoding)
        self._key_options = context.options.format, dataclasses.asdict(self._options)
        self._unmapped = frozenset(entries[_MOST_MAPPED_FILES:])

    def scan_all(self) -> list[SavedScan]:
        def scan(entry: Entry) -> SavedScan:
            rows, info = self.scan(entry, functools.partial(reach, entry))
            reach(entry, entry.size)
            if info.format and info.fields and (rename := FORMATS[info.format].rename_fields):
                info = info._replace(
                    fields=rename(File(self._context.storage, entry, entry.url), info.fields)
                )
            return SavedScan(rows, info)

        with self._show_progress() as reach:
            return map_files(scan, self._entries)

    def share_all(self) -> None:
        """Add the scans that the shared index lacks, together with the other processes that want them."""
        if not (shared := self._context.shared_index):
            return
        entries = {key: entry for entry in self._entries if (key := self._shared_key(entry))}
        with self._show_progress() as reach:
            shared.fill(
                entries,
                lambda key: self.share(entries[key], functools.partial(reach, entries[key])),
                _THREADS,
                lambda key: reach(entries[key], entries[key].size),
            )

    def share(self, entry: Entry, reach: Callable[[int], None] | None = None) -> SavedScan:
        """Make sure that the shared index has a file's scan, and the fields that may be its keys or labels."""
        scan = self.scan(entry, reach, share=True)
        for field in scan.info.fields or ():
            name = field.name.rpartition(".")[2]
            if field.kind != "image" and (
                field.classes or field_names.is_label(name) or field_names.normalise(name) in field_names.KEY
            ):
                self.read_field(entry, field, share=True)
        return scan

    def scan(
        self, entry: Entry, reach: Callable[[int], None] | None = None, *, share: bool = False
    ) -> SavedScan:
        """The saved scan of a file, which is made if it is missing. `reach` hears how far into the file it is."""
        rows = self._load_or_build(
            entry, None, lambda: with_metadata(*self._scan(entry, reach)), _is_scan, share
        )
        return SavedScan(rows, read_metadata(rows, ScanInfo))

    def read_field(self, entry: Entry, field: Field, *, share: bool = False) -> pa.Array:
        """A field's value for each record of a file: from its scan if that holds them, or else read once and saved."""
        scan, stored = self.scan(entry), field.stored_as or field.name
        if FIELD_PREFIX + stored in scan.rows.column_names:
            return as_array(scan.rows[FIELD_PREFIX + stored])
        file = File(self._context.storage, entry, entry.url)
        if not (read := FORMATS[scan.info.format or ""].read_field):
            raise file.error(f"'{field.name}' holds its images. Read them with read_bytes().")

        def build() -> pa.Table:
            values = read(self._decompress(file) if scan.info.compressed else file, field, self._options)
            if len(values) != len(scan.rows):
                raise file.error("it is damaged: its columns differ in length. Copy it again.")
            return pa.table({"values": values})

        def fits(table: pa.Table) -> bool:
            return table.column_names == ["values"] and len(table) == len(scan.rows)

        return as_array(self._load_or_build(entry, stored, build, fits, share)["values"])

    def _load_or_build(
        self,
        entry: Entry,
        field: str | None,
        build: Callable[[], pa.Table],
        fits: Callable[[pa.Table], bool],
        share: bool,
    ) -> pa.Table:
        """A scan or a field's values: from the node's store, from the shared index, or else built and put into both.

        With `share`, the shared index also gets what only the node's store has.
        """
        through_store = functools.partial(
            load_or_build,
            self._key(entry, field),
            store=self._context.store,
            mapped=entry not in self._unmapped,
        )
        if not ((shared := self._context.shared_index) and (key := self._shared_key(entry, field))):
            return through_store(build)

        @functools.cache
        def through_shared(make: Callable[[], pa.Table]) -> pa.Table:
            if (table := shared.load(key)) is None or not fits(table):
                shared.save(key, table := make())
            return table

        table = through_store(lambda: through_shared(build))
        if share and not through_shared.cache_info().currsize:
            through_shared(lambda: table)
        return table

    def _key(self, version: Any, field: str | None) -> str:
        return digest("scan", version, *self._key_options, field)

    def _shared_key(self, entry: Entry, field: str | None = None) -> str | None:
        version = portable_version(entry)
        return None if version is None else self._key(version, field)

    @contextlib.contextmanager
    def _show_progress(self) -> Iterator[Callable[[Entry, int], None]]:
        """Show a progress bar, and yield a function that takes a file and the offset up to which it is done."""
        reached: dict[Entry, int] = {}

        def reach(entry: Entry, offset: int) -> None:
            if (more := offset - reached.get(entry, 0)) > 0:
                reached[entry] = offset
                advance(more)

        total = sum(entry.size for entry in self._entries)
        advice = "Finished shards are kept in index=." if self._context.shared_index else _ADVICE
        with progress(f"Indexing {self._name}", total, advice) as advance:
            yield reach

    def _scan(self, entry: Entry, reach: Callable[[int], None] | None) -> SavedScan:
        file = File(self._context.storage, entry, entry.url, reach)
        head = bytes(file.at(0, 512))
        if compressed := is_compressed(head, file.name) and not formats.sniff(head):
            file = self._decompress(file)
            head = bytes(file.at(0, 512))
        if (
            format := FORMATS.get(self._context.options.format or "") or formats.identify(file, head)
        ) is None:
            return SavedScan(make_rows_table([]), ScanInfo(None, cause=formats.explain_unknown(head)))
        if not format.scans_whole_file:
            file.find_size()
        rows, fields, unpacked = format.scan(file, self._options)
        return SavedScan(
            rows, ScanInfo(format.name, fields, unpacked or compressed * file.find_size(), compressed)
        )

    def _decompress(self, file: File) -> File:
        """The content of a compressed file.

        It is unpacked into a copy that the first epoch can use, unless the set is too large or its scans are
        shared.
        """
        storage, unpacked = self._context.storage, self._context.unpacked
        if self._context.shared_index or not self._has_room:
            return StreamedFile(storage, file)
        if not unpacked.has(file.entry, None):
            unpacked.announce(self._name, sum(entry.size for entry in self._entries))
        return unpacked.open_content(storage, file)

    @functools.cached_property
    def _has_room(self) -> bool:
        sizes = {entry: entry.size for entry in self._entries}
        return self._context.unpacked.find_shortage(self._name, sizes) is None


def _is_scan(table: pa.Table) -> bool:
    """Whether a table from the shared index has the form of a scan."""
    try:
        format, expected = read_metadata(table, ScanInfo).format, make_rows_table([]).schema
        return format in (None, *FORMATS) and table.select(expected.names).schema.equals(expected)
    except (KeyError, TypeError, ValueError):
        return False


def map_files(work: Callable[..., Result], files: Sequence[object]) -> list[Result]:
    """The work for each file, several at a time."""
    if len(files) == 1:
        return [work(files[0])]
    return list(parallel_map(work, files, _THREADS))
