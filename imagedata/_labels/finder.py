"""Find listed paths among a catalog's keys. A path is only ever compared, so it cannot lead outside."""

import functools
import itertools
import posixpath
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import printable
from imagedata._index import paths
from imagedata._source import Catalog
from imagedata._storage import urls

MISSING, AMBIGUOUS = -1, -2

_PROBE = 1000  # how many paths decide which folder a list leaves out


class Finder:
    def __init__(self, catalog: Catalog, under: str) -> None:
        self._catalog = catalog
        self._under = under
        self._rows = catalog.inside()[::-1].copy()  # of members with one name, the last counts, as in unzip
        self._keys = catalog.keys(self._rows)

    def known(self, cells: Collection[str]) -> set[str]:
        """Those of some cells that name an image."""
        names = pa.array(list(cells), pa.large_string())
        found = [self._find(names, prefix) != MISSING for prefix in self._prefixes]
        return set(names.filter(np.any(found, axis=0)).to_pylist()) if len(names) else set()

    def rows(self, names: pa.Array) -> np.ndarray:
        """The catalog's row for each path, or MISSING or AMBIGUOUS."""
        probe = names[:: len(names) // _PROBE + 1]
        best = max(self._prefixes, key=lambda prefix: np.count_nonzero(self._find(probe, prefix) != MISSING))
        return self._find(names, best)

    def hint(self, name: str) -> str:
        """A key that a missing path may have meant."""
        base = posixpath.basename(name.replace("\\", "/"))
        like = self._keys.filter(
            pc.match_substring(self._keys, posixpath.splitext(base)[0], ignore_case=True)
        )
        example = (like if len(like) and base else self._keys.filter(self._tree.image))[-1:].to_pylist()
        return f"Its paths look like '{printable(example[0])}'." if example else "It holds no images."

    @functools.cached_property
    def _tree(self) -> paths.Tree:
        return paths.tree(self._keys)

    @functools.cached_property
    def _prefixes(self) -> list[str]:
        """What a list may leave out: nothing, or one or more of the wrapping folders."""
        tree = self._tree
        used = [tree.folders[i].split("/")[:-1] for i in np.unique(tree.folder[tree.image]).tolist()]
        levels = zip(*used, strict=False)
        wrapping = [names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, levels)]
        return list(
            dict.fromkeys(
                [
                    self._under,
                    *("".join(f"{part}/" for part in wrapping[:n]) for n in range(len(wrapping) + 1)),
                ]
            )
        )

    def _find(self, names: pa.Array, prefix: str) -> np.ndarray:
        wanted = self._relative(names)
        if prefix:
            nothing = pa.scalar("", pa.large_string())
            wanted = pc.binary_join_element_wise(pa.scalar(prefix, pa.large_string()), wanted, nothing)
        # A record's key may be any text, so it is first looked for just as it is written.
        exact = names if self._catalog.notes["keyed"] and not prefix else wanted
        found = np.full(len(names), MISSING)
        for level, (keys, rows) in enumerate(self._spellings()):
            missing = np.flatnonzero(found == MISSING)
            asked = pc.utf8_normalize(wanted.take(missing), "NFD") if level else exact
            found[missing] = _lookup(asked, keys, rows, exact=not level)
            if (found != MISSING).all():
                break
        return found

    def _relative(self, names: pa.Array) -> pa.Array:
        """Without the source's own path, or ``./``, in front. What leads elsewhere stays, and is not found."""
        names = pc.replace_substring(names, "\\", "/")
        if self._catalog.format == "folder" and len(self._catalog.entries) == 1:
            root = urls.join(self._catalog.entries[0].url, "-")[:-1]
            for start in {root, "/" + root.partition("://")[2].partition("/")[2]} - {"/"}:
                names = pc.if_else(
                    pc.starts_with(names, start), pc.utf8_slice_codeunits(names, len(start)), names
                )
        names = pc.replace_substring_regex(names, r"/(\.?/)+", "/")
        return pc.replace_substring_regex(names, r"^\.?/", "")

    def _spellings(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        yield self._keys, self._rows
        yield from self._looser

    @functools.cached_property
    def _looser(self) -> list[tuple[pa.Array, np.ndarray]]:
        """With accents in one form; without the shard's name; and without the suffix, as Kaggle's ids are."""
        whole = [self._keys]
        if any(prefix for prefix, _ in self._catalog.places):
            whole.append(self._catalog.keys(self._rows, prefixed=False))
        whole = [pc.utf8_normalize(keys, "NFD") for keys in whole]
        image = self._tree.image
        stems = [pc.replace_substring_regex(keys.filter(image), r"\.[^.]*$", "") for keys in whole]
        return [(keys, self._rows) for keys in whole] + [(keys, self._rows[image]) for keys in stems]


def _lookup(names: pa.Array, keys: pa.Array, rows: np.ndarray, *, exact: bool) -> np.ndarray:
    if len(names) < len(keys) // 8:  # hashing the few is quicker than hashing the many
        near = np.flatnonzero(pc.is_in(keys, names).to_numpy(zero_copy_only=False))
        keys, rows = keys.take(near), rows[near]
    rows = np.append(rows, MISSING)
    if not exact:
        first = pc.index_in(keys, keys).to_numpy()
        rows[first[first != np.arange(len(keys))]] = AMBIGUOUS
    return rows[pc.index_in(names, keys).fill_null(len(keys)).to_numpy()]
