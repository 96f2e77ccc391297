"""Pair images with the files of another tree by their paths."""

import collections
import itertools
import posixpath
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._annotations.base import UNPAIRED
from imagedata._errors import SourceError, printable
from imagedata._formats.field_names import quote
from imagedata._index import as_arrow, as_scalar, take
from imagedata._index.paths import shared_start
from imagedata._source import Catalog

_PROBE = 200  # this many images decide what is cut off the paths

# Words for what a file is to its sample. Folders and starts of names that say this differ between partners.
_ROLES = (
    "image|img|jpe?g|png|photo|picture|frame|rgb|colou?r|input|source|original|raw|data|mask|label|annotation|"
    "annot|ann|segmentation|segment|seg|semantic|instance|panoptic|trimap|matte|alpha|groundtruth|truth|gt|target|"
    "output|map|manual|depth|disparity|edge|left|right|low|high|lr|hr|lq|hq|noisy|clean|blur|sharp|xml|txt|json|yolo|voc"
)
_ROLE_WORD = re.compile(rf"({_ROLES})s?|.*(image|mask|label|annotation).*|[abxy]")
_ROLE_START = re.compile(rf"(?i)(?<![^/])({_ROLES})s?(?:[_. -]|(?=\d))(?=[^/]+$)")

Cut = tuple[str, str]  # a wrapping folder and an ending


def stem_of(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.splitext(path)[0])


def make_urls(catalog: Catalog, rows: np.ndarray) -> pa.Array:
    """Where these files lie, in a form that can be compared between catalogs."""
    files = take(as_arrow([entry.url.removesuffix("/") for entry in catalog.entries]), catalog.file_of[rows])
    return pc.binary_join_element_wise(files, take(catalog.table["name"], rows), as_scalar("/"))


def pair_by_path(
    where: str, images: Sequence[str], partners: Sequence[str], stems: Sequence[str], remedy: str
) -> np.ndarray:
    """For each image, its position among `partners`, or UNPAIRED. `stems` are the partners without their suffixes.

    Paths are compared without their suffixes, and without as much of the wrapping folders and of the ``_ending``
    that all on a side share as makes them fit. Only if no paths fit do the bare names count, and after them
    names without a start such as ``image_``. Files in folders that contradict each other never pair.
    """
    if not stems or not images:
        return np.full(len(images), UNPAIRED)
    mine = list(map(stem_of, images))
    for shorten in (str, posixpath.basename, _drop_role, lambda path: _drop_role(posixpath.basename(path))):
        found, theirs = _match(list(map(shorten, mine)), list(map(shorten, stems)))
        folders = [
            (mine[at].rpartition("/")[0], stems[own].rpartition("/")[0])
            for at, own in enumerate(found.tolist())
        ]
        wrong = {pair for pair in set(folders) if _contradict(*pair)}
        found[[pair in wrong for pair in folders]] = UNPAIRED
        if (found != UNPAIRED).any():
            break
    uses = collections.Counter(theirs)
    owners: dict[int, str] = {}
    for image, position in zip(images, found.tolist(), strict=True):
        if position == UNPAIRED:
            continue
        if uses[theirs[position]] > 1:
            raise _make_ambiguity_error(
                where,
                image,
                [path for path, stem in zip(partners, theirs, strict=True) if stem == theirs[position]],
                remedy,
            )
        if owners.setdefault(position, image) != image:
            raise SourceError(
                f"{where}: '{printable(partners[position])}' fits both {quote([owners[position], image])}. Open "
                "only the folder of the images, or choose them with image_field= and their suffix, or with a list "
                "as labels=."
            )
    if (found == UNPAIRED).all() and len(alike := _find_longer_names(mine[0], partners)) > 1:
        raise _make_ambiguity_error(where, images[0], alike, remedy)
    return found


def _drop_role(path: str) -> str:
    return _ROLE_START.sub("", path)


def _contradict(mine: str, theirs: str) -> bool:
    """Whether two folders are about different things, as berlin and paris are, but not images and masks."""
    for names in zip(mine.split("/")[::-1], theirs.split("/")[::-1], strict=False):
        first, second = (
            {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]+", name)}
            for name in names
        )
        if not (first <= second or second <= first or any(map(_ROLE_WORD.fullmatch, first ^ second))):
            return True
    return False


def _match(mine: Sequence[str], theirs: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """The position of each of `mine` among `theirs`, and `theirs` in the shortened form that was compared."""
    probe, known = mine[:: len(mine) // _PROBE + 1], set(theirs)

    def count_matches(cuts: tuple[Cut, Cut]) -> int:
        own, (folder, ending) = cuts
        # Never swap a numbered ending for another ending, since a_1 and a_2 are different images.
        if re.match(r".\d+\b", own[1].replace("_", ".")) and ending:
            return 0
        return sum(folder + _cut(path, own) + ending in known for path in probe)

    own, other = max(itertools.product(_list_cuts(mine), _list_cuts(theirs)), key=count_matches)
    theirs = [_cut(path, other) for path in theirs]
    positions = {path: position for position, path in enumerate(theirs)}
    return np.array([positions.get(_cut(path, own), UNPAIRED) for path in mine]), theirs


def _list_cuts(paths: Sequence[str]) -> list[Cut]:
    """The wrapping folders and name endings that all these paths share and could do without, the shortest first.

    An ending starts at a separator, or is a scale such as DIV2K's ``x4``.
    """
    start = shared_start(paths)
    names = [path.rpartition("/")[2][:0:-1] for path in paths]  # backwards, and without the first letter
    end = shared_start(names)[::-1]
    folders = ["", *(start[: match.end()] for match in re.finditer("/", start))]
    endings = [
        "",
        *(end[match.start() :] for match in reversed(list(re.finditer(r"[_.-]|[xX][0-9]+[a-z]?$", end)))),
    ]
    return [(folder, ending) for ending in endings for folder in folders]


def _cut(path: str, cut: Cut) -> str:
    return path[len(cut[0]) : len(path) - len(cut[1])]


def _find_longer_names(image: str, partners: Sequence[str]) -> list[str]:
    """The partners whose names go on from the image's, with or without its own ending."""
    name = image.rpartition("/")[2]
    for start in filter(None, (name, name.rpartition("_")[0])):
        if found := [
            path for path in partners if re.match(rf"{re.escape(start)}[_.-]\D", path.rpartition("/")[2])
        ]:
            return found
    return []


def _make_ambiguity_error(where: str, image: str, candidates: Sequence[str], remedy: str) -> SourceError:
    return SourceError(
        f"{where}: {quote(candidates, 4)} could each belong to '{printable(image)}'. {remedy}."
    )
