"""Which files or folders a source names: a path, a path inside an archive, a glob, a range or a list."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import bracex
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.utils import glob_translate

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._formats.fields import listed
from imagedata._index import paths
from imagedata._limits import Limits
from imagedata._storage import UNKNOWN, Entry, Storage, urls

SPLITS = ("train", "val", "valid", "validation", "test")

_CONTAINER = (
    r"\.(zip|tar|tgz|parquet|pq|tfrecords?|tfrec)(\.(gz|bz2|xz|zst|zlib))?$"
    r"|-[0-9]+-of-[0-9]+$|(^|/)part-[rm]-[0-9]+$"  # as TensorFlow and Hadoop name shards
)
_NO_SHARD = r"(?i)\.(jsonl?|txt|md|csv|tsv|idx|index|tfindex|crc|py|ya?ml|xml|log|sh|md5|sha[0-9]*)$|/$"
_SPLIT = re.compile(rf"(?i)(?:^|[/=_.-])({'|'.join(SPLITS)})(?=[/_.-]|$)")
_NUMBERED = re.compile(r"(.*-)([0-9]+)-of-([0-9]+)([^/]*)")
_MOST_EXPANSIONS = 1_000_000


class Part(NamedTuple):
    """One container file, or one folder of loose images."""

    entry: Entry
    inner: str = ""  # the folder inside the container, with its slash
    prefix: str = ""  # what its keys start with, among several parts
    listing: pa.Table | None = None  # of a folder
    certain: bool = True  # False for a file that was only found in a folder, and may be no shard


class Located(NamedTuple):
    name: str  # for messages
    parts: list[Part]
    warnings: list[str]
    folder: str | None = None  # its URL, if the source is one folder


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
            if entry.is_dir or (urls.scheme(url).startswith("http") and not re.search(_CONTAINER, above)):
                break
            return Part(entry, url[len(above) + 1 :] + "/")
        raise missing from None


def locate(storage: Storage, sources: Sequence[str], format: str | None, limits: Limits) -> Located:
    name = urls.shown(sources[0]) + (f" and {len(sources) - 1:,} more" if len(sources) > 1 else "")
    warnings: list[str] = []
    named = [part for url in sources for part in _expanded(storage, url, limits)]
    root = _common_folder([part.entry.url for part in named])
    if all(not part.entry.is_dir and paths.is_image(part.entry.url) for part in named):
        entries = [part.entry for part in named]
        columns = [[entry.url[len(root) :] for entry in entries], [False] * len(entries)]
        columns += [[entry.size for entry in entries], [entry.stamp for entry in entries]]
        listing = pa.table(columns, ["name", "is_dir", "size", "stamp"])
        return Located(name, [Part(Entry(root, True, 0, 0), listing=_sorted(listing))], warnings)
    parts = []
    for part in named:
        own = f"{part.entry.url[len(root) :]}/{part.inner}" if len(named) > 1 else ""
        found = _folder(storage, part.entry, format, limits, warnings) if part.entry.is_dir else [part]
        parts += [each._replace(prefix=own + each.prefix) for each in found]
    if len({part.entry.is_dir for part in parts}) > 1:
        raise SourceError(f"{name}: it mixes folders of images with archives. Open each kind by itself.")
    return Located(
        name, parts, warnings, named[0].entry.url if len(named) == 1 and named[0].entry.is_dir else None
    )


def _expanded(storage: Storage, url: str, limits: Limits) -> list[Part]:
    """A name that exists is never a pattern, whatever its characters."""
    try:
        return [find(storage, url)]
    except SourceNotFoundError:
        if not re.search(r"[*?\[{]", urls.shown(url)):
            raise
    try:
        patterns = bracex.expand(url, keep_escapes=True, limit=_MOST_EXPANSIONS)
    except bracex.ExpansionLimitException:
        raise SourceError(f"{urls.shown(url)}: the range names over a million files. Narrow it.") from None
    parts = []
    for pattern in patterns:
        if not re.search(r"[*?\[]", urls.shown(pattern)):
            parts.append(find(storage, pattern))
            continue
        parts += [Part(entry) for entry in _glob(storage, pattern, limits)]
    return parts


def _glob(storage: Storage, pattern: str, limits: Limits) -> list[Entry]:
    base, rest = urls.split(pattern)
    while re.search(r"[*?\[]", base) and not _exists(storage, base):
        base, name = urls.split(base)
        if not name:
            break
        rest = f"{name}/{rest}"
    listing = _listing(storage, base, limits, limits.nesting if "**" in rest else rest.count("/") + 1)
    matches = re.compile(glob_translate(rest)).match
    found = [row for row in listing.to_pylist() if matches(row["name"]) and not _is_marker(row["name"])]
    if "**" in rest:  # its folders would bring their files a second time
        found = [row for row in found if not row["is_dir"]]
    if not found:
        raise SourceNotFoundError(f"{urls.shown(pattern)} matches nothing. Check the pattern.")
    _require_complete(pattern, [row["name"] for row in found], matches)
    return [_entry(storage, base, row) for row in found]


def _exists(storage: Storage, url: str) -> bool:
    try:
        storage.stat(url)
    except SourceNotFoundError:
        return False
    return True


def _is_marker(name: str) -> bool:
    """Hidden files, and Hadoop's own, such as _SUCCESS and _temporary."""
    marked = any(part.startswith("_") for part in name.split("/"))
    return paths.is_hidden(name) or (marked and not paths.is_image(name))


def _listing(storage: Storage, url: str, limits: Limits, depth: int) -> pa.Table:
    listing = storage.list(url, depth=depth)
    if len(listing) > limits.members:
        raise SourceError(f"{urls.shown(url)}: {limits.refusal('members', f'it has {len(listing):,} files')}")
    return _sorted(listing)


def _sorted(listing: pa.Table) -> pa.Table:
    return listing.set_column(0, "name", listing["name"].cast(pa.large_string())).sort_by("name")


def _entry(storage: Storage, folder: str, row: dict) -> Entry:
    url = urls.join(folder, row["name"])
    return (
        storage.stat(url) if row["size"] == UNKNOWN else Entry(url, row["is_dir"], row["size"], row["stamp"])
    )


def _folder(
    storage: Storage, entry: Entry, format: str | None, limits: Limits, warnings: list[str]
) -> list[Part]:
    """A folder of images as one part, or a folder of shards as a part for each."""
    name = urls.shown(entry.url)
    listing = _listing(storage, entry.url, limits, limits.nesting + 1)
    folders = listing.filter(listing["is_dir"])["name"]
    if (pc.max(pc.count_substring(folders, "/")).as_py() or 0) >= limits.nesting:
        raise SourceError(f"{name}: {limits.refusal('nesting', 'it nests its folders deeper than that')}")
    files = ~listing["is_dir"].to_numpy()
    image = paths.tree(listing["name"]).image & files
    others = listing.filter(files & ~image)
    others = others.filter(pc.invert(pc.match_substring_regex(others["name"], _NO_SHARD))).to_pylist()
    others = [row for row in others if not _is_marker(row["name"])]
    containers = [row["name"] for row in others if re.search(_CONTAINER, row["name"], re.IGNORECASE)]
    images = int(np.count_nonzero(image))
    loose = format == "folder" if format else images > len(containers) or not others
    if containers and images and not format:
        taken, left = ("images", "archives") if loose else ("archives", "images")
        warnings.append(
            f"{name} holds both images and archives ({listed(containers, 2)}). Its {taken} are read and its "
            f"{left} are not. Pass format= to choose."
        )
    if loose:
        return [Part(entry, listing=listing)]
    if not others:
        raise SourceError(f"{name}: the folder holds no {format} files. Check the path and format=.")
    _require_complete(entry.url, [row["name"] for row in others], bool)
    splits = {match[1].lower() for shard in containers if (match := _SPLIT.search(shard))}
    if len(splits) > 1:
        raise SourceError(
            f"{name} holds the splits {listed(sorted(splits))}. Open one of them, by its folder or with a "
            f"pattern such as {name}/*{min(splits)}*."
        )
    certain = set(containers)
    return [
        Part(_entry(storage, entry.url, row), prefix=row["name"] + "/", certain=row["name"] in certain)
        for row in others
    ]


def _require_complete(source: str, names: list[str], is_meant: Callable[[str], object]) -> None:
    """Refuse a gap in a run such as ``train-00000-of-00128``, counted from 0 or from 1."""
    runs: dict[tuple[str, str, str], set[int]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        # Hugging Face may put a hash of each shard between the count and the suffix.
        tail = re.sub(r"^-\w+", "", match[4])
        runs.setdefault((match[1], match[3], tail), set()).add(int(match[2]))
    for (head, count, tail), numbers in runs.items():
        first = int(int(count) in numbers)
        absent = (n for n in range(first, first + min(int(count), _MOST_EXPANSIONS)) if n not in numbers)
        if gap := next(
            filter(is_meant, (f"{head}{n:0{len(count)}d}-of-{count}{tail}" for n in absent)), None
        ):
            raise SourceError(
                f"{urls.shown(source)}: the set is incomplete, for {urls.shown(gap)} is missing. Copy or pack it "
                "again; or, to read a part on purpose, name its shards in a list or a {000..009} range."
            )


def _common_folder(names: list[str]) -> str:
    """With its slash; empty if they are on different storages."""
    least, greatest = min(names), max(names)
    same = next((i for i, (a, b) in enumerate(zip(least, greatest, strict=False)) if a != b), len(least))
    return least[: least.rfind("/", 0, same) + 1]
