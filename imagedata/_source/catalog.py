"""Everything that a source holds, before labels choose the samples among it."""

import dataclasses
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceNotFoundError, printable
from imagedata._formats import Options, folder
from imagedata._formats.fields import listed
from imagedata._index import Texts, as_arrow, as_numpy, digest, notes, saved, whole, with_notes
from imagedata._source.listings import Part
from imagedata._source.locating import Located
from imagedata._source.scanning import joined, scanned
from imagedata._source.unpacked import Unpacked
from imagedata._storage import UNKNOWN, Entry, Span, Storage, urls
from imagedata._store import Store


class Catalog:
    """A table from `scanned`, and for each of its files the (prefix, inner) that turn names into keys.

    The table does not depend on the folder inside an archive, so train and val share one scan.
    """

    def __init__(self, table: pa.Table, key: str, name: str, places: list[tuple[str, str]]) -> None:
        self.table = table
        self.saved_as = key
        self.name = name
        self.notes: dict[str, Any] = notes(table)
        self.format: str = self.notes["format"]
        self.entries = [Entry(*file["entry"]) for file in self.notes["files"]]
        self.places = [("" if self.notes["keyed"] else prefix, inner) for prefix, inner in places]
        self.names = Texts(table["name"])
        self._files = as_numpy(table["file"])

    def key(self, row: int) -> str:
        prefix, inner = self.places[self._files[row]]
        return prefix + self.names[row][len(inner) :]

    def keys(self, rows: np.ndarray, *, prefixed: bool = True) -> pa.Array:
        names = whole(self.table["name"]).take(as_arrow(rows))
        if not any(map(any, self.places)):
            return names
        files = self._files[rows]
        lengths = np.array([len(inner.encode()) for _, inner in self.places])[files]
        texts = Texts(names)
        names = texts.cut(texts.bounds[:-1] + lengths, texts.bounds[1:]).view(pa.large_string())
        prefixes = pa.array([prefix if prefixed else "" for prefix, _ in self.places], pa.large_string())
        return pc.binary_join_element_wise(prefixes.take(files), names, pa.scalar("", pa.large_string()))

    def inside(self) -> np.ndarray:
        """The rows that lie in the source: all, unless it goes on inside an archive."""
        within = np.ones(len(self.table), bool)
        for (_, inner), names, rows in zip(self.places, *self._by_file(), strict=True):
            if inner:
                within[rows] = as_numpy(pc.starts_with(names, inner))
        return np.flatnonzero(within)

    def spell_inner_as_stored(self) -> None:
        """Check that each inner folder exists. A Mac stores accents in another form than people type."""
        for i, ((prefix, inner), names, _) in enumerate(zip(self.places, *self._by_file(), strict=True)):
            forms = [inner, *(unicodedata.normalize(form, inner) for form in ("NFC", "NFD"))]
            stored = next((form for form in forms if pc.any(pc.starts_with(names, form)).as_py()), None)
            if inner and stored is None:
                tops = pc.unique(pc.replace_substring_regex(names, "/.*", "/")).to_pylist()
                raise SourceNotFoundError(
                    f"{urls.shown(self.entries[i].url)} holds no folder '{printable(inner[:-1])}'. "
                    f"At its top are {listed(sorted(tops), 8) or 'no members'}."
                )
            self.places[i] = (prefix, stored or "")

    def _by_file(self) -> tuple[list[pa.ChunkedArray], list[slice]]:
        ends = np.cumsum([0, *(file["rows"] for file in self.notes["files"])]).tolist()
        slices = list(map(slice, ends, ends[1:]))
        return [self.table["name"][rows] for rows in slices], slices


def catalog_of(
    storage: Storage, located: Located, format: str | None, options: Options, unpacked: Unpacked
) -> Catalog:
    """The saved catalog, which is built if any file or option is new."""
    first = located.parts[0]
    if first.listing is None:
        # Whoever may no longer read the file must not get past this on the strength of a saved index.
        storage.read(
            [Span(first.entry.url, first.entry.size, first.entry.stamp, 0, min(first.entry.size, 1))]
        )
        versions: list[Any] = [[(part.entry, part.path) for part in located.parts]]
    else:
        versions = [[part.entry.url for part in located.parts]]
        versions += [column for part in located.parts for column in part.listing or ()]
    key = digest("catalog", format, dataclasses.asdict(options), *versions)
    table = saved(key, lambda: scanned(storage, located, format, options, unpacked), unpacked.store)
    catalog = Catalog(table, key, located.name, [(part.prefix, part.inner) for part in located.parts])
    if any(part.inner for part in located.parts):
        catalog.spell_inner_as_stored()
    return catalog


def unwalked(root: Entry, names: pa.Array, options: Options, store: Store) -> Catalog:
    """The catalog of a folder that is taken to hold the listed files, and is never walked."""
    unknown = pa.repeat(UNKNOWN, len(names))
    listing = pa.table(
        {"name": names, "is_dir": np.zeros(len(names), bool), "size": unknown, "stamp": unknown}
    )
    located = Located(urls.shown(root.url), [Part(root)], [])
    key = digest("unwalked", root.url, names)
    table = saved(
        key, lambda: joined(located, [with_notes(folder.scan(listing), format="folder")], options), store
    )
    return Catalog(table, key, located.name, [("", "")])
