"""A row's way to its payload: one positional read, then the format's check."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from imagedata import _formats as formats
from imagedata._errors import SampleError, SampleNotFoundError, SourceNotFoundError, printable
from imagedata._formats import File, Grouped, ImageOptions, Payload, folder, raw
from imagedata._index import Row, Rows, digest
from imagedata._source.catalog import Catalog
from imagedata._storage import Bytes, Span, urls

Fetched = Bytes | SampleError  # a bad sample must not spoil those that were read with it

_MEMBERS_AT_ONCE = 256


class Reader:
    """Thread-safe and fork-safe."""

    def __init__(self, catalog: Catalog, field: str | None = None, *, is_mask: bool = False) -> None:
        """Of records it reads `field`, which by default is the image."""
        self.catalog = catalog
        self.rows = Rows(catalog.table)
        self._storage, self._cached, self._unpacked, options, _ = catalog.access
        if field:
            field = catalog.records.fields[field].stored_as or field
        else:
            field = catalog.roles.image_stored_as if catalog.roles else ""
        layout = options.raw_shape, None if is_mask else options.raw_dtype, options.channels_first
        self._options = ImageOptions(options.limits, field, *layout, is_mask)
        self._most = options.limits.member_bytes
        self._entries = catalog.entries
        self._format = None if catalog.format == "folder" else formats.named(catalog.format)
        self._grouped = self._format if isinstance(self._format, Grouped) else None
        self._direct = not self._grouped and not any(file.compressed for file in catalog.files)
        # Unpacked groups hold what these choices made of a row.
        self._variant = digest("mask" if is_mask else "cells", field, layout[:2])[:8]
        self.remote = any(self._storage.is_remote(entry.url) for entry in self._entries)

    def fetch(self, numbers: Sequence[int]) -> Sequence[Fetched]:
        """The stored bytes of these rows, in one call to the storage where that can be done."""
        if (spans := self._spans(numbers)) is not None:
            with contextlib.suppress(
                SourceNotFoundError
            ):  # then one by one, to learn which file of a folder it is
                return self._cached.read(spans, most=self._most + 1)
        return [self._fetch_one(number, self.rows[number]) for number in numbers]

    def fetch_with(
        self, numbers: Sequence[int], other: "Reader", others: Sequence[int]
    ) -> tuple[Sequence[Fetched], Sequence[Fetched]]:
        """These rows, and those of another reader of the same ``open`` in the same call."""
        if (
            other.catalog is self.catalog and others == numbers and not self._grouped
        ):  # two fields of each record
            return (found := self.fetch(numbers)), found
        if (mine := self._spans(numbers)) is not None and (theirs := other._spans(others)) is not None:
            with contextlib.suppress(SourceNotFoundError):
                found = self._cached.read(mine + theirs, most=self._most + 1)
                return found[: len(mine)], found[len(mine) :]
        return self.fetch(numbers), other.fetch(others)

    def extract(self, number: int, data: Fetched) -> Payload:
        """The image in what `fetch` gave for a row: encoded, or as HW or HWC pixels."""
        payload = self._content(number, data)
        if not isinstance(payload, np.ndarray):
            if payload[:6] != raw.NPY:
                return payload
            payload = raw.load(payload, self._options.limits)
        return raw.as_image(payload, self._options)

    def read_members(self, numbers: Sequence[int]) -> Iterator[bytes]:
        """The contents of files that are not images. An error names its file."""
        for start in range(0, len(numbers), _MEMBERS_AT_ONCE):
            chunk = numbers[start : start + _MEMBERS_AT_ONCE]
            for number, data in zip(chunk, self.fetch(chunk), strict=True):
                try:
                    yield bytes(self._content(number, data))
                except SampleError as error:
                    raise SampleError(f"{self.where(number)}: {error}") from None

    def where(self, number: int) -> str:
        """The file and the member, for a message."""
        url = self._entries[self.rows[number].file].url
        return f"{urls.shown(url)}: {printable(self.catalog.names[number])}"

    def _content(self, number: int, data: Fetched) -> Payload:
        if isinstance(data, SampleError):
            raise data
        if self._format:
            return self._format.extract(data, self.rows[number], self._options)
        if len(data) > self._most:
            raise self._too_large(f"it has more than {self._most:,} bytes")
        return data

    def _spans(self, numbers: Sequence[int]) -> list[Span] | None:
        """None unless all these rows can be read straight from the storage."""
        rows = [self.rows[number] for number in numbers]
        if not self._direct or any(row.length > self._most for row in rows):
            return None
        return [self._span(number, row) for number, row in zip(numbers, rows, strict=True)]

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
        if self.catalog.files[row.file].compressed:
            return self._unpacked.read(self._file(row), row.offset, row.length, self._check_room)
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
        self._check_room()
        return self._grouped.unpack(self._file(row), row.codec, self._options)

    def _check_room(self) -> None:
        sizes = {file.entry: file.unpacked_bytes for file in self.catalog.files}
        self._unpacked.check_room(self.catalog.name, sizes)

    def _too_large(self, found: str) -> SampleError:
        return SampleError(self._options.limits.refusal("member_bytes", found))
