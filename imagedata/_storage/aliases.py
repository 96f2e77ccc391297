"""Aliases for URLs that hold a password or a signature, so that no saved index does."""

import hashlib
import re

from imagedata._storage.urls import endpoint, scheme


class Aliases:
    """Takes secrets out of URLs and puts them back. The secrets travel in pickles, but are never saved."""

    def __init__(self) -> None:
        self._endpoints: dict[str, str] = {}
        self._queries: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self._endpoints or self._queries)

    def hide(self, url: str) -> str:
        """The URL without its password, and with a hash for its query, which may be what names the file."""
        real = endpoint(url)
        if (alias := re.sub(r"(://[^:]*):.*@", r"\1@", real)) != real:
            self._endpoints[alias] = real
            url = alias + url[len(real) :]
        path, _, query = url.partition("?")
        if query and scheme(url) in ("http", "https") and query not in self._queries:
            self._queries[alias := hashlib.sha256(query.encode()).hexdigest()[:32]] = query
            url = f"{path}?{alias}"
        return url

    def reveal(self, url: str) -> str:
        """The real URL for one from `hide`, or for one above or below it."""
        if (alias := endpoint(url)) in self._endpoints:
            url = self._endpoints[alias] + url[len(alias) :]
        path, _, alias = url.partition("?")
        return f"{path}?{self._queries[alias]}" if alias in self._queries else url
