"""Reads a catalog's rows: one positional read for each, and then the format's check."""

import contextlib
import copy
import functools
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from imagedata._errors import (
    Error,
    SampleError,
    SampleNotFoundError,
    SourceError,
    SourceNotFoundError,
    printable,
)
from imagedata._formats import File, ImageOptions, Payload, folder, raw
from imagedata._index import CatalogRow, RowLookup, as_numpy, digest
from imagedata._source.catalog import Catalog
from imagedata._source.streams import Stream, Streams
from imagedata._storage import TO_END, Bytes, Span, tolerate_chmod, urls
from imagedata._storage.spans import UNKNOWN, UNSTAMPED

# Errors are returned, so that the samples that were read with a bad one survive.
Fetched = Bytes | SampleError

_MEMBERS_AT_ONCE = 256
_NPY_START = raw.NPY[0]  # comparing one byte rules most payloads out, and costs less than a slice
_USUAL_BYTES = 1 << 17  # assumed for an image whose size the listing did not give


class Locations(NamedTuple):
    """Where some samples are stored, for whoever wants to read them in long stretches."""

    address: np.ndarray  # rises in the order of storing, across all files
    group: np.ndarray  # differs between files, and between the row groups of one
    is_sequential: np.ndarray  # whether the group can only be read from its start
    size: np.ndarray  # in bytes


class CatalogReader:
    """Reads the rows of one catalog. It is thread-safe and fork-safe."""

    def __init__(self, catalog: Catalog, field: str | None = None, *, is_mask: bool = False) -> None:
        """If the rows are records, `field` names the one to read. By default that is the image."""
        catalog = catalog.for_field(field) if field else catalog
        self.catalog = catalog
        self.rows = RowLookup(catalog.table)
        context = catalog.context
        self._storage, self._cached, self._unpacked = (
            context.storage,
            context.cached_storage,
            context.unpacked,
        )
        self._holds_only_masks = is_mask and not field
        options, self._format = context.options, catalog.format
        self._grouped = bool(
            self._format.unpack
            and catalog.roles
            and not catalog.records.lies_apart(field or catalog.roles.image)
        )
        if field:
            field = catalog.records.fields[field].stored_as or field
        else:
            field = catalog.roles.image_stored_as if catalog.roles else ""
        layout = options.raw_shape, None if is_mask else options.raw_dtype, options.channels_first
        self._options = ImageOptions(options.limits, field, *layout, is_mask)
        self._most = options.limits.member_bytes
        self._entries = catalog.entries
        self._checked = (
            list(map(tolerate_chmod, self._entries)) if catalog.format.has_checksums else self._entries
        )
        self._direct = not self._grouped and not any(file.compressed for file in catalog.files)
        # What an unpacked row group holds depends on these options, so they are part of its name in the store.
        self._variant = digest("mask" if is_mask else "cells", field, layout[:2])[:8]
        self.remote = any(self._storage.is_remote(entry.url) for entry in self._entries)
        self._of_thread = threading.local()

    @property
    def must_stream(self) -> bool:
        """Whether the source has no random access, and no room for copies either."""
        return self._shortage is not None

    def require_random_access(self) -> None:
        if self._shortage:
            raise copy.copy(self._shortage)

    def fetch(self, numbers: Sequence[int], streams: Streams | None = None) -> Sequence[Fetched]:
        """The stored bytes of these rows, in one call to the storage where that can be done.

        A caller that reads in stored order passes its `streams`. No copy is then made, unless a cache was asked for.
        """
        if (spans := self._make_spans(numbers)) is not None:
            # If a folder's file is missing, they are read one by one, to learn which it is.
            with contextlib.suppress(SourceNotFoundError):
                return self._cached.read(spans, most=self._most + 1)
        return [self._fetch_one(number, self.rows[number], streams) for number in numbers]

    def peek(self, numbers: Sequence[int], length: int) -> list[Bytes] | None:
        """The unchecked start of each row's image, from about `length` bytes. None if rows can only be read whole."""
        if not (self._format.peek and (spans := self._make_spans(numbers))):
            return None
        cut = [span._replace(length=length) if span.length > length else span for span in spans]
        try:
            found = self._storage.read(cut, most=length)
        except SourceNotFoundError:
            return None
        return [
            self._format.peek(data, self.rows[number]) for number, data in zip(numbers, found, strict=True)
        ]

    def find_version(self, number: int) -> tuple[Any, Any]:
        """JSON that names a row's file, and JSON that names this version of its content there. The second is None if
        the storage gives no version.
        """
        row, options = self.rows[number], self._options
        entry, layout = (
            self._entries[row.file],
            (options.field, options.raw_shape, options.raw_dtype, options.is_mask),
        )
        if not self._format.is_loose:
            return (entry, layout), row[1:] if entry.stamp != UNSTAMPED else None
        span = self._make_span(number, row)
        if span.url.startswith("/"):
            with contextlib.suppress(Error):  # reading it will say so
                return (entry.url, layout), self._storage.stat(span.url)
        return (entry.url, layout), None if span.stamp in (UNKNOWN, UNSTAMPED) else span

    def locate(self, numbers: np.ndarray) -> Locations:
        def column(name: str) -> np.ndarray:
            return as_numpy(self.catalog.table[name])[numbers]

        rows, files, count = numbers.astype(np.int64), column("file").astype(np.int64), len(numbers)
        if self._grouped:
            return Locations(rows, files << 24 | column("codec"), np.ones(count, bool), np.zeros(count))
        if self._format.is_loose:
            return Locations(rows, files, np.zeros(count, bool), np.full(count, _USUAL_BYTES))
        starts, compressed = self._file_starts
        return Locations(starts[files] + column("offset"), files, compressed[files], column("length"))

    def extract_all(self, numbers: Sequence[int], fetched: Sequence[Fetched]) -> list[Payload | SampleError]:
        """The images in what `fetch` gave for these rows: encoded, or as HW or HWC pixels."""
        contents: list[Any] = [None] * len(numbers)
        if extract_many := self._format.extract_many:
            contents = extract_many(tuple(fetched), *self.rows.take(numbers, "size", "check", "codec"))
        return [
            content if content and content[0] != _NPY_START else self._try_to_extract(number, data, content)
            for content, number, data in zip(contents, numbers, fetched, strict=True)
        ]

    def extract(self, number: int, data: Fetched) -> Payload:
        """As `extract_all` for one row, but it raises."""
        return self._load_array(self._extract_content(number, data))

    def read_members(self, numbers: Sequence[int]) -> Iterator[bytes]:
        """The contents of files that are not images. A bad one raises SourceError, since it cannot be skipped."""
        for start in range(0, len(numbers), _MEMBERS_AT_ONCE):
            chunk = numbers[start : start + _MEMBERS_AT_ONCE]
            for number, data in zip(chunk, self.fetch(chunk), strict=True):
                try:
                    yield bytes(self._extract_content(number, data))
                except SampleError as error:
                    raise SourceError(f"{self.where(number)}: {error}") from None

    def where(self, number: int) -> str:
        """The file and the member, for a message."""
        url = self._entries[self.rows[number].file].url
        row = f", row {number}" if self._format.is_in_memory else ""
        return f"{urls.for_display(url)}{row}: {printable(self.catalog.names[number])}"

    def _try_to_extract(self, number: int, data: Fetched, content: Bytes | None) -> Payload | SampleError:
        try:
            return self._load_array(content) if content else self.extract(number, data)
        except SampleError as error:
            return error

    def _load_array(self, content: Payload) -> Payload:
        """An array or a .npy file as an image's pixels. An encoded image stays as it is."""
        if not isinstance(content, np.ndarray):
            if not content or content[0] != _NPY_START or content[:6] != raw.NPY:
                return content
            content = raw.load(content, self._options.limits)
        return raw.as_image(content, self._options)

    def _extract_content(self, number: int, data: Fetched) -> Payload:
        if isinstance(data, SampleError):
            raise data
        return self._format.extract(data, self.rows[number], self._options)

    def _make_spans(self, numbers: Sequence[int]) -> list[Span] | None:
        """The spans of these rows, or None unless all can be read straight from the storage."""
        if not self._direct:
            return None
        files, offsets, lengths = self.rows.take(numbers, "file", "offset", "length")
        if max(lengths, default=0) > self._most:
            return None
        if self._format.is_loose:
            return [self._make_span(number, self.rows[number]) for number in numbers]
        # As `Entry.span` would. Making a NamedTuple by its class takes three times as long.
        entries, new = map(self._checked.__getitem__, files), tuple.__new__
        return [
            new(Span, (url, size, stamp, offset, length, tag))
            for (url, _, size, stamp, tag), offset, length in zip(entries, offsets, lengths, strict=True)
        ]

    def _make_span(self, number: int, row: CatalogRow) -> Span:
        entry = self._checked[row.file]
        if self._format.is_loose:
            return Span(
                folder.make_url(entry.url, self.catalog.names[number]), row.size, row.check, 0, TO_END
            )
        return entry.span(row.offset, row.length)

    def _fetch_one(self, number: int, row: CatalogRow, streams: Streams | None) -> Fetched:
        if row.length > self._most:
            return SampleError(
                self._options.limits.explain_excess("member_bytes", f"it has {row.length:,} bytes")
            )
        if self._grouped or self.catalog.files[row.file].compressed:
            return self._fetch_sequential(row, streams)
        try:
            return self._cached.read([self._make_span(number, row)], most=self._most + 1)[0]
        except SourceNotFoundError:
            if not self._format.is_loose:
                raise
            self._storage.stat(self._entries[row.file].url)  # a folder that is gone is no sample's fault
            return SampleNotFoundError(
                "the file does not exist. Check the path, and the root that it is under."
            )

    def _file(self, row: CatalogRow) -> File:
        entry = self._entries[row.file]
        return File(self._storage, entry, entry.url)

    def _fetch_sequential(self, row: CatalogRow, streams: Streams | None) -> Bytes:
        """A row without random access: from a copy on the node, or else from a stream."""
        if not (self._grouped or streams) and (
            ready := self._unpacked.read_if_ready(self._entries[row.file], row.offset, row.length)
        ):
            return ready
        file, group = self._file(row), f"{self._variant}.{row.codec}" if self._grouped else None
        wants_no_copy = streams is not None and self._unpacked.store.is_default
        if (self.must_stream or wants_no_copy) and not self._unpacked.has(file.entry, group):
            streams = streams or vars(self._of_thread).setdefault("streams", Streams())
            if (data := self._read_from_stream(file, row, streams)) is not None:
                return data
            self.require_random_access()
        if group:
            return self._unpacked.read_cell(
                file, group, row.offset, lambda: self._unpack_group(row), self._announce
            )
        return self._unpacked.read(file, row.offset, row.length, self._announce)

    def _read_from_stream(self, file: File, row: CatalogRow, streams: Streams) -> bytes | None:
        """Read a row by decompressing up to it. None if the reads have turned out not to be in order."""

        def start() -> Stream:
            return (
                Stream.of_cells(lambda: self._unpack_group(row)) if self._grouped else Stream.of_bytes(file)
            )

        group = (row.file, row.codec if self._grouped else 0)
        if (stream := streams.get(self, group, row.offset, start)) is None:
            return None
        if not self._grouped:
            if len(data := stream.read(row.offset, row.length)) == row.length:
                return data
        elif cells := stream.find(row.offset, row.offset + 1):
            return cells[0][1]
        raise file.error("it unpacks to less than its index says. Write the file again.")

    def _unpack_group(self, row: CatalogRow) -> Iterable[bytes]:
        assert self._format.unpack
        return self._format.unpack(self._file(row), row, self._options)

    def _announce(self) -> None:
        self._unpacked.announce(self.catalog.name, sum(file.unpacked_bytes for file in self.catalog.files))

    @functools.cached_property
    def _shortage(self) -> Error | None:
        if self._direct:
            return None
        sizes = {file.entry: file.unpacked_bytes for file in self.catalog.files}
        return self._unpacked.find_shortage(self.catalog.name, sizes, of_masks=self._holds_only_masks)

    @functools.cached_property
    def _file_starts(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each file would start if all lay end to end, and whether it is compressed."""
        files = self.catalog.files
        sizes = [max(file.entry.size, file.unpacked_bytes) for file in files]
        return np.cumsum([0, *sizes]), np.array([file.compressed for file in files])


def fetch_together(
    wanted: Sequence[tuple[CatalogReader, list[int]]], streams: Streams | None
) -> list[Sequence[Fetched]]:
    """Fetch rows of several readers, such as images and their masks, in one call to the storage if possible."""
    (first, rows), *others = wanted
    if others and not all(
        isinstance(reader, CatalogReader) for reader, _ in wanted
    ):  # they read through a cache
        return [
            reader.fetch(own, streams if reader is first or reader.must_stream else None)
            for reader, own in wanted
        ]
    if not others or (
        not first._grouped and all((each.catalog, own) == (first.catalog, rows) for each, own in others)
    ):
        return [first.fetch(rows, streams)] * len(wanted)  # all are fields of the same records
    spans: list[Any] = [
        reader._make_spans(own) if reader._cached is first._cached else None for reader, own in wanted
    ]
    if None not in spans:
        with contextlib.suppress(SourceNotFoundError):
            found = iter(first._cached.read(list(itertools.chain(*spans)), most=first._most + 1))
            return [list(itertools.islice(found, len(each))) for each in spans]
    # Another source may be stored in another order, so it is streamed only if it must be.
    return [
        reader.fetch(own, streams if reader.catalog is first.catalog or reader.must_stream else None)
        for reader, own in wanted
    ]
