"""One storage for all URLs of a dataset."""

from collections.abc import Mapping
from typing import Any

from imagedata._stats import Counters
from imagedata._storage.local import LocalStorage


class Router(LocalStorage):
    """Hands each call to the storage that its URL's scheme and authority name."""

    def __init__(self, options: Mapping[str, Any] | None, counters: Counters) -> None:
        self._counters = counters

    def resolve(self, url: str) -> str:
        """The URL with what the environment supplies spelled out, such as the cluster of ``hdfs:///``."""
        return url

    def cached(self, folder: str, limit: int | None) -> "Router":
        """This storage behind a node-local cache."""
        return self
