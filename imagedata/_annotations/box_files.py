"""A file of objects for each image: Pascal VOC's XML, YOLO's text or LabelMe's JSON."""

import contextlib
import functools
import posixpath
from collections.abc import Sequence

import numpy as np

from imagedata._annotations import yolo
from imagedata._annotations.base import MOST_NAMED, UNPAIRED, PairedTargets, SamplesToPair, TargetOptions
from imagedata._annotations.columns import index_objects, read_corners
from imagedata._annotations.file_reader import LABELME, SUFFIXES, VOC, YOLO, FileReader
from imagedata._annotations.pairing import make_urls, pair_by_path, stem_of
from imagedata._errors import ArgumentError, SourceError, SourceNotFoundError, printable
from imagedata._formats import folder
from imagedata._formats.field_names import quote
from imagedata._index import as_numpy, digest, paths
from imagedata._source import Catalog, SmallFile, locate_source, open_catalog
from imagedata._storage import UNKNOWN, urls


class BoxFiles:
    catalog = None

    def __init__(self, sources: Sequence[str], images: Catalog, options: TargetOptions) -> None:
        if options.box_format:
            raise ArgumentError(
                "VOC, YOLO and LabelMe files have their own form of box. Leave box_format= out."
            )
        self._options, self._context = options, images.context.for_other_source()
        self._settings_files = [
            SmallFile.at(self._context, url) for url in sources if yolo.is_settings_file(url)
        ]
        if len(self._settings_files) > 1:
            raise ArgumentError("boxes= takes one data.yaml or file of names. Join several sets with concat.")
        folders = [url for url in sources if not yolo.is_settings_file(url)]
        self._files = self._open(folders) if folders else self._find_labels_of(images)
        rows = self._files.rows_in_source()
        self._rows = {
            key: row
            for key, row in zip(self._files.keys(rows).to_pylist(), rows.tolist(), strict=True)
            if (key.lower().endswith(SUFFIXES) or yolo.is_settings_file(key)) and not paths.is_hidden(key)
        }

    @functools.cached_property
    def version(self) -> list[object]:
        """The catalog's key, and the time of each file for which the listing gave none, so that an edit is noticed."""
        files, stamps = self._files, as_numpy(self._files.table["check"])
        unstamped = (row for row in self._rows.values() if files.format.is_loose and stamps[row] == UNKNOWN)
        found = (
            folder.make_url(files.entries[files.file_of[row]].url, files.names[row]) for row in unstamped
        )
        return [
            files.ref,
            self._settings_files,
            digest([files.context.storage.stat(url)[2:] for url in found]),
        ]

    def pair_with_samples(self, samples: SamplesToPair) -> PairedTargets:
        name, images = self._files.name, samples.images.keys(samples.rows).to_pylist()
        reader = FileReader(self._files, self._rows, self._choose_suffix(images), samples, self._options)
        keys, warnings = reader.keys, []
        if reader.suffix == YOLO:
            reader.settings = self._read_settings(reader)
            warnings += _check_splits(reader.settings, samples)
        chosen = self._pair(samples, images, keys)
        spare = np.setdiff1d(np.arange(len(keys)), chosen).tolist()
        paired = chosen != UNPAIRED
        # YOLO needs no file for an image without objects.
        if reader.suffix == YOLO and samples.rules.missing == "error" and paired.any() and not paired.all():
            if not samples.keep_unpaired:
                self._refuse_lost_files(samples, images, chosen, reader)
            if paired.mean() < 0.5:
                warnings.append(
                    f"{samples.images.name}: {np.count_nonzero(~paired):,} of {len(paired):,} images have no file in "
                    f'{name}, and so no boxes. Pass missing_label="drop" to leave them out, or add empty files.'
                )
            chosen = np.where(paired, chosen, len(keys))
        kept = samples.keep_paired(chosen != UNPAIRED, f"annotation in {name}")
        # Text files without an image may be anything, such as lists. All other files count for the classes.
        found = reader.read_all(set(spare) if reader.suffix == YOLO else set())
        corners = read_corners(found, self._context.options.limits)
        result = index_objects(found, corners, samples, chosen, kept, self._options)
        unpaired = [] if samples.is_listed else [keys[at] for at in spare[:MOST_NAMED]]
        return result._replace(
            info=result.info._replace(unpaired=unpaired), warnings=[*warnings, *result.warnings]
        )

    def _open(self, sources: Sequence[str]) -> Catalog:
        return open_catalog(self._context, locate_source(self._context, sources, ""))

    def _find_labels_of(self, images: Catalog) -> Catalog:
        """The folder "labels" that matches the images' folder, or else the images' own source."""
        places = zip(images.entries, images.inner_folders, strict=True)
        own = [urls.join(entry.url, inner).removesuffix("/") for entry, inner in places]
        if (swapped := list(map(yolo.swap_images_for_labels, own))) != own:
            with contextlib.suppress(SourceNotFoundError):
                return self._open(swapped)
        return images

    def _choose_suffix(self, images: list[str]) -> str:
        """The kind of file that is named like most images, or else the most frequent."""
        found = {
            suffix: [
                key for key in self._rows if key.lower().endswith(suffix) and not yolo.is_names_file(key)
            ]
            for suffix in ([YOLO] if self._settings_files else SUFFIXES)
        }
        kinds = [suffix for suffix, keys in found.items() if keys]
        if len(kinds) == 1 and kinds != [LABELME]:
            return kinds[0]
        names = {posixpath.basename(stem_of(key)) for key in images}

        def count(suffix: str) -> tuple[int, int]:
            fitting = sum(posixpath.basename(stem_of(key)) in names for key in found[suffix])
            return fitting, len(found[suffix]) - (suffix == LABELME)  # one .json is likely COCO's

        if kinds and any(count(best := max(kinds, key=count))):
            return best
        held = quote(self._files.keys(self._files.rows_in_source()[-3:]).to_pylist()) or "none"
        remedy = (
            "Pass boxes= as a list of that file and the folder of the labels"
            if self._settings_files
            else "Pass boxes= with the folder of those or of LabelMe's files, or with one COCO .json file"
        )
        raise SourceError(f"{self._files.name} holds no .xml or .txt files, only such as {held}. {remedy}.")

    def _read_settings(self, reader: FileReader) -> yolo.Settings:
        """Those of the file that was named, or else of the one data.yaml among the files."""
        for file in self._settings_files:
            return yolo.parse_settings(
                file.name, reader.decode(file.name, b"".join(file.blocks(self._context)))
            )
        found = [key for key in self._rows if posixpath.basename(key) == "data.yaml"]
        if len(found) != 1:
            return yolo.Settings()
        return yolo.parse_settings(f"{self._files.name}: {printable(found[0])}", *reader.read_texts(found))

    def _pair(self, samples: SamplesToPair, images: list[str], keys: list[str]) -> np.ndarray:
        """Each image's file. One beside it, or in the matching folder "labels", comes before any likeness of paths."""
        theirs = make_urls(self._files, np.array([self._rows[key] for key in keys])).to_pylist()
        places = {stem_of(url): at for at, url in enumerate(theirs)}
        mine = map(stem_of, make_urls(samples.images, samples.rows).to_pylist())
        exact = np.array(
            [places.get(yolo.swap_images_for_labels(url), places.get(url, UNPAIRED)) for url in mine]
        )
        used = exact[exact != UNPAIRED]
        if len(used) and len(np.unique(used)) == len(used):
            return exact
        remedy = "Pass boxes= with the folder of one"
        return pair_by_path(self._files.name, images, keys, list(map(stem_of, keys)), remedy)

    def _refuse_lost_files(
        self, samples: SamplesToPair, images: list[str], chosen: np.ndarray, reader: FileReader
    ) -> None:
        """An image without a file is not taken to be empty if a file without an image may be its own."""
        folders: dict[str, set[str]] = {}  # for each folder of images, those that hold their files
        for image, at in zip(images, chosen.tolist(), strict=True):
            own = folders.setdefault(posixpath.dirname(image), set())
            own.update([] if at == UNPAIRED else [posixpath.dirname(reader.keys[at])])
        lacking = {posixpath.dirname(images[at]): images[at] for at in np.flatnonzero(chosen == UNPAIRED)}
        for key in self._rows.keys() & {
            stem_of(images[at]) + VOC for at in np.flatnonzero(chosen == UNPAIRED)
        }:
            raise SourceError(
                f"{self._files.name}: it has YOLO files, but '{printable(key)}' is VOC's, and its image has no other. "
                "Convert or remove it."
            )
        suspects = {place: image for own, image in lacking.items() for place in folders[own]}
        alone, used = (
            next((image for own, image in lacking.items() if not folders[own]), None),
            set().union(*folders.values()),
        )
        others = np.setdiff1d(samples.images.rows_in_source(), samples.rows)
        unlisted = {
            posixpath.basename(stem_of(key))
            for key in samples.images.keys(others).to_pylist()
            if paths.is_image(key)
        }
        for at in np.setdiff1d(np.arange(len(reader.keys)), chosen).tolist():
            place, stem = posixpath.split(stem_of(key := reader.keys[at]))
            owner = suspects.get(place) if place in used else alone
            if owner and stem not in unlisted and reader.holds_objects(key):
                raise SourceError(
                    f"{self._files.name}: '{printable(key)}' fits no image, and '{printable(owner)}' has no file. If "
                    "they belong together, name them and their folders alike. Otherwise give the image an empty file, "
                    'or pass missing_label="drop" to leave it out.'
                )


def _check_splits(settings: yolo.Settings, samples: SamplesToPair) -> list[str]:
    found = "\n".join(make_urls(samples.images, samples.rows).to_pylist()) if settings.splits else ""
    if samples.is_listed or sum(f"/{split}/" in found for split in set(settings.splits)) < 2:
        return []
    return [
        f"{samples.images.name} holds both {quote(settings.splits)}, and they are mixed. Open each by itself."
    ]
