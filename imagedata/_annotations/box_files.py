"""A file of boxes for each image: Pascal VOC's XML, or YOLO's text."""

import codecs
import functools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple, NoReturn
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from imagedata._annotations.base import (
    MOST_NAMED,
    UNPAIRED,
    PairedTargets,
    TargetInfo,
    TargetOptions,
    keep_paired,
)
from imagedata._annotations.box_arrays import NOT_A_FRACTION, Annotations
from imagedata._annotations.pairing import pair_by_path, stem_of
from imagedata._errors import SourceError, printable
from imagedata._formats import folder
from imagedata._formats.field_names import quote
from imagedata._index import as_arrow, as_numpy, digest, paths
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import SampleTable
from imagedata._source import Catalog, CatalogReader
from imagedata._storage import UNKNOWN

_NAMES = "classes.txt"  # as labelImg writes it among YOLO's files
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


class _ParsedBoxes(NamedTuple):
    labels: list[str]
    corners: list[tuple[float, ...]]
    size: tuple[float, float] = (0, 0)


class BoxFiles:
    catalog = None

    def __init__(self, files: Catalog, options: TargetOptions) -> None:
        self._files, self._options = files, options
        rows = files.rows_in_source()
        found = {
            key: row
            for key, row in zip(files.keys(rows).to_pylist(), rows.tolist(), strict=True)
            if not paths.is_hidden(key)
        }
        self._is_xml = any(key.lower().endswith(".xml") for key in found)
        self._rows = {
            key: row for key, row in found.items() if key.lower().endswith(".xml" if self._is_xml else ".txt")
        }
        if not self._rows:
            raise SourceError(
                f"{files.name} holds no .xml or .txt files, only such as {quote(list(found)[-3:]) or 'none'}. Pass "
                "boxes= with the folder of those, or with one COCO .json file."
            )

    @functools.cached_property
    def version(self) -> list[object]:
        """The catalog's key, and the time of each file for which the listing gave none, so that an edit is noticed."""
        files, stamps = self._files, as_numpy(self._files.table["check"])
        unstamped = (row for row in self._rows.values() if files.format.is_loose and stamps[row] == UNKNOWN)
        urls = (folder.make_url(files.entries[files.file_of[row]].url, files.names[row]) for row in unstamped)
        return [files.ref, digest([files.context.storage.stat(url)[2:] for url in urls])]

    def pair_with_samples(
        self, images: Catalog, table: SampleTable, rules: LabelRules, is_listed: bool
    ) -> PairedTargets:
        name, options = self._files.name, self._options
        keys = [key for key in self._rows if key.rpartition("/")[2] != _NAMES]
        found = pair_by_path(
            name,
            images.keys(table.rows).to_pylist(),
            keys,
            list(map(stem_of, keys)),
            "Pass boxes= with the folder of one",
        )
        spare = np.setdiff1d(np.arange(len(keys)), found).tolist()
        paired, warnings = found != UNPAIRED, []
        # YOLO needs no file for an image without objects.
        if not self._is_xml and rules.missing == "error" and paired.any():
            if paired.mean() < 0.5:
                warnings.append(
                    f"{images.name}: {np.count_nonzero(~paired):,} of {len(found):,} images have no file in {name}, "
                    'and so no boxes. Pass missing_label="drop" to leave them out, or add empty files.'
                )
            found, paired = np.where(paired, found, len(keys)), np.ones(len(found), bool)
        kept = keep_paired(paired, table, np.arange(len(found)), rules, options, f"annotation in {name}")
        # Text files without an image may be anything, such as lists. All XML files count for the classes.
        annotations = self._read(keys, () if self._is_xml else set(spare), rules)
        columns, classes = annotations.as_columns(found[kept], rules, name)
        unpaired = [] if is_listed else [keys[at] for at in spare[:MOST_NAMED]]
        return PairedTargets(
            np.flatnonzero(kept),
            columns,
            TargetInfo("boxes", name, unpaired, in_fractions=not self._is_xml),
            classes,
            warnings,
        )

    def _read(self, keys: list[str], unread: Iterable[int], rules: LabelRules) -> Annotations:
        """The annotation of each key, followed by an empty one for images that have no file."""
        wanted = np.setdiff1d(np.arange(len(keys)), list(unread)).tolist()
        owners, labels, corners, sizes = [], [], [], np.zeros((len(keys) + 1, 2))
        for position, content in zip(wanted, self._read_files([keys[at] for at in wanted]), strict=True):
            try:
                parsed = (_parse_voc if self._is_xml else _parse_yolo)(
                    self._decode(keys[position], content, rules)
                )
            except SourceError:
                raise
            except (ValueError, LookupError, expat.ExpatError) as error:
                raise SourceError(
                    f"{self._files.name}: {printable(keys[position])}: {printable(str(error))}. Mend it."
                ) from None
            owners += [position] * len(parsed.labels)
            labels += parsed.labels
            corners += parsed.corners
            sizes[position] = parsed.size
        are_numbers = all(label.isascii() and label.isdigit() and len(label) < 19 for label in labels)
        column = as_arrow(np.array(list(map(int, labels)), np.int64) if are_numbers else labels)
        names = None if rules.classes or not are_numbers else self._read_class_names(rules)
        return Annotations(np.array(owners, np.int64), np.array(corners).reshape(-1, 4), column, sizes, names)

    def _read_class_names(self, rules: LabelRules) -> list[str] | None:
        if not (key := next((key for key in self._rows if key.rpartition("/")[2] == _NAMES), None)):
            return None
        (content,) = self._read_files([key])
        return [line.strip() for line in self._decode(key, content, rules).strip().splitlines()] or None

    def _decode(self, key: str, content: bytes, rules: LabelRules) -> str:
        """Decode a file. XML may declare its own encoding, which is applied here since expat knows too few."""
        declared = _DECLARED.match(content) if self._is_xml and rules.encoding == "utf-8-sig" else None
        is_wide = self._is_xml and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            return content.decode(
                "utf-16" if is_wide else declared[1].decode() if declared else rules.encoding
            )
        except (UnicodeError, LookupError) as error:
            raise SourceError(
                f"{self._files.name}: {printable(key)}: its text cannot be decoded ({printable(str(error))}). "
                'Pass encoding= with what it is, such as "cp1252" or "gbk".'
            ) from None

    def _read_files(self, keys: list[str]) -> Iterable[bytes]:
        return CatalogReader(self._files).read_members([self._rows[key] for key in keys])


def _parse_yolo(text: str) -> _ParsedBoxes:
    """A line is a class, and the box's centre, width and height as fractions of the image's."""
    parsed = _ParsedBoxes([], [])
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.split()):
            continue
        if len(words) != 5:
            raise ValueError(
                f"line {number} has {len(words)} values, but a box has a class, a centre, a width and a height"
            )
        label, x, y, width, height = (_parse_number(word, f"line {number}") for word in words)
        if label < 0 or not label.is_integer():
            raise ValueError(f"line {number} starts with {words[0]}, which is no class's number")
        if max(map(abs, (x, y, width, height))) >= NOT_A_FRACTION:
            raise ValueError(
                f"line {number} seems to count pixels, but YOLO's boxes are fractions of the image's size"
            )
        parsed.labels.append(str(int(label)))
        parsed.corners.append((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    return parsed


def _parse_voc(text: str) -> _ParsedBoxes:
    """Pixels count from 1, and a box includes both its ends. The parts of an object are no boxes of their own."""
    root = _parse_xml(text)
    if root.tag != "annotation":
        raise ValueError(
            f"it is no Pascal VOC file, which starts with <annotation> and not with <{root.tag}>"
        )
    width, height = (
        _parse_number(root.findtext(f"size/{side}") or "0", f"<{side}>") for side in ("width", "height")
    )
    parsed = _ParsedBoxes([], [], (width, height))
    for each in root.iterfind(".//object"):
        if not (name := (each.findtext("name") or "").strip()):
            raise ValueError("an <object> has no <name>")
        x0, y0, x1, y1 = (
            _parse_number(each.findtext(f"bndbox/{tag}"), f"<{tag}> of '{name}'")
            for tag in ("xmin", "ymin", "xmax", "ymax")
        )
        parsed.labels.append(name)
        parsed.corners.append((x0 - 1, y0 - 1, x1, y1))
    return parsed


def _parse_xml(text: str) -> ElementTree.Element:
    """Parse with expat directly, since ElementTree's parser cannot be told to refuse entities."""

    def refuse(name: str, *_: object) -> NoReturn:
        raise ValueError(f"it uses the entity '{name}', and entities are never expanded")

    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    parser.Parse(text.lstrip(), True)
    return builder.close()


def _parse_number(text: str | None, where: str) -> float:
    try:
        # Some locales write a decimal comma.
        if math.isfinite(value := float((text or "").replace(",", "."))):
            return value
    except ValueError:
        pass
    raise ValueError(f"{where} holds {(text or '')[:50]!r}, which is no number")
