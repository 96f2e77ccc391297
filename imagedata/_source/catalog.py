"""Everything that a source holds, before labels choose the samples among it."""

import copy
import functools
import itertools
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceNotFoundError, printable
from imagedata._formats import FORMATS, Field, places
from imagedata._formats.field_names import quote
from imagedata._index import (
    CatalogRow,
    Texts,
    as_array,
    as_arrow,
    as_numpy,
    as_scalar,
    load_table,
    read_metadata,
    take,
)
from imagedata._source.context import ReadContext
from imagedata._source.records import CatalogFile, FieldRoles, Records
from imagedata._source.scanning import Scanner
from imagedata._storage import portable_version, urls


class CatalogInfo(NamedTuple):
    """The description that is saved with a catalog's rows."""

    format: str
    files: list[CatalogFile]
    schemas: list[Sequence[Field]]  # the distinct ones among the files
    roles: FieldRoles | None  # None unless the rows are records
    warnings: list[str]
    is_scan: bool = False  # whether the rows are those of its one file's scan, and so are not saved again


class CatalogRef(NamedTuple):
    """Which saved rows a catalog has, and how their names become keys. Train and val in one archive share the rows."""

    key: str
    name: str  # of the source, for messages
    prefixes: list[str]  # for each file, what its keys start with, to tell the source's files apart
    inner_folders: list[str]  # for each file, the folder that was opened inside it, which its keys leave out


class Catalog:
    """The rows of all files of a source."""

    def __init__(self, table: pa.Table, ref: CatalogRef, context: ReadContext) -> None:
        info: CatalogInfo = read_metadata(table, CatalogInfo)
        self.name, self.context = ref.name, context
        self.format, self.files, self.warnings = FORMATS[info.format], info.files, info.warnings
        self.entries = [file.entry for file in self.files]
        self.scanner = Scanner(context, ref.name, self.entries)
        self.table = self.scanner.scan(self.entries[0]).rows if info.is_scan else table
        self.roles, self._schemas = info.roles, info.schemas
        self.names = Texts(self.table["name"])
        self.file_of = as_numpy(self.table["file"])
        self.starts: list[int] = [0, *itertools.accumulate(file.rows for file in self.files)]  # of each file
        self.row_type = np.int32 if self.starts[-1] < 1 << 31 else np.int64  # for long arrays of rows
        self.prefixes = [""] * len(self.files) if self.roles else ref.prefixes
        self.inner_folders = list(itertools.starmap(self._spell_as_stored, enumerate(ref.inner_folders)))
        self.ref = CatalogRef(ref.key, ref.name, self.prefixes, self.inner_folders)

    @classmethod
    def load(cls, ref: CatalogRef, context: ReadContext) -> "Catalog | None":
        """The catalog from the node's store, or None if it is not there."""
        table = load_table(ref.key, context.store)
        return None if table is None else cls(table, ref, context)

    @functools.cached_property
    def records(self) -> Records:
        """The fields of the rows, where `roles` says that they are records."""
        return Records(self.name, self.format, self.files, self._schemas, self.scanner)

    @property
    def is_stream(self) -> bool:
        """Whether its files are archives that are written to be read from start to end, as WebDataset's are."""
        return self.format.is_archive and self.format.scans_whole_file

    @property
    def is_packed_archive(self) -> bool:
        """Whether its records are members of an archive that ``pack`` wrote."""
        return self.roles is not None and self.format.is_archive

    @property
    def keys_are_names(self) -> bool:
        return not any(self.prefixes) and not any(self.inner_folders)

    def for_field(self, name: str) -> "Catalog":
        """The catalog with rows that say where this field of the records lies, if that is not where the image does."""
        assert self.roles
        if name == self.roles.image or not (
            self.records.lies_apart(name) or self.records.lies_apart(self.roles.image)
        ):
            return self
        field = self.records.fields[name] if self.records.lies_apart(name) else None
        other, scans = (
            copy.copy(self),
            [self.scanner.scan(file.entry).rows for file in self.files if file.rows],
        )
        other.table = self.table.select(["name", "file"])
        for part in CatalogRow._fields[1:]:
            chunks = [as_array(places.find_places(scan, field, part)) for scan in scans]
            other.table = other.table.append_column(part, as_array(pa.chunked_array(chunks)))
        return other

    def content_version(self) -> list[Any]:
        """Values for a digest that is equal on two hosts only if the rows hold the same bytes.

        Rows with checksums show that by themselves, so each host may have its own copy of such a file.
        """
        files = () if self.format.is_loose or self.format.has_checksums else self.entries
        versions = [portable_version(entry) or entry.size for entry in files]
        return [versions, *(self.table[name] for name in ("name", *CatalogRow._fields))]

    def key(self, row: int) -> str:
        file = self.file_of[row]
        return self.prefixes[file] + self.names[row][len(self.inner_folders[file]) :]

    def keys(self, rows: np.ndarray, *, prefixed: bool = True) -> pa.Array:
        names = take(self.table["name"], rows)
        if self.keys_are_names:
            return names
        files = self.file_of[rows]
        lengths = np.array([len(inner.encode()) for inner in self.inner_folders])[files]
        texts = Texts(names)
        names = texts.cut(texts.bounds[:-1] + lengths, texts.bounds[1:]).view(pa.large_string())
        prefixes = as_arrow([prefix if prefixed else "" for prefix in self.prefixes])
        return pc.binary_join_element_wise(take(prefixes, files), names, as_scalar(""))

    def names_in(self, file: int) -> pa.Array:
        return as_array(self.table["name"])[self.starts[file] : self.starts[file + 1]]

    def rows_in_source(self) -> np.ndarray:
        """The rows that belong to the source: all of them, unless it names a folder inside an archive."""
        if not any(self.inner_folders):
            return np.arange(len(self.table), dtype=self.row_type)
        within = np.ones(len(self.table), bool)
        for file, inner in enumerate(self.inner_folders):
            if inner:
                rows = slice(self.starts[file], self.starts[file + 1])
                within[rows] = as_numpy(pc.starts_with(self.names_in(file), inner))
        return np.flatnonzero(within)

    def _spell_as_stored(self, file: int, inner: str) -> str:
        """Check that an inner folder exists. A Mac stores accents in another form than people type."""
        if not inner:
            return inner
        names = self.names_in(file)
        for form in (inner, unicodedata.normalize("NFC", inner), unicodedata.normalize("NFD", inner)):
            if pc.any(pc.starts_with(names, form)).as_py():
                return form
        tops = pc.unique(pc.replace_substring_regex(names, "/.*", "/")).to_pylist()
        raise SourceNotFoundError(
            f"{urls.for_display(self.entries[file].url)} holds no folder '{printable(inner[:-1])}'. "
            f"At its top are {quote(sorted(tops), 8) or 'no members'}."
        )
