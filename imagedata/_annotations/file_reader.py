"""Reads the files of objects of one kind, and gives YOLO's numbers their names."""

import contextlib
import posixpath
from collections.abc import Iterator

import numpy as np

from imagedata._annotations import labelme, voc, yolo
from imagedata._annotations.annotations import Annotations, FileContent, parse_sizes
from imagedata._annotations.base import SamplesToPair, TargetOptions
from imagedata._errors import SourceError, printable
from imagedata._source import Catalog, CatalogReader

VOC, YOLO, LABELME = SUFFIXES = ".xml", ".txt", ".json"


class FileReader:
    def __init__(
        self,
        files: Catalog,
        rows: dict[str, int],
        suffix: str,
        samples: SamplesToPair,
        options: TargetOptions,
    ) -> None:
        self.suffix, self.settings = suffix, yolo.Settings()
        self.keys = [key for key in rows if key.lower().endswith(suffix) and not yolo.is_names_file(key)]
        self._files, self._rows = files, rows
        self._encoding, self._wanted = samples.rules.encoding, options.object_fields or ()

    def read_all(self, unread: set[int]) -> Annotations:
        """The annotation of each key, followed by an empty one for images that have no file."""
        wanted = [at for at in range(len(self.keys)) if at not in unread]
        contents, flaws = [FileContent()] * (len(self.keys) + 1), {}
        for at, text in zip(wanted, self.read_texts([self.keys[at] for at in wanted]), strict=True):
            try:
                contents[at] = self._parse(text)
            except (ValueError, RecursionError) as error:
                flaws[at] = printable(f"{self.keys[at]}: {error}")
        classes = self._apply_names(contents, flaws) if self.suffix == YOLO else None
        return Annotations(
            self._files.name,
            parse_sizes([each.size for each in contents]),
            [one for each in contents for one in each.objects],
            np.arange(len(contents)).repeat([len(each.objects) for each in contents]),
            [label for each in contents for label in each.labels],
            classes=classes,
            in_fractions=self.suffix == YOLO,
            attributes=["difficult"] * (self.suffix == VOC),
            keypoint_count=self.settings.keypoint_shape[0] if self.settings.keypoint_shape else None,
            keypoint_flip=self.settings.keypoint_flip,
            flaws=flaws,
        )

    def holds_objects(self, key: str) -> bool:
        with contextlib.suppress(ValueError):
            return bool(self._parse(*self.read_texts([key])).objects)
        return False

    def read_texts(self, keys: list[str]) -> Iterator[str]:
        contents = CatalogReader(self._files).read_members([self._rows[key] for key in keys])
        for key, content in zip(keys, contents, strict=True):
            yield self.decode(f"{self._files.name}: {printable(key)}", content)

    def decode(self, name: str, content: bytes) -> str:
        try:
            return content.decode(voc.find_encoding(content, self._encoding))
        except (UnicodeError, LookupError) as error:
            raise SourceError(
                f"{name}: its text cannot be decoded ({printable(str(error))}). "
                'Pass encoding= with what it is, such as "cp1252" or "gbk".'
            ) from None

    def _parse(self, text: str) -> FileContent:
        if self.suffix == YOLO:
            return yolo.parse(text, self.settings.keypoint_shape, self._wanted)
        return voc.parse(text) if self.suffix == VOC else labelme.parse(text)

    def _apply_names(self, contents: list[FileContent], flaws: dict[int, str]) -> list[str] | None:
        """Join the names of all folders into the classes, and renumber each file's labels by its own folder's."""
        keys = sorted(filter(yolo.is_names_file, self._rows))
        texts = zip(keys, self.read_texts(keys), strict=True)
        lists = {
            posixpath.dirname(key): names
            for key, text in texts
            if (names := yolo.parse_settings(key, text).names)
        }
        distinct = list(dict.fromkeys(map(tuple, lists.values())))
        if len(distinct) < 2:  # then data.yaml, which Ultralytics goes by, is right for all
            lists, distinct = {}, [tuple(self.settings.names)] if self.settings.names else distinct
        if not distinct:
            return None
        classes = list(self.settings.names or distinct[0])
        known = set(classes)
        classes += dict.fromkeys(name for names in distinct for name in names if name not in known)
        numbers = {name: number for number, name in enumerate(classes)}
        for at, each in enumerate(contents):
            if not each.labels:
                continue
            place = posixpath.dirname(self.keys[at])
            while place and place not in lists:
                place = posixpath.dirname(place)
            own = lists.get(place) or self.settings.names or (() if lists else classes)
            if max(each.labels) >= len(own):
                cause = f"the label {max(each.labels)} is no index into the {len(own)} classes that are named for it"
                contents[at], flaws[at] = FileContent(), printable(f"{self.keys[at]}: {cause}")
            elif lists:
                contents[at] = each._replace(labels=[numbers[own[label]] for label in each.labels])
        return classes
