"""A row's way to its payload: one positional read, then the format's check."""

from collections.abc import Iterable, Sequence

from imagedata import _formats as formats
from imagedata._errors import SampleError, SampleNotFoundError, SourceNotFoundError, printable
from imagedata._formats import File, Grouped, Options, Payload, folder, raw
from imagedata._index import Row, Rows, digest
from imagedata._source.catalog import Catalog
from imagedata._source.unpacked import Unpacked
from imagedata._storage import Bytes, Router, Span, Storage, urls

Fetched = Bytes | SampleError  # a bad sample must not spoil those that were read with it


class Reader:
    """Thread-safe and fork-safe. `cached` is `storage` behind the user's cache, if there is one."""

    def __init__(
        self, catalog: Catalog, storage: Router, cached: Storage, unpacked: Unpacked, options: Options
    ) -> None:
        self.catalog = catalog
        self.rows = Rows(catalog.table)
        self._storage = storage
        self._cached = cached
        self._unpacked = unpacked
        self._options = options
        self._most = options.limits.member_bytes
        self._entries = catalog.entries
        self._notes = catalog.notes["files"]
        self._format = None if catalog.format == "folder" else formats.named(catalog.format)
        self._grouped = self._format if isinstance(self._format, Grouped) else None
        self._direct = not self._grouped and not any(file.get("compressed") for file in self._notes)
        # Unpacked groups hold what these choices made of a row.
        self._variant = digest(options.image_field, options.raw_shape, options.raw_dtype)[:8]
        self.remote = any(storage.is_remote(entry.url) for entry in self._entries)

    def fetch(self, numbers: Sequence[int]) -> Sequence[Fetched]:
        """The stored bytes of these rows, in one call to the storage where that can be done."""
        rows = [self.rows[number] for number in numbers]
        if self._direct and all(row.length <= self._most for row in rows):
            try:
                spans = [self._span(number, row) for number, row in zip(numbers, rows, strict=True)]
                return self._cached.read(spans, most=self._most + 1)
            except SourceNotFoundError:
                pass  # one by one, to learn which file of a folder it is
        return [self._fetch_one(number, row) for number, row in zip(numbers, rows, strict=True)]

    def extract(self, number: int, data: Fetched) -> Payload:
        """The payload in what `fetch` gave for a row."""
        if isinstance(data, SampleError):
            raise data
        if self._format:
            row = self.rows[number]
            payload = self._format.extract(data, row, self._notes[row.file], self._options)
        elif len(payload := data) > self._most:
            raise self._too_large(f"it has more than {self._most:,} bytes")
        if isinstance(payload, bytes | memoryview) and payload[:6] == raw.NPY:
            return raw.loaded(payload, self._options.limits)
        return payload

    def where(self, number: int) -> str:
        """The file and the member, for a message."""
        url = self._entries[self.rows[number].file].url
        return f"{urls.shown(url)}: {printable(self.catalog.names[number])}"

    def _span(self, number: int, row: Row) -> Span:
        entry = self._entries[row.file]
        if self._format is None:
            return folder.span(entry.url, self.catalog.names[number], row)
        return entry.span(row.offset, row.length)

    def _fetch_one(self, number: int, row: Row) -> Fetched:
        if row.length > self._most:
            return self._too_large(f"it has {row.length:,} bytes")
        if self._grouped:
            group = f"{self._variant}.{row.codec}"
            return self._unpacked.cell(self._file(row), group, row.offset, lambda: self._cells(row))
        if self._notes[row.file].get("compressed"):
            return self._unpacked.read(
                self._file(row), row.offset, row.length, lambda: self._check_room("compressed")
            )
        try:
            return self._cached.read([self._span(number, row)], most=self._most + 1)[0]
        except SourceNotFoundError:
            if self._format:
                raise
            self._storage.stat(self._entries[row.file].url)  # a folder that is gone is no sample's fault
            return SampleNotFoundError(
                "the file does not exist. Check the path, and the root that it is under."
            )

    def _file(self, row: Row) -> File:
        entry = self._entries[row.file]
        return File(self._storage, entry, entry.url)

    def _cells(self, row: Row) -> Iterable[bytes]:
        assert self._grouped
        self._check_room("unpacked")
        return self._grouped.unpack(self._file(row), row.codec, self._notes[row.file], self._options)

    def _check_room(self, size: str) -> None:
        sizes = {entry: file.get(size) or 0 for entry, file in zip(self._entries, self._notes, strict=True)}
        self._unpacked.check_room(self.catalog.name, sizes)

    def _too_large(self, found: str) -> SampleError:
        return SampleError(self._options.limits.refusal("member_bytes", found))
