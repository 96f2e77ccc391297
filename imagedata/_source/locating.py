"""Which files or folders a source names: a path, a path inside an archive, a glob, a range or a list."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import bracex
import pyarrow as pa

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._index import paths
from imagedata._limits import Limits
from imagedata._source.context import ReadContext
from imagedata._source.shards import (
    MOST_SHARDS,
    Shard,
    drop_unfinished,
    find_shards,
    is_container_name,
    is_marker,
    is_unfinished,
    list_folder,
    make_entry,
    require_complete,
    sort_by_name,
)
from imagedata._source.tables import select_live_shards
from imagedata._storage import UNKNOWN, Entry, Storage, urls


class LocatedSource(NamedTuple):
    name: str  # for messages
    shards: list[Shard]
    warnings: list[str]


def locate_path(storage: Storage, url: str) -> Shard:
    """The file or folder at `url`. If `url` leads into an archive, that archive with the path inside it."""
    try:
        return Shard(storage.stat(url))
    except SourceNotFoundError as missing:
        above, name = urls.split(url)
        while name and urls.split(above)[1]:
            try:
                entry = storage.stat(above)
            except SourceNotFoundError:
                above, name = urls.split(above)
                continue
            # A web server answers for its folders with pages.
            if entry.is_dir or (urls.scheme(url).startswith("http") and not is_container_name(above)):
                break
            return Shard(entry, url[len(above) + 1 :] + "/")
        raise missing from None


def locate_source(
    context: ReadContext,
    sources: Sequence[str],
    list_url: str | None = None,
    *,
    all_splits: bool = False,
) -> LocatedSource:
    """Expand a source into its files or folders.

    `list_url` is the URL of the list file, which is no shard. It is None without labels=, and empty for a list in
    memory. A folder with the shards of several splits is refused, unless `all_splits` are wanted.
    """
    name = urls.for_display(sources[0]) + (f" and {len(sources) - 1:,} more" if len(sources) > 1 else "")
    storage, options, warnings = context.storage, context.options, list[str]()
    named = [shard for url in sources for shard in _expand(storage, url, options.limits, warnings)]
    if unfinished := [
        shard.entry.url for shard in named if is_unfinished(shard.entry.url) and not shard.entry.is_dir
    ]:
        warnings.append(
            f"{urls.for_display(unfinished[0])} is named like a file that is still being written. Wait for the writer."
        )
    root = _common_folder([shard.entry.url for shard in named])
    if all(not shard.entry.is_dir and paths.is_image(shard.entry.url) for shard in named):
        # As in a folder's listing, a local file gets no version, since its size and time alone may deceive a cache.
        is_local = root.startswith("/")
        entries = [
            Entry(shard.entry.url, False, UNKNOWN, UNKNOWN) if is_local else shard.entry for shard in named
        ]
        columns = [[entry.url[len(root) :] for entry in entries], [False] * len(entries)]
        columns += [[entry.size for entry in entries], [entry.stamp for entry in entries]]
        listing = pa.table(columns, ["name", "is_dir", "size", "stamp"])
        return LocatedSource(name, [Shard(Entry(root, True, 0, 0), listing=sort_by_name(listing))], warnings)
    shards = []
    for shard in named:
        own = f"{shard.entry.url[len(root) :]}/{shard.inner}" if len(named) > 1 else ""
        found = (
            find_shards(storage, shard.entry, options, list_url, warnings, all_splits=all_splits)
            if shard.entry.is_dir
            else [shard]
        )
        shards += [each._replace(prefix=own + each.prefix) for each in found]
    if len({shard.entry.is_dir for shard in shards}) > 1:
        raise SourceError(f"{name}: it mixes folders of images with archives. Open each kind by itself.")
    return LocatedSource(name, select_live_shards(context, shards, sources), warnings)


def _expand(storage: Storage, url: str, limits: Limits, warnings: list[str]) -> list[Shard]:
    """The shards that one path or pattern names. A path that exists is never taken for a pattern."""
    try:
        return [locate_path(storage, url)]
    except SourceNotFoundError:
        if not re.search(r"[*?\[{]", urls.for_display(url)):
            raise
    try:
        patterns = bracex.expand(url, keep_escapes=True, limit=MOST_SHARDS)
    except bracex.ExpansionLimitException:
        raise SourceError(
            f"{urls.for_display(url)}: the range names over a million files. Narrow it."
        ) from None
    shards = []
    for pattern in patterns:
        if not re.search(r"[*?\[]", urls.for_display(pattern)):
            shards.append(locate_path(storage, pattern))
            continue
        shards += [Shard(entry) for entry in _glob(storage, pattern, limits, warnings)]
    return shards


def _glob(storage: Storage, pattern: str, limits: Limits, warnings: list[str]) -> list[Entry]:
    base, rest = urls.split(pattern)
    while re.search(r"[*?\[]", base) and not _exists(storage, base):
        base, name = urls.split(base)
        if not name:
            break
        rest = f"{name}/{rest}"
    listing = list_folder(storage, base, limits, limits.nesting if "**" in rest else rest.count("/") + 1)
    from fsspec.utils import glob_translate  # only patterns pay for this import

    matches = re.compile(glob_translate(rest)).match
    # Also match shards that are still being written under a temporary name, in order to warn of them.
    found = [
        row
        for row in listing.to_pylist()
        if not is_marker(row["name"])
        and (matches(row["name"]) or (is_unfinished(row["name"]) and matches(row["name"].rpartition(".")[0])))
    ]
    found = drop_unfinished(base, found, warnings)
    if "**" in rest:  # its folders would bring their files a second time
        found = [row for row in found if not row["is_dir"]]
    if not found:
        raise SourceNotFoundError(f"{urls.for_display(pattern)} matches nothing. Check the pattern.")
    require_complete(pattern, [row["name"] for row in found], matches)
    return [make_entry(storage, base, row) for row in found]


def _exists(storage: Storage, url: str) -> bool:
    try:
        storage.stat(url)
    except SourceNotFoundError:
        return False
    return True


def _common_folder(names: list[str]) -> str:
    """The folder that holds all these URLs, with its slash. It is empty if they are on different storages."""
    start = paths.shared_start(names) if names else ""
    return start[: start.rfind("/") + 1]
