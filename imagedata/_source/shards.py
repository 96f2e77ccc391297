"""What a folder holds: loose images, or shards."""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata import _formats as formats
from imagedata._errors import SourceError, printable
from imagedata._formats.field_names import quote
from imagedata._index import as_arrow, as_numpy, paths
from imagedata._limits import Limits
from imagedata._source.compression import is_compressed
from imagedata._source.context import SourceOptions
from imagedata._source.splits import SPLITS
from imagedata._storage import UNKNOWN, Entry, Storage, urls

_SHARD_NAME = r"(?i)-[0-9]+-of-[0-9]+$|(^|/)part-[rm]-[0-9]+$"  # as TensorFlow and Hadoop name shards
_NO_SHARD = "|".join(
    [
        r"(?i)\.(jsonl?|txt|md|csv|tsv|crc|py|ya?ml|xml|log|sh|md5|sha[0-9]*)(\.gz)?$",
        *(format.companions for format in formats.FORMATS.values() if format.companions),
    ]
)
# As hdfs dfs -put, Flume, Flink, browsers and copying tools name a file until it is whole.
_UNFINISHED = r"(?i)\.(_COPYING_|tmp|inprogress(\.[^/]*)?|part|partial|crdownload|filepart)$"
_SPLIT = re.compile(rf"(?i)(?:^|[/=_.-])({'|'.join(SPLITS)})(?=[/_.0-9-]|$)")
_NUMBERED = re.compile(r"(.*-)([0-9]+)-of-([0-9]+)([^/]*)")
MOST_SHARDS = 1_000_000


class Shard(NamedTuple):
    """One container file of a source, or one folder of loose images."""

    entry: Entry
    inner: str = ""  # the folder inside the container, with its slash
    prefix: str = ""  # what its keys start with, among several shards
    listing: pa.Table | None = None  # of a folder
    certain: bool = True  # False for a file that was only found in a folder, and may be no shard

    @property
    def path(self) -> str:
        """Its path inside the source; empty if it is the whole source."""
        return self.prefix.removesuffix(self.inner).removesuffix("/")


def find_shards(
    storage: Storage,
    entry: Entry,
    options: SourceOptions,
    list_url: str | None,
    warnings: list[str],
    *,
    all_splits: bool = False,
) -> list[Shard]:
    """A folder of images as one shard, or else the containers in the folder.

    `list_url` is None without labels=, and empty for a list in memory.
    """
    name, format, limits = urls.for_display(entry.url), options.format, options.limits
    listing = list_folder(storage, entry.url, limits, limits.nesting + 1)
    folders = listing.filter(listing["is_dir"])["name"]
    slashes = pc.max(pc.count_substring(folders, "/")).as_py() or 0
    limits.check("nesting", slashes + 1, "it nests its folders {} deep", name)
    files = ~as_numpy(listing["is_dir"])
    image = paths.build_tree(listing["name"]).image & files
    others = listing.filter(as_arrow(files & ~image))
    others = others.filter(pc.invert(pc.match_substring_regex(others["name"], _NO_SHARD))).to_pylist()
    others = [
        row for row in others if not is_marker(row["name"]) and urls.join(entry.url, row["name"]) != list_url
    ]
    others = drop_unfinished(entry.url, others, warnings)
    containers = [row["name"] for row in others if is_container_name(row["name"])]
    images = int(np.count_nonzero(image))
    loose = formats.FORMATS[format].is_loose if format else images > len(containers) or not others
    if not (loose or format or containers) and list_url is not None:  # a list may name images of any suffix
        loose = not any(_is_container(storage, entry.url, row) for row in others[:: len(others) // 8 + 1])
    if containers and images and not format:
        taken, left = ("images", "archives") if loose else ("archives", "images")
        warnings.append(
            f"{name} holds both images and archives ({quote(containers, 2)}). Its {taken} are read and its "
            f"{left} are not. Pass format= to choose."
        )
    if loose:
        return [Shard(entry, listing=listing)]
    if format:
        wanted = formats.FORMATS[format]
        others = [row for row in others if formats.find_by_suffix(row["name"]) in (None, wanted)]
    if not others:
        raise SourceError(f"{name}: the folder holds no {format} files. Check the path and format=.")
    require_complete(entry.url, [row["name"] for row in others], bool)
    if not all_splits:
        _refuse_splits(name, containers)
    certain = set(containers)
    return [
        Shard(make_entry(storage, entry.url, row), prefix=row["name"] + "/", certain=row["name"] in certain)
        for row in others
    ]


def drop_unfinished(folder: str, rows: list[dict], warnings: list[str]) -> list[dict]:
    unfinished = {row["name"] for row in rows if is_unfinished(row["name"])}
    if unfinished:
        warnings.append(
            f"{urls.for_display(folder)}: {quote(sorted(unfinished), 10)} left out, since such a name marks a file "
            "that is still being written. Wait for the writer, or delete what it left."
        )
    return [row for row in rows if row["name"] not in unfinished]


def is_container_name(name: str) -> bool:
    return bool(formats.find_by_suffix(name) or re.search(_SHARD_NAME, name))


def is_unfinished(name: str) -> bool:
    return re.search(_UNFINISHED, name) is not None


def _is_container(storage: Storage, folder: str, row: dict) -> bool:
    entry = make_entry(storage, folder, row)
    head = bytes(formats.File(storage, entry, entry.url).at(0, 512))
    return bool(formats.sniff(head)) or is_compressed(head)


def _refuse_splits(name: str, shards: list[str]) -> None:
    splits = {match[1].lower(): match for shard in shards if (match := _SPLIT.search(shard))}
    if len(splits) < 2:
        return
    match = splits.get("train") or splits[min(splits)]
    above, below = posixpath.dirname(match.string[: match.end()]), match.string[match.end() :]
    example = (
        match.string[: match.end() + below.index("/")]
        if "/" in below
        else posixpath.join(above, f"*{match[1]}*")
    )
    raise SourceError(
        f"{name} holds the splits {quote(sorted(splits))}. Open one of them, such as "
        f"{name}/{printable(example)}, and give the others its classes=."
    )


def require_complete(source: str, names: list[str], is_meant: Callable[[str], object]) -> None:
    """Refuse a gap in a series such as ``train-00000-of-00128``, counted from 0 or from 1."""
    series: dict[tuple[str, str, str], set[int]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        # Hugging Face may put a hash of each shard between the count and the suffix.
        tail = re.sub(r"^-\w+", "", match[4])
        series.setdefault((match[1], match[3], tail), set()).add(int(match[2]))
    for (head, count, tail), numbers in series.items():
        first = int(int(count) in numbers)
        absent = (n for n in range(first, first + min(int(count), MOST_SHARDS)) if n not in numbers)
        if gap := next(
            filter(is_meant, (f"{head}{n:0{len(count)}d}-of-{count}{tail}" for n in absent)), None
        ):
            raise SourceError(
                f"{urls.for_display(source)}: the set is incomplete, for {urls.for_display(gap)} is missing. Copy "
                "or pack it "
                "again; or, to read some on purpose, name its shards in a list or a {000..009} range."
            )


def is_marker(name: str) -> bool:
    """Hidden files, and Hadoop's own, such as _SUCCESS and _temporary."""
    marked = any(step.startswith("_") for step in name.split("/"))
    return paths.is_hidden(name) or (marked and not paths.is_image(name))


def list_folder(storage: Storage, url: str, limits: Limits, depth: int) -> pa.Table:
    listing = storage.list(url, depth=depth)
    limits.check("members", len(listing), "it has {:,} files", urls.for_display(url))
    return sort_by_name(listing)


def sort_by_name(listing: pa.Table) -> pa.Table:
    return listing.set_column(0, "name", listing["name"].cast(pa.large_string())).sort_by("name")


def make_entry(storage: Storage, folder: str, row: dict) -> Entry:
    url = urls.join(folder, row["name"])
    return (
        storage.stat(url) if row["size"] == UNKNOWN else Entry(url, row["is_dir"], row["size"], row["stamp"])
    )
