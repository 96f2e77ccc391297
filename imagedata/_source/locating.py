"""Which files or folders a source names: a path, a path inside an archive, a glob, a range or a list."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import bracex
import pyarrow as pa
from fsspec.utils import glob_translate

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._index import paths
from imagedata._limits import Limits
from imagedata._source.access import SourceOptions
from imagedata._source.parts import (
    CONTAINER,
    MOST_SHARDS,
    Part,
    by_name,
    entry_of,
    explain_table_of,
    is_marker,
    is_unfinished,
    listing_of,
    parts_in,
    require_complete,
    without_unfinished,
)
from imagedata._storage import Entry, Storage, urls


class Located(NamedTuple):
    name: str  # for messages
    parts: list[Part]
    warnings: list[str]


def find(storage: Storage, url: str) -> Part:
    """The file or folder at `url`, or the archive that `url` goes on inside."""
    try:
        return Part(storage.stat(url))
    except SourceNotFoundError as missing:
        above, name = urls.split(url)
        while name and urls.split(above)[1]:
            try:
                entry = storage.stat(above)
            except SourceNotFoundError:
                above, name = urls.split(above)
                continue
            # A web server answers for its folders with pages.
            if entry.is_dir or (urls.scheme(url).startswith("http") and not re.search(CONTAINER, above)):
                break
            return Part(entry, url[len(above) + 1 :] + "/")
        raise missing from None


def locate(
    storage: Storage, sources: Sequence[str], options: SourceOptions, list_url: str | None = None
) -> Located:
    """`list_url` is None without labels=, and empty for a list in memory."""
    name = urls.for_display(sources[0]) + (f" and {len(sources) - 1:,} more" if len(sources) > 1 else "")
    warnings: list[str] = []
    named = [part for url in sources for part in _expand(storage, url, options.limits, warnings)]
    if unfinished := [
        part.entry.url for part in named if is_unfinished(part.entry.url) and not part.entry.is_dir
    ]:
        warnings.append(
            f"{urls.for_display(unfinished[0])} is named like a file that is still being written. Wait for the writer."
        )
    root = _common_folder([part.entry.url for part in named])
    if all(not part.entry.is_dir and paths.is_image(part.entry.url) for part in named):
        entries = [part.entry for part in named]
        columns = [[entry.url[len(root) :] for entry in entries], [False] * len(entries)]
        columns += [[entry.size for entry in entries], [entry.stamp for entry in entries]]
        listing = pa.table(columns, ["name", "is_dir", "size", "stamp"])
        return Located(name, [Part(Entry(root, True, 0, 0), listing=by_name(listing))], warnings)
    parts = []
    for part in named:
        own = f"{part.entry.url[len(root) :]}/{part.inner}" if len(named) > 1 else ""
        found = parts_in(storage, part.entry, options, list_url, warnings) if part.entry.is_dir else [part]
        parts += [each._replace(prefix=own + each.prefix) for each in found]
    if len({part.entry.is_dir for part in parts}) > 1:
        raise SourceError(f"{name}: it mixes folders of images with archives. Open each kind by itself.")
    return Located(name, parts, warnings)


def _expand(storage: Storage, url: str, limits: Limits, warnings: list[str]) -> list[Part]:
    """A name that exists is never a pattern, whatever its characters."""
    try:
        return [find(storage, url)]
    except SourceNotFoundError:
        if not re.search(r"[*?\[{]", urls.for_display(url)):
            raise
    try:
        patterns = bracex.expand(url, keep_escapes=True, limit=MOST_SHARDS)
    except bracex.ExpansionLimitException:
        raise SourceError(
            f"{urls.for_display(url)}: the range names over a million files. Narrow it."
        ) from None
    parts = []
    for pattern in patterns:
        if not re.search(r"[*?\[]", urls.for_display(pattern)):
            parts.append(find(storage, pattern))
            continue
        parts += [Part(entry) for entry in _glob(storage, pattern, limits, warnings)]
    return parts


def _glob(storage: Storage, pattern: str, limits: Limits, warnings: list[str]) -> list[Entry]:
    base, rest = urls.split(pattern)
    while re.search(r"[*?\[]", base) and not _exists(storage, base):
        base, name = urls.split(base)
        if not name:
            break
        rest = f"{name}/{rest}"
    listing = listing_of(storage, base, limits, limits.nesting if "**" in rest else rest.count("/") + 1)
    matches = re.compile(glob_translate(rest)).match
    # A shard that the pattern will match once it is whole is missing just as much.
    found = [
        row
        for row in listing.to_pylist()
        if not is_marker(row["name"])
        and (matches(row["name"]) or (is_unfinished(row["name"]) and matches(row["name"].rpartition(".")[0])))
    ]
    found = without_unfinished(base, found, warnings)
    if "**" in rest:  # its folders would bring their files a second time
        found = [row for row in found if not row["is_dir"]]
    if not found:
        raise SourceNotFoundError(f"{urls.for_display(pattern)} matches nothing. Check the pattern.")
    if text := explain_table_of(storage, base, listing):
        warnings.append(text)
    require_complete(pattern, [row["name"] for row in found], matches)
    return [entry_of(storage, base, row) for row in found]


def _exists(storage: Storage, url: str) -> bool:
    try:
        storage.stat(url)
    except SourceNotFoundError:
        return False
    return True


def _common_folder(names: list[str]) -> str:
    """With its slash; empty if they are on different storages."""
    least, greatest = min(names), max(names)
    same = next((i for i, (a, b) in enumerate(zip(least, greatest, strict=False)) if a != b), len(least))
    return least[: least.rfind("/", 0, same) + 1]
