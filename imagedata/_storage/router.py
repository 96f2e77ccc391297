"""One storage for all URLs of a dataset."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

import pyarrow as pa

from imagedata._errors import ArgumentError, SourceError
from imagedata._stats import Count, Counters
from imagedata._storage import registry
from imagedata._storage.aliases import Aliases
from imagedata._storage.base import Storage
from imagedata._storage.mounts import MountTable
from imagedata._storage.options import StorageOptions
from imagedata._storage.spans import Bytes, Entry, Span
from imagedata._storage.table import TableStorage
from imagedata._storage.urls import TABLE, endpoint, for_display


class Router:
    """Hands each call to the storage that its URL's scheme and authority name."""

    def __init__(self, options: Mapping[str, Any] | None, counters: Counters) -> None:
        self._options = StorageOptions(options)
        self._has_options = bool(options)
        self._endpoints: set[str] = set()  # of the remote URLs that were resolved
        self._counters = counters
        self._aliases = Aliases()
        self._storages: dict[str, Any] = {}
        self._mount_tables: dict[str, MountTable | None] = {}

    def resolve(self, url: str) -> str:
        """The URL to save and to pass to this router and its copies.

        What the environment supplies is spelled out, such as the cluster of ``hdfs:///``, and a
        password or signature is left with the router.
        """
        # Load any mount table now, so that later changes to the environment do not reach it.
        self._mount_table(url := registry.add_default_cluster(url, self._options))
        if self.is_remote(url):
            self._endpoints.add(endpoint(url))
        return self._aliases.hide(url)

    def refuse_unused_options(self, name: str) -> None:
        """Call this once all URLs are resolved. `name` is the one that the user probably meant to be remote."""
        if any(
            each.startswith(TABLE) for each in self._storages
        ):  # its hosts are named by data, not by the user
            self._options.require_one_recipient(self._endpoints)
        if self._has_options and not self._endpoints:
            raise ArgumentError(
                f"storage_options has no effect, since {for_display(name)} is a local path. Leave it out, or "
                "pass a URL such as hdfs:///path."
            )

    def add_table(self, url: str, table: TableStorage) -> None:
        self._storages[url] = table

    def find_table(self, url: str) -> TableStorage:
        if not isinstance(table := self._storages.get(url), TableStorage):
            raise ArgumentError(f"{for_display(url)} is no table in memory. Leave format= out.")
        return table

    def is_remote(self, url: str) -> bool:
        """Whether reads wait for a network, so that it pays to have many under way."""
        return bool(endpoint(url))

    def stat(self, url: str) -> Entry:
        if (table := self._mount_table(url)) and table.children(url):
            return Entry(url, True, 0, 0)
        real = self._resolve_for_storage(url)
        return self._storage(endpoint(real)).stat(real)._replace(url=url)

    def list(self, url: str, *, depth: int) -> pa.Table:
        if (table := self._mount_table(url)) and table.children(url):
            return table.list(self, url, depth)
        url = self._resolve_for_storage(url)
        return self._storage(endpoint(url)).list(url, depth=depth)

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[Bytes]:
        chunks = self.read_uncounted(spans, most)
        self._counters.add(Count.BYTES_READ, sum(map(len, chunks)))
        return chunks

    def read_uncounted(self, spans: Sequence[Span], most: int | None) -> Sequence[Bytes]:
        endpoints = {endpoint(url) for url in {span[0] for span in spans}}
        if self._aliases or any(map(self._mount_table, endpoints)):
            spans = [Span(self._resolve_for_storage(span[0]), *span[1:]) for span in spans]
            endpoints = {endpoint(span[0]) for span in spans}
        if len(endpoints) == 1:
            return self._storage(endpoints.pop()).read(spans, most=most)
        replies = {
            name: iter(self._storage(name).read([s for s in spans if endpoint(s[0]) == name], most=most))
            for name in endpoints
        }
        return [next(replies[endpoint(span[0])]) for span in spans]

    def create(self, url: str) -> AbstractContextManager[BinaryIO]:
        url = self._resolve_for_storage(url)
        return self._storage(endpoint(url)).create(url)

    def rename(self, url: str, to: str) -> None:
        url, to = self._resolve_for_storage(url), self._resolve_for_storage(to)
        if endpoint(url) != endpoint(to):
            raise SourceError(
                f"{for_display(url)} cannot be moved to another storage, {for_display(to)}. Copy it."
            )
        self._storage(endpoint(url)).rename(url, to)

    def remove(self, url: str) -> None:
        url = self._resolve_for_storage(url)
        self._storage(endpoint(url)).remove(url)

    def close(self) -> None:
        for storage in [*self._storages.values()]:
            storage.close()

    def _resolve_for_storage(self, url: str) -> str:
        """The URL that a storage takes: with its secrets, and outside any mount table."""
        url = self._aliases.reveal(url)
        return table.resolve(url) if (table := self._mount_table(url)) else url

    def _mount_table(self, url: str) -> MountTable | None:
        if url[:9].lower() != "viewfs://":
            return None
        if (name := endpoint(url)) not in self._mount_tables:
            self._mount_tables[name] = registry.load_mount_table(name, self._options)
        return self._mount_tables[name]

    def _storage(self, name: str) -> Storage:
        if name not in self._storages:
            self._storages.setdefault(name, registry.make_storage(name, self._options, self._counters))
        return self._storages[name]
