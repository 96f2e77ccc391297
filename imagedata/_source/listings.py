"""What a folder holds: loose images, or shards."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError
from imagedata._formats.fields import listed
from imagedata._index import paths
from imagedata._limits import Limits
from imagedata._storage import UNKNOWN, Entry, Storage, urls

SPLITS = ("train", "val", "valid", "validation", "test")

CONTAINER = (
    r"\.(zip|tar|tgz|parquet|pq|tfrecords?|tfrec)(\.(gz|bz2|xz|zst|zlib))?$"
    r"|-[0-9]+-of-[0-9]+$|(^|/)part-[rm]-[0-9]+$"  # as TensorFlow and Hadoop name shards
)
_NO_SHARD = r"(?i)\.(jsonl?|txt|md|csv|tsv|idx|index|tfindex|crc|py|ya?ml|xml|log|sh|md5|sha[0-9]*)$|/$"
_SPLIT = re.compile(rf"(?i)(?:^|[/=_.-])({'|'.join(SPLITS)})(?=[/_.0-9-]|$)")
_NUMBERED = re.compile(r"(.*-)([0-9]+)-of-([0-9]+)([^/]*)")
MOST_SHARDS = 1_000_000


class Part(NamedTuple):
    """One container file, or one folder of loose images."""

    entry: Entry
    inner: str = ""  # the folder inside the container, with its slash
    prefix: str = ""  # what its keys start with, among several parts
    listing: pa.Table | None = None  # of a folder
    certain: bool = True  # False for a file that was only found in a folder, and may be no shard

    @property
    def path(self) -> str:
        """Its path inside the source; empty if it is the whole source."""
        return self.prefix.removesuffix(self.inner).removesuffix("/")


def parts_in(
    storage: Storage, entry: Entry, format: str | None, limits: Limits, warnings: list[str]
) -> list[Part]:
    """A folder of images as one part, or a folder of shards as a part for each."""
    name = urls.shown(entry.url)
    listing = listing_of(storage, entry.url, limits, limits.nesting + 1)
    folders = listing.filter(listing["is_dir"])["name"]
    if (pc.max(pc.count_substring(folders, "/")).as_py() or 0) >= limits.nesting:
        raise SourceError(f"{name}: {limits.refusal('nesting', 'it nests its folders deeper than that')}")
    files = ~listing["is_dir"].to_numpy()
    image = paths.tree(listing["name"]).image & files
    others = listing.filter(files & ~image)
    others = others.filter(pc.invert(pc.match_substring_regex(others["name"], _NO_SHARD))).to_pylist()
    others = [row for row in others if not is_marker(row["name"])]
    containers = [row["name"] for row in others if re.search(CONTAINER, row["name"], re.IGNORECASE)]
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
    if pc.any(pc.equal(folders, "_delta_log")).as_py():
        raise SourceError(
            f"{name} is a Delta table, whose folder may still hold deleted rows. Write it as plain Parquet; or, "
            f"after a VACUUM, open {name}/**/*.parquet."
        )
    require_complete(entry.url, [row["name"] for row in others], bool)
    splits = {match[1].lower() for shard in containers if (match := _SPLIT.search(shard))}
    if len(splits) > 1:
        raise SourceError(
            f"{name} holds the splits {listed(sorted(splits))}. Open one of them, by its folder or with a "
            f"pattern such as {name}/*{min(splits)}*, and give the others its classes=."
        )
    certain = set(containers)
    return [
        Part(entry_of(storage, entry.url, row), prefix=row["name"] + "/", certain=row["name"] in certain)
        for row in others
    ]


def require_complete(source: str, names: list[str], is_meant: Callable[[str], object]) -> None:
    """Refuse a gap in a run such as ``train-00000-of-00128``, counted from 0 or from 1."""
    runs: dict[tuple[str, str, str], set[int]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        # Hugging Face may put a hash of each shard between the count and the suffix.
        tail = re.sub(r"^-\w+", "", match[4])
        runs.setdefault((match[1], match[3], tail), set()).add(int(match[2]))
    for (head, count, tail), numbers in runs.items():
        first = int(int(count) in numbers)
        absent = (n for n in range(first, first + min(int(count), MOST_SHARDS)) if n not in numbers)
        if gap := next(
            filter(is_meant, (f"{head}{n:0{len(count)}d}-of-{count}{tail}" for n in absent)), None
        ):
            raise SourceError(
                f"{urls.shown(source)}: the set is incomplete, for {urls.shown(gap)} is missing. Copy or pack it "
                "again; or, to read a part on purpose, name its shards in a list or a {000..009} range."
            )


def is_marker(name: str) -> bool:
    """Hidden files, and Hadoop's own, such as _SUCCESS and _temporary."""
    marked = any(part.startswith("_") for part in name.split("/"))
    return paths.is_hidden(name) or (marked and not paths.is_image(name))


def listing_of(storage: Storage, url: str, limits: Limits, depth: int) -> pa.Table:
    listing = storage.list(url, depth=depth)
    if len(listing) > limits.members:
        raise SourceError(f"{urls.shown(url)}: {limits.refusal('members', f'it has {len(listing):,} files')}")
    return by_name(listing)


def by_name(listing: pa.Table) -> pa.Table:
    return listing.set_column(0, "name", listing["name"].cast(pa.large_string())).sort_by("name")


def entry_of(storage: Storage, folder: str, row: dict) -> Entry:
    url = urls.join(folder, row["name"])
    return (
        storage.stat(url) if row["size"] == UNKNOWN else Entry(url, row["is_dir"], row["size"], row["stamp"])
    )
