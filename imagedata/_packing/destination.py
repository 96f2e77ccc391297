"""The files of a packed set, which appear whole or not at all."""

import contextlib
import os
import re
import secrets
from collections.abc import Collection, Iterator

from imagedata._errors import ArgumentError, DestinationExistsError, Error, SourceNotFoundError
from imagedata._storage import Storage, urls


class Destination:
    def __init__(self, storage: Storage, url: str, shards: int | None, overwrite: bool) -> None:
        self._storage = storage
        self._overwrite = overwrite
        self._folder, name = urls.split(url)
        stem, suffix = os.path.splitext(name)
        numbered = [f"{stem}-{shard:05d}-of-{shards:05d}{suffix}" for shard in range(shards or 0)]
        self.files = [urls.join(self._folder, each) for each in numbered or [name]]
        # With any number of shards, since those of an earlier run would mix with the new ones.
        self._same_set = re.escape(stem) + r"(-[0-9]{5,}-of-[0-9]{5,})?" + re.escape(suffix)
        self._old = self._find_earlier_files()

    def refuse_among(self, sources: Collection[str]) -> None:
        if clash := set(self._old) & set(sources):
            raise ArgumentError(f"{urls.for_display(min(clash))} is being read. Pack to another name.")

    @contextlib.contextmanager
    def drafts(self) -> Iterator[list[str]]:
        """Yield hidden names to write to, and rename them afterwards.

        A crash while renaming is safe, since a numbered set of shards with a gap is refused when it is opened.
        """
        run = secrets.token_hex(4)
        drafts = [urls.join(self._folder, f".{urls.split(file)[1]}.{run}.partial") for file in self.files]
        try:
            yield drafts
            for old in self._find_earlier_files():
                if [old] != self.files:  # one file is replaced in one step
                    self._storage.remove(old)
            for draft, file in zip(drafts, self.files, strict=True):
                self._storage.rename(draft, file)
        except BaseException:
            with contextlib.suppress(Error):
                self._remove(rf"\.{self._same_set}\.{run}\.partial")
            raise
        self._remove(rf"\.{self._same_set}\.\w+\.partial")  # of runs that were killed

    def _find_earlier_files(self) -> list[str]:
        found = self._list_matching(self._same_set)
        if found and not self._overwrite:
            raise DestinationExistsError(
                f"{urls.for_display(found[0])} exists. Choose another name, or pass overwrite=True."
            )
        return found

    def _remove(self, pattern: str) -> None:
        for url in self._list_matching(pattern):
            self._storage.remove(url)

    def _list_matching(self, pattern: str) -> list[str]:
        try:
            names = self._storage.list(self._folder, depth=1)["name"].to_pylist()
        except SourceNotFoundError:
            return []
        return [urls.join(self._folder, name) for name in sorted(names) if re.fullmatch(pattern, name)]
