"""From ``open``'s arguments to the index. A copy of a dataset on another host follows the same recipe."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._dataset.samples import Access, Index
from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._formats import File, Options, folder
from imagedata._index import Row, as_arrow, digest, saved, with_notes
from imagedata._labels import Finder, Labelled, Listing, Rules, encoded, from_source
from imagedata._labels.lists import read_list
from imagedata._labels.siblings import sibling_classes
from imagedata._source import Catalog, Located, catalog_of, find, locate, unwalked
from imagedata._storage import Entry, urls


class Quirks(NamedTuple):
    """Where the frameworks' classes differ from ``open``."""

    walk: str = "always"  # a folder that a list is given for: "always", "never", or "if needed"
    under: str = ""
    like_torchvision: bool = False
    every_file: bool = False


@dataclasses.dataclass(frozen=True)
class Recipe:
    sources: list[str]
    listed: str | Listing | None  # the URL of a list file, or the user's sequence
    format: str | None
    options: Options
    rules: Rules
    walk: str

    def for_source(self) -> Options:
        """With a list, the source's own labels are not read, and `label_field` is about the list."""
        return self.options if self.listed is None else dataclasses.replace(self.options, label_field=())

    def __call__(self, access: Access) -> Index:
        listed = self._list_entry(access) if isinstance(self.listed, str) else self.listed
        if listed is not None and (index := self._unwalked(access, listed)):
            return index
        located = locate(access.storage, self.sources, self.format, self.options.limits)
        catalog = self._catalog(access, located)
        elsewhere: list[list[str]] = []
        settled = self.rules.classes or self.rules.dtype == "str" or self.rules.like_torchvision
        if len(self.sources) == 1 and listed is None and not settled:
            catalog_at = functools.partial(self._catalog_at, access)
            elsewhere = sibling_classes(access.storage, self.sources[0], catalog, catalog_at)

        def choose() -> Labelled:
            if listed is None:
                return from_source(catalog, self.rules, elsewhere)
            finder = Finder(catalog, self.rules.under)
            # Records have an image field of their own, and then the option is theirs.
            options = (
                dataclasses.replace(self.options, image_field=None)
                if catalog.notes["keyed"]
                else self.options
            )
            listing = self._listing(access, listed, finder, options)
            return Labelled(listing.rows(finder, catalog.name), listing.labels, listing.classes)

        version = listed.digest() if isinstance(listed, Listing) else listed
        return self._index(access, catalog, choose, elsewhere, located.warnings, version)

    def _list_entry(self, access: Access) -> Entry:
        assert isinstance(self.listed, str)
        if (entry := access.storage.stat(self.listed)).is_dir:
            raise SourceError(f"{urls.shown(entry.url)} is a folder, but labels= takes a list file.")
        return entry

    def _listing(
        self, access: Access, listed: Entry | Listing, finder: Finder | None, options: Options
    ) -> Listing:
        if isinstance(listed, Listing):
            return listed
        return read_list(File(access.storage, listed, listed.url), finder, self.rules, options)

    def _catalog(self, access: Access, located: Located) -> Catalog:
        return catalog_of(access.storage, located, self.format, access.options, access.unpacked)

    def _catalog_at(self, access: Access, url: str) -> Catalog:
        return self._catalog(access, locate(access.storage, [url], self.format, self.options.limits))

    def _unwalked(self, access: Access, listed: Entry | Listing) -> Index | None:
        """The index of a list over a folder that is not walked, or None if this is not such a case."""
        if self.walk == "always" or len(self.sources) > 1:
            return None
        try:
            if not (root := find(access.storage, self.sources[0]).entry).is_dir:
                return None
            listing = self._listing(access, listed, None, self.options)
            if self.walk == "if needed":  # for ids without a suffix, or a folder of shards
                access.storage.stat(
                    folder.span(root.url, listing.paths[0].as_py(), Row(0, 0, 0, 0, 0, 0)).url
                )
        except SourceError as error:
            if self.walk == "never" and not isinstance(error, SourceNotFoundError):
                raise
            return None
        catalog = unwalked(root, listing.paths, self.options, access.store)
        chosen = Labelled(np.arange(len(listing.paths)), listing.labels, listing.classes)
        return self._index(access, catalog, lambda: chosen, [], [], [listing.digest(), listing.classes])

    def _index(
        self,
        access: Access,
        catalog: Catalog,
        choose: Callable[[], Labelled],
        elsewhere: list[list[str]],
        warnings: list[str],
        version: object,
    ) -> Index:
        def build() -> pa.Table:
            where = urls.shown(self.listed) if isinstance(self.listed, str) else catalog.name
            found = encoded(choose(), self.rules, set().union(*elsewhere), where)
            columns = {"row": as_arrow(found.rows)} | (
                {} if found.labels is None else {"label": found.labels}
            )
            return with_notes(
                pa.table(columns),
                classes=found.classes,
                warnings=[*warnings, *catalog.notes["warnings"], *found.warnings],
                catalog=catalog.saved_as,
                name=catalog.name,
                places=catalog.places,
            )

        shaping = [
            dataclasses.asdict(self.options),
            dataclasses.asdict(self.rules),
            elsewhere,
            warnings,
            version,
        ]
        key = digest("samples", catalog.saved_as, catalog.name, catalog.places, shaping)
        return Index(saved(key, build, access.store), key, catalog, access)
