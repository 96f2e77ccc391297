"""Matches the paths of a list to a catalog's keys.

A path is only ever compared, so it cannot lead outside the source.
"""

import collections
import functools
import itertools
import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import printable
from imagedata._index import as_array, as_arrow, as_numpy, as_scalar, paths, take
from imagedata._index.lookup import lookup
from imagedata._lists.foreign_paths import ForeignPaths
from imagedata._source import Catalog
from imagedata._storage import urls

MISSING, AMBIGUOUS = -1, -2

_PROBE = 1000  # how many paths decide which folder a list leaves out
_LONGEST_ENDING = 16  # folders
_MOST_COMPARED = 16  # a path whose ending more keys share is ambiguous
_FEW = 20_000  # for fewer paths than this, it pays to first pick out the keys with a similar name


class PathMatcher:
    def __init__(self, catalog: Catalog, under: str) -> None:
        self.catalog = catalog
        self._under = under
        self._rows = catalog.rows_in_source()
        self._keys = as_array(catalog.table["name"]) if catalog.keys_are_names else catalog.keys(self._rows)

    def select_known(self, cells: Collection[str]) -> set[str]:
        """Those of the `cells` that name an image."""
        names = as_arrow(list(cells))
        among = self._find_similar(names)

        def found(bare: bool) -> set[str]:
            fits = [self._find(names, prefix, among, bare=bare) != MISSING for prefix in self._prefixes]
            return set(itertools.compress(cells, np.any(fits, axis=0)))

        # Beside whole paths, a number is a label, even if some folder holds an image of that name.
        paths_found = found(bare=False)
        return paths_found | {cell for cell in found(bare=True) if not (paths_found and cell.isdigit())}

    def rows(self, names: pa.Array) -> np.ndarray:
        """The catalog's row for each path, or MISSING or AMBIGUOUS."""
        best = self._prefixes[0]
        if len(self._prefixes) > 1:
            probe = take(names, np.arange(0, len(names), len(names) // _PROBE + 1))
            among = self._find_similar(probe)
            best = max(
                self._prefixes,
                key=lambda prefix: np.count_nonzero(self._find(probe, prefix, among, bare=False) != MISSING),
            )
        return self._find(names, best, self._find_similar(names) if len(names) < _FEW else None)

    def add_foreign_paths(
        self,
        where: str,
        names: pa.Array,
        rows: np.ndarray,
        exists: Callable[[str], bool] = lambda folder: False,
    ) -> tuple[np.ndarray, list[str]]:
        """The `rows`, with paths that start in another machine's folders found by their ending, and any warning.

        A path whose folder `exists` means a file there, and stays missing. So does one that would share its image.
        """
        if not len(missing := np.flatnonzero(rows == MISSING)):
            return rows, []
        wanted = _decompose(pc.replace_substring(take(names, missing), "\\", "/"))
        among = self._find_similar(wanted)
        keys, rows = _decompose(take(self._keys, among)).to_pylist(), rows.copy()
        by_ending = collections.defaultdict(
            list
        )  # so that a name that every folder has is not compared with all
        for at, key in enumerate(keys):
            for ending in _list_endings(key):
                by_ending[ending].append(at)
        foreign = ForeignPaths(self.catalog, self._prefixes[-1], self._tree.folders)
        taken, exists = set(rows.tolist()), functools.cache(exists)
        claims: dict[int, set[str]] = collections.defaultdict(set)
        doubtful = None
        for at, path in zip(missing.tolist(), wanted.to_pylist(), strict=True):
            candidates = next(filter(None, map(by_ending.get, _list_endings(path))), None)
            if not candidates or exists(posixpath.dirname(path)):
                continue
            found, shares_folder = foreign.find(path, [keys[each] for each in candidates[:_MOST_COMPARED]])
            if len(found) > 1 or len(candidates) > _MOST_COMPARED:
                rows[at] = AMBIGUOUS
            elif found and (row := int(self._rows[among[candidates[found[0]]]])) not in taken:
                rows[at], doubtful = row, doubtful or (None if shares_folder else path)
                claims[row].add(path)
        rows[np.isin(rows, [row for row, each in claims.items() if len(each) > 1])] = AMBIGUOUS
        warning = (
            f"{where}: paths such as '{printable(doubtful or '')}' lead outside {self.catalog.name}, so only their "
            "file names are compared. Check that these are the right images, with imagedata preview."
        )
        return rows, [warning] * bool(doubtful)

    def find_same_names(self, name: str) -> list[str]:
        """The keys that have the same name as a path, in any folder and with any image's suffix."""
        return sorted(take(self._keys, self._find_similar(as_arrow([name]))).to_pylist())

    def suggest_key(self, name: str) -> str:
        """A key that a missing path may have meant."""
        base = posixpath.basename(name.replace("\\", "/"))
        images = self._keys.filter(self._tree.image)
        among = images if len(images) else self._keys
        like = among.filter(pc.match_substring(among, posixpath.splitext(base)[0], ignore_case=True))
        example = (like if len(like) and base else images)[:1].to_pylist()
        return f"Its paths look like '{printable(example[0])}'." if example else "It holds no images."

    @functools.cached_property
    def _tree(self) -> paths.PathTree:
        return paths.build_tree(self._keys)

    @functools.cached_property
    def _prefixes(self) -> list[str]:
        """What a list may leave out: nothing, or one or more of the wrapping folders."""
        tree = self._tree
        used = [
            tree.folders[i].split("/")[:-1]
            for i in np.flatnonzero(np.bincount(tree.folder[tree.image])).tolist()
        ]
        levels = zip(*used, strict=False)
        wrapping = [names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, levels)]
        above = ("".join(f"{part}/" for part in wrapping[:n]) for n in range(len(wrapping) + 1))
        return list(dict.fromkeys([self._under, *above]))

    @functools.cached_property
    def _stems(self) -> pa.Array:
        return _decompose(paths.stems(self._keys))

    def _find_similar(self, names: pa.Array) -> np.ndarray:
        """The positions of the keys whose file name fits one of the paths.

        Only those need the slower, looser comparisons.
        """
        bases = {
            unicodedata.normalize("NFD", base)
            for name in names.to_pylist()
            for base in (name.rpartition("/")[2], re.split(r"[/\\]", name)[-1])
        }
        stems = {base.rpartition(".")[0] for base in bases if paths.is_image(base)}
        return np.flatnonzero(as_numpy(pc.is_in(self._stems, as_arrow(list(bases | stems)))))

    def _find(
        self, names: pa.Array, prefix: str, among: np.ndarray | None, *, bare: bool = True
    ) -> np.ndarray:
        """The catalog's row for each path, searching the keys at the positions `among`, or all if that is None."""
        keys, rows = (
            (self._keys, self._rows) if among is None else (take(self._keys, among), self._rows[among])
        )
        # A record's key may be any text, so every path is first looked for just as it is written.
        found = _lookup(_prepend(prefix, names), keys, rows)
        if not len(missing := np.flatnonzero(found == MISSING)):
            return found
        wanted = self._make_relative(take(names, missing))
        if among is None and len(missing) < _FEW:
            among = self._find_similar(wanted)
            keys, rows = take(self._keys, among), self._rows[among]
        if not wanted.equals(take(names, missing)):
            found[missing] = _lookup(_prepend(prefix, wanted), keys, rows)
        wanted = _decompose(wanted)
        image = self._tree.image if among is None else self._tree.image[among]
        for spelt, positions, is_bare in self._spellings(keys, rows, image):
            if not len(left := np.flatnonzero(found[missing] == MISSING)) or (is_bare and not bare):
                break
            asked = _prepend("" if is_bare else unicodedata.normalize("NFD", prefix), take(wanted, left))
            found[missing[left]] = _lookup(asked, spelt, _mark_repeats(spelt, positions))
        return found

    def _make_relative(self, names: pa.Array) -> pa.Array:
        """Strip the source's own path or ``./`` from each path.

        One that leads elsewhere stays as it is, and is not found.
        """
        names = pc.replace_substring(names, "\\", "/")
        if self.catalog.format.is_loose and len(self.catalog.entries) == 1:
            root = urls.join(self.catalog.entries[0].url, "-")[:-1]
            for start in {root, "/" + root.partition("://")[2].partition("/")[2]} - {"/"}:
                names = pc.if_else(
                    pc.starts_with(names, start), pc.utf8_slice_codeunits(names, len(start)), names
                )
        names = pc.replace_substring_regex(names, r"/(\.?/)+", "/")
        return pc.replace_substring_regex(names, r"^\.?/", "")

    def _spellings(
        self, keys: pa.Array, rows: np.ndarray, image: np.ndarray
    ) -> Iterator[tuple[pa.Array, np.ndarray, bool]]:
        """Yield ever looser forms of the keys, each with its rows and whether it lacks its folders.

        First accents are normalised. Then the shard's name is dropped, then the suffix (as in Kaggle's ids), and at
        last the folders.
        """
        forms = [_decompose(keys)]
        if any(self.catalog.prefixes):
            forms.append(_decompose(self.catalog.keys(rows, prefixed=False)))
        yield from ((form, rows, False) for form in forms)
        images = [form.filter(as_arrow(image)) for form in forms]
        yield from (
            (pc.replace_substring_regex(form, r"\.[^.]*$", ""), rows[image], False) for form in images
        )
        yield pc.replace_substring_regex(forms[0], "(?s)^.*/", ""), rows, True
        yield paths.stems(images[0]), rows[image], True


def _list_endings(path: str) -> list[str]:
    """The longest first."""
    parts = path.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))[-_LONGEST_ENDING:]]


def _decompose(texts: pa.Array) -> pa.Array:
    return texts if pc.all(pc.string_is_ascii(texts)).as_py() else pc.utf8_normalize(texts, "NFD")


def _prepend(prefix: str, names: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(as_scalar(prefix), names, as_scalar("")) if prefix else names


def _mark_repeats(keys: pa.Array, rows: np.ndarray) -> np.ndarray:
    """The rows, with AMBIGUOUS for the last of keys that are equal."""
    last, rows = lookup(keys, keys), rows.copy()
    rows[last[last != np.arange(len(keys))]] = AMBIGUOUS
    return rows


def _lookup(names: pa.Array, keys: pa.Array, rows: np.ndarray) -> np.ndarray:
    """The row of the key that equals each name, or MISSING. Of equal keys the last counts, as in unzip."""
    return np.append(rows, np.int64(MISSING))[lookup(names, keys)]
