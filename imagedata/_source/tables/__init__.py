"""Tables whose folders also hold deleted, outdated or uncommitted files. Their logs say which files are live."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, NoReturn

from imagedata import _formats as formats
from imagedata._errors import SourceError
from imagedata._source.context import ReadContext
from imagedata._source.scanning import map_files
from imagedata._source.shards import Shard
from imagedata._source.tables import delta, iceberg, shard_lists, spark_sink
from imagedata._source.tables.base import REWRITE
from imagedata._storage import Storage, urls

# Folders between a table's top and its files: partitions, Iceberg's "data", and the random prefixes of object stores.
_INSIDE = re.compile(r".*=.*|data|[0-9]+|[0-9A-Za-z]{2}")


class _Table(NamedTuple):
    top: str  # its folder
    list_live_files: Callable[
        [ReadContext, str], Collection[str] | None
    ]  # relative to the folder; None for all


def select_live_shards(context: ReadContext, shards: list[Shard], sources: Sequence[str]) -> list[Shard]:
    """The shards without the files that lie in a table, but are not among its live ones."""
    folders = {urls.split(shard.entry.url)[0] for shard in shards if _may_be_in_table(shard)}
    find = functools.partial(_find_table, functools.cache(functools.partial(_list_names, context.storage)))
    named = set(sources)
    for top, list_live_files in filter(None, set(map_files(find, sorted(folders)))):
        if (names := list_live_files(context, top)) is None:
            continue
        live = {urls.join(top, name) for name in names}
        if list_live_files in shard_lists.READERS.values():  # the other files are whole, and may be asked for
            live |= named & {shard.entry.url for shard in shards}
        dead = {shard.entry.url for shard in shards if shard.entry.url.startswith(f"{top}/")} - live
        if asked := sorted(dead & named):
            raise SourceError(
                f"{urls.for_display(asked[0])} is no live file of its table, so it may hold deleted or uncommitted "
                f"rows. Open the table's folder, {urls.for_display(top)}."
            )
        shards = [shard for shard in shards if shard.entry.url not in dead]
        whole = tuple(f"{url}/" for url in sources)
        if lost := sorted(
            url for url in live - {shard.entry.url for shard in shards} if url.startswith(whole)
        ):
            raise SourceError(
                f"{urls.for_display(top)}: its log or index names {urls.for_display(lost[0])}, which was not found. "
                "Copy it again, or open it again if it was being written."
            )
    if not shards:
        raise SourceError(f"{urls.for_display(sources[0])} holds no live files of its table. Check the path.")
    return shards


def _may_be_in_table(shard: Shard) -> bool:
    format = formats.find_by_suffix(shard.entry.url)
    return format is not None and format.forms_tables and not shard.entry.is_dir


def _find_table(list_names: Callable[[str], list[str]], folder: str) -> _Table | None:
    """The table that a folder is the top of, or lies in."""
    names = list_names(folder)
    if delta.LOG in names:
        return _Table(folder, delta.list_live_files)
    if spark_sink.LOG in names:
        return _Table(folder, spark_sink.list_live_files)
    if iceberg.LOG in names and any(
        iceberg.parse_version(name) >= 0 for name in list_names(urls.join(folder, iceberg.LOG))
    ):
        return _Table(folder, iceberg.list_live_files)
    for name, read in shard_lists.READERS.items():
        if name in names:
            return _Table(folder, read)
    if any(name.startswith(".hoodie") for name in names):
        return _Table(folder, _refuse_hudi)
    above, name = urls.split(folder)
    return _find_table(list_names, above) if _INSIDE.fullmatch(name) else None


def _list_names(storage: Storage, url: str) -> list[str]:
    try:
        return storage.list(url, depth=1)["name"].to_pylist()
    except SourceError:  # a user may read a folder without the right to list those above it
        return []


def _refuse_hudi(context: ReadContext, top: str) -> NoReturn:
    raise SourceError(
        f"{urls.for_display(top)} belongs to a Hudi table, whose files also hold deleted and outdated rows. {REWRITE}."
    )
