"""Questions about millions of paths at once.

These work on the columns' bytes, since a regular expression per path would take most of a first open.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._arrow import as_array, as_arrow, as_numpy
from imagedata._index.columns import Texts, cut, view_at_every_byte

_Parts = TypeVar("_Parts", str, list[str])

# Formats that we cannot decode are included, so that such files give an error rather than go missing.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif", ".jxl"),
)

_AT_ONCE = 1 << 16  # paths, whose temporary arrays then stay in the processor's cache
# Folders that macOS, Synology and Windows leave behind, and the one that a packed set has once it is unzipped.
_CLUTTER_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "__imagedata__")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_hidden(path: str) -> bool:
    return any(part.startswith(".") or part in _CLUTTER_FOLDERS for part in path.split("/"))


def normalise(names: pa.Array) -> pa.Array:
    """Paths with ``/`` between their parts, and no ``/``, ``./`` or ``../`` in front."""
    texts = Texts(names)
    if not len(texts.data):
        return names
    if (texts.data == ord("\\")).any():
        texts = Texts(names := pc.replace_substring(names, "\\", "/"))
    first = texts.data.take(texts.bounds[:-1], mode="clip")
    before_slash = texts.data[np.flatnonzero(texts.data == ord("/")) - 1]
    if any((found == ord(mark)).any() for found in (first, before_slash) for mark in "./"):
        names = pc.replace_substring_regex(names, r"/(\.?/)+", "/")
        names = pc.replace_substring_regex(names, r"^(\.{0,2}/)+", "", max_replacements=1)
    return names


class PathTree(NamedTuple):
    """The folder of each path, so that rules about folders run once per folder and not once per path."""

    folders: list[str]  # the distinct ones: "" or ending in "/"
    folder: np.ndarray  # each path's index in `folders`
    image: np.ndarray  # whether the path names an image that is not hidden


def build_tree(names: pa.Array | pa.ChunkedArray) -> PathTree:
    names, positions = as_array(names), dict[str, int]()
    folder, image = np.empty(len(names), np.int32), np.empty(len(names), bool)
    for at in range(0, len(names), _AT_ONCE):
        block = _build_block_tree(Texts(names.slice(at, _AT_ONCE)))
        known = np.array([positions.setdefault(name, len(positions)) for name in block.folders], np.int32)
        folder[at : at + _AT_ONCE], image[at : at + _AT_ONCE] = known[block.folder], block.image
    image &= ~np.array([is_hidden(name) for name in positions], bool)[folder]
    return PathTree(list(positions), folder, image)


def have_image_suffix(names: pa.Array) -> np.ndarray:
    found = [np.zeros(0, bool)]
    for at in range(0, len(names), _AT_ONCE):
        texts = Texts(names.slice(at, _AT_ONCE))
        bounds = texts.bounds - texts.bounds[0]
        found.append(_suffix_lengths(texts.data[texts.bounds[0] :], bounds[:-1], bounds[1:]) > 0)
    return np.concatenate(found)


def stems(names: pa.Array) -> pa.Array:
    """Each path's last part, without its suffix if that is an image's."""
    blocks = [names.slice(0, 0)]
    for at in range(0, len(names), _AT_ONCE):
        data, _, bases, ends = _split(Texts(names.slice(at, _AT_ONCE)))
        blocks.append(cut(data, bases, ends - _suffix_lengths(data, bases, ends)).view(pa.large_string()))
    return pa.concat_arrays(blocks)


def without_image_suffix(names: pa.Array) -> pa.Array:
    texts = Texts(names)
    bounds = texts.bounds - texts.bounds[0]
    return shorten(names, _suffix_lengths(texts.data[texts.bounds[0] :], bounds[:-1], bounds[1:]))


def shorten(names: pa.Array, count: int | np.ndarray) -> pa.Array:
    """Each name without that many bytes at its end."""
    texts = Texts(names)
    return texts.cut(texts.bounds[:-1], texts.bounds[1:] - count).view(pa.large_string())


def suffixes(names: pa.Array) -> pa.Array:
    """What follows the last dot in each path's last part, which is empty if that has no dot."""
    data, _, bases, ends = _split(Texts(names))
    dots = np.concatenate([[-1], np.flatnonzero(data == ord("."))])
    last = dots[np.searchsorted(dots, ends) - 1]
    return cut(data, np.where(last < bases, ends, last + 1), ends).view(pa.large_string())


def _build_block_tree(texts: Texts) -> PathTree:
    data, starts, bases, ends = _split(texts)
    coded = cut(data, starts, bases).dictionary_encode()
    image = _suffix_lengths(data, bases, ends) > 0
    image[image] = data[bases[image]] != ord(".")
    return PathTree([name.decode() for name in coded.dictionary.to_pylist()], as_numpy(coded.indices), image)


def _split(texts: Texts) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The paths' bytes, and where in them each path starts, has its last part, and ends."""
    data, bounds = texts.data[texts.bounds[0] :], texts.bounds - texts.bounds[0]
    starts, ends = bounds[:-1], bounds[1:]
    slashes = np.concatenate([[-1], np.flatnonzero(data == ord("/"))])
    return data, starts, np.maximum(slashes[np.searchsorted(slashes, ends) - 1] + 1, starts), ends


def _suffix_lengths(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The length of each name's image suffix, or 0. Only the distinct last five bytes are examined in Python."""
    last_eight = view_at_every_byte(np.concatenate([np.zeros(8, np.uint8), data]), ">u8")[ends]
    kept = (np.uint64(1) << (8 * np.minimum(ends - starts, 5)).astype(np.uint64)) - np.uint64(1)
    coded = as_arrow(last_eight & kept).dictionary_encode()
    tails = [tail.to_bytes(5, "big").decode("latin-1") for tail in coded.dictionary.to_pylist()]
    lengths = [5 - tail.rindex(".") if is_image(tail) else 0 for tail in tails]
    return np.array(lengths, np.int8)[as_numpy(coded.indices)]


def shared_start(items: Sequence[_Parts]) -> _Parts:
    """What all these texts or lists start with. Python 3.15 deprecates its own function for it."""
    first, last = min(items), max(items)
    return first[: next((n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))]
