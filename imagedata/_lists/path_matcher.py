"""Matches the paths of a list to a catalog's keys.

A path is only ever compared, so it cannot lead outside the source.
"""

import collections
import contextlib
import functools
import itertools
import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable
from imagedata._index import as_array, as_arrow, as_numpy, as_scalar, paths, take
from imagedata._index.lookup import lookup
from imagedata._source import Catalog
from imagedata._storage import urls

MISSING, AMBIGUOUS = -1, -2

_PROBE = 1000  # how many paths decide which folder a list leaves out
_ELSEWHERE = re.compile(r"(\w+:|\.\.)?/")  # a path from a root, a drive, a server or a folder above
_SPLIT = re.compile(r"(?i)(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_FEW = 20_000  # for fewer paths than this, it pays to first pick out the keys with a similar name


class PathMatcher:
    def __init__(self, catalog: Catalog, under: str) -> None:
        self.catalog = catalog
        self._under = under
        self._neighbours: dict[str, bool] = {}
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
        among, by_name = self._find_similar(wanted), collections.defaultdict(list)
        for key, row in zip(
            _decompose(take(self._keys, among)).to_pylist(), self._rows[among].tolist(), strict=True
        ):
            by_name[posixpath.basename(key)].append((key, row))
        taken, rows, exists = set(rows.tolist()), rows.copy(), functools.cache(exists)
        claims: dict[int, str] = {}
        contested, doubtful = [], None
        for at, path in zip(missing.tolist(), wanted.to_pylist(), strict=True):
            row, shared = self._find_longest_ending(path, by_name[posixpath.basename(path)])
            if row == MISSING or (row >= 0 and row in taken) or exists(posixpath.dirname(path)):
                continue
            rows[at], doubtful = row, doubtful or (path if shared == 1 else None)
            contested += [row] * (claims.setdefault(row, path) != path)
        rows[np.isin(rows, contested)] = AMBIGUOUS
        warning = (
            f"{where}: paths such as '{printable(doubtful or '')}' lead outside {self.catalog.name}, so only their "
            "file names are compared. Check that these are the right images, with imagedata preview."
        )
        return rows, [warning] * bool(doubtful)

    def _find_longest_ending(self, path: str, candidates: list[tuple[str, int]]) -> tuple[int, int]:
        """The row of the one key that shares the most of a path's last parts, and how many those are."""
        parts = path.split("/")[::-1]
        shared = [len(posixpath.commonprefix([parts, key.split("/")[::-1]])) for key, _ in candidates]
        if not candidates or shared.count(most := max(shared)) > 1:
            return (AMBIGUOUS if candidates and _ELSEWHERE.match(path) else MISSING), 0
        key, row = candidates[shared.index(most)]
        # Otherwise it names a file that is missing here, in another folder or split.
        is_whole = most > key.removeprefix(self._prefixes[-1]).count("/") or _ELSEWHERE.match(path)
        is_local = most < len(parts) and parts[most] in self._folder_names and most <= key.count("/")
        if most < len(parts) and not _ELSEWHERE.match(path):
            is_local = is_local or self._is_beside_source(parts[most])
        theirs, ours = (
            {word.lower() for word in _SPLIT.findall("/".join(folders))}
            for folders in (
                parts[most : most + 2],
                f"{self.catalog.name}/{key}".split("/")[-most - 2 : -most],
            )
        )
        is_other_split = theirs and ours and theirs.isdisjoint(ours)
        return (row if is_whole and not is_local and not is_other_split else MISSING), most

    def _is_beside_source(self, name: str) -> bool:
        """Whether another folder of this name lies beside the one that was opened."""
        if name not in self._neighbours:
            catalog, (above, own) = self.catalog, posixpath.split(self.catalog.inner_folders[0][:-1])
            found = (
                bool(own)
                and pc.any(pc.starts_with(catalog.names_in(0), posixpath.join(above, name, ""))).as_py()
            )
            if catalog.format.is_loose and name.strip("."):
                above, own = urls.split(catalog.entries[0].url.removesuffix("/"))
                with contextlib.suppress(SourceError):
                    found = catalog.context.storage.stat(urls.join(above, name)).is_dir
            self._neighbours[name] = found and name != own
        return self._neighbours[name]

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
    def _folder_names(self) -> set[str]:
        return {name for folder in self._tree.folders for name in folder.split("/")}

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
    return np.append(rows, MISSING)[lookup(names, keys)]
