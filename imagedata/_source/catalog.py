"""Everything that a source holds, before labels choose the samples among it."""

import functools
import itertools
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceNotFoundError, printable
from imagedata._formats import Field
from imagedata._formats.field_names import quote
from imagedata._index import Texts, as_array, as_arrow, as_numpy, as_scalar, read_metadata, take
from imagedata._source.context import ReadContext
from imagedata._source.records import FieldRoles, RecordFile, Records
from imagedata._source.scanning import Scanner
from imagedata._storage import Entry, urls


class CatalogFile(NamedTuple):
    """One container of a source, or one folder of loose files."""

    entry: Entry
    rows: int
    path: str = ""  # inside the source; empty if it is the whole source
    schema: int = 0  # its index in `CatalogInfo.schemas`
    unpacked_bytes: int = 0
    compressed: bool = False


class CatalogInfo(NamedTuple):
    """The description that is saved with a catalog's rows."""

    format: str
    files: list[CatalogFile]
    schemas: list[Sequence[Field]]  # the distinct ones among the files
    roles: FieldRoles | None  # None unless the rows are records
    warnings: list[str]
    is_scan: bool = (
        False  # True if the rows are just those of its one file's scan, and so are not saved again
    )

    @classmethod
    def from_json(cls, saved: list[Any]) -> "CatalogInfo":
        format, files, schemas, roles, *rest = saved
        files = [CatalogFile(Entry(*entry), *facts) for entry, *facts in files]
        schemas = [[Field(*field) for field in schema] for schema in schemas]
        return cls(format, files, schemas, roles and FieldRoles(*roles), *rest)


class Catalog:
    """The rows of all files of a source.

    `affixes` holds a pair (prefix, inner) for each file. A row's key is its name without `inner`, the folder that
    was opened inside the archive, and with `prefix`, which tells the source's files apart.

    The rows do not depend on the folder inside an archive, so train and val share them.
    """

    def __init__(
        self, table: pa.Table, key: str, name: str, affixes: list[tuple[str, str]], context: ReadContext
    ) -> None:
        contents = CatalogInfo.from_json(read_metadata(table))
        self.saved_as, self.name, self.context = key, name, context
        self.format, self.files, self.warnings = contents.format, contents.files, contents.warnings
        self.entries = [file.entry for file in self.files]
        self.scanner = Scanner(context, name, self.entries)
        self.table = self.scanner.scan(self.entries[0]).rows if contents.is_scan else table
        self.roles, self._schemas = contents.roles, contents.schemas
        self.affixes = [("" if self.roles else prefix, inner) for prefix, inner in affixes]
        self.names = Texts(self.table["name"])
        self.file_of = as_numpy(self.table["file"])
        self.starts: list[int] = [0, *itertools.accumulate(file.rows for file in self.files)]  # of each file
        self.row_type = np.int32 if self.starts[-1] < 1 << 31 else np.int64  # for long arrays of rows

    @functools.cached_property
    def records(self) -> Records:
        """The fields of the rows, where `roles` says that they are records."""
        shards = [
            RecordFile(file.entry, file.rows, file.path, self._schemas[file.schema]) for file in self.files
        ]
        return Records(self.name, self.format, shards, self.scanner)

    @property
    def is_stream(self) -> bool:
        """Whether its files are written to be read from start to end, as WebDataset's are."""
        return self.format == "tar"

    @property
    def is_packed_archive(self) -> bool:
        """Whether its records are members of a zip or tar that ``pack`` wrote."""
        return self.roles is not None and self.format in ("zip", "tar")

    def key(self, row: int) -> str:
        prefix, inner = self.affixes[self.file_of[row]]
        return prefix + self.names[row][len(inner) :]

    def keys(self, rows: np.ndarray, *, prefixed: bool = True) -> pa.Array:
        names = take(self.table["name"], rows)
        if not any(map(any, self.affixes)):
            return names
        files = self.file_of[rows]
        lengths = np.array([len(inner.encode()) for _, inner in self.affixes])[files]
        texts = Texts(names)
        names = texts.cut(texts.bounds[:-1] + lengths, texts.bounds[1:]).view(pa.large_string())
        prefixes = as_arrow([prefix if prefixed else "" for prefix, _ in self.affixes])
        return pc.binary_join_element_wise(take(prefixes, files), names, as_scalar(""))

    def names_in(self, file: int) -> pa.Array:
        return as_array(self.table["name"])[self.starts[file] : self.starts[file + 1]]

    def rows_in_source(self) -> np.ndarray:
        """The rows that belong to the source: all of them, unless it names a folder inside an archive."""
        if not any(inner for _, inner in self.affixes):
            return np.arange(len(self.table), dtype=self.row_type)
        within = np.ones(len(self.table), bool)
        for file, (_, inner) in enumerate(self.affixes):
            if inner:
                rows = slice(self.starts[file], self.starts[file + 1])
                within[rows] = as_numpy(pc.starts_with(self.names_in(file), inner))
        return np.flatnonzero(within)

    def spell_inner_as_stored(self) -> None:
        """Check that each inner folder exists. A Mac stores accents in another form than people type."""
        for file, (prefix, inner) in enumerate(self.affixes):
            if not inner:
                continue
            names = self.names_in(file)
            forms = [inner, *(unicodedata.normalize(form, inner) for form in ("NFC", "NFD"))]
            stored = next((form for form in forms if pc.any(pc.starts_with(names, form)).as_py()), None)
            if stored is None:
                tops = pc.unique(pc.replace_substring_regex(names, "/.*", "/")).to_pylist()
                raise SourceNotFoundError(
                    f"{urls.for_display(self.entries[file].url)} holds no folder '{printable(inner[:-1])}'. "
                    f"At its top are {quote(sorted(tops), 8) or 'no members'}."
                )
            self.affixes[file] = (prefix, stored)
