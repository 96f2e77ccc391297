"""Fill a shared index ahead of time, one file at a time, in any process on any host."""

import contextlib
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from imagedata._call_stack import warn_user
from imagedata._errors import ArgumentError, SourceError, SourceNotFoundError
from imagedata._opening import arguments
from imagedata._opening.arguments import PathOrUrl
from imagedata._opening.context import make_read_context
from imagedata._progress import progress
from imagedata._source import ReadContext, Scanner, locate_source
from imagedata._storage import Entry, portable_version, urls

SCAN_OPTIONS = ("storage_options", "format", "metadata_encoding", "limits")
NOTHING_TO_SHARE = (
    "it keeps the scans of archives and shards whose storage tells their version, and there are none"
)


class Indexer:
    """The files of a source, with what it takes to scan them into `folder`. It pickles."""

    def __init__(self, source: PathOrUrl | Sequence[PathOrUrl], folder: PathOrUrl, **options: Any) -> None:
        if unknown := sorted(options.keys() - set(SCAN_OPTIONS)):
            raise ArgumentError(f"a scan depends only on {', '.join(SCAN_OPTIONS)}. Leave {unknown[0]}= out.")
        self._context = context = make_read_context(folder, **options, requires_index=True)
        self._folder = urls.for_display(urls.make_absolute(folder))
        try:
            sources = arguments.parse_sources("source", source, context.storage)
            context.storage.refuse_unused_options(sources[0])
            located = locate_source(context, sources, all_splits=True)
            (url,) = arguments.parse_sources("index", folder, context.storage)
            with contextlib.suppress(SourceNotFoundError):
                if not context.storage.stat(url).is_dir:
                    raise ArgumentError(f"{self._folder} is a file. Name a folder for the index.")
        finally:
            context.close()
        self._name, entries = located.name, (shard.entry for shard in located.shards)
        self.entries = [entry for entry in entries if not entry.is_dir and portable_version(entry)]
        if not self.entries:
            raise SourceError(
                f"{self._name} needs no index, since {NOTHING_TO_SHARE}. Jobs can open it as it is."
            )
        for text in located.warnings:
            warn_user(text)

    def scan_file(self, number: int) -> int:
        """Scan one file into the folder unless it has a sound entry there, and return the number of its rows."""
        return _scan(self._context, self.entries[number])

    def run_in_processes(self, count: int) -> dict[str, Any]:
        """Scan all files in `count` processes. Threads would not help, since Python parses the headers."""
        rows, spawn = 0, multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(min(count, len(self.entries)), spawn, _init_worker, (self._context,))
        try:
            total = sum(entry.size for entry in self.entries)
            with progress(f"Indexing {self._name}", total, "Finished shards are kept.") as advance:
                for entry, found in zip(self.entries, pool.map(_scan_in_worker, self.entries), strict=True):
                    advance(entry.size)
                    rows += found
        finally:
            pool.shutdown(cancel_futures=True)
        return self.summarise(rows)

    def summarise(self, rows: int) -> dict[str, Any]:
        return {"folder": self._folder, "files": len(self.entries), "rows": rows}


def _scan(context: ReadContext, entry: Entry) -> int:
    return len(Scanner(context, urls.for_display(entry.url), [entry]).share(entry).rows)


_worker_context: list[ReadContext] = []  # in a worker process, so that its connections serve all its files


def _init_worker(context: ReadContext) -> None:
    _worker_context.append(context)


def _scan_in_worker(entry: Entry) -> int:
    return _scan(_worker_context[0], entry)
