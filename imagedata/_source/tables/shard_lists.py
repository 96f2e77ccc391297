"""The shards that Hugging Face's state.json or MDS's index.json lists. Others in the folder are stale, or copies."""

import json
from collections.abc import Callable
from typing import Any

from imagedata._errors import SourceError
from imagedata._source.context import ReadContext
from imagedata._source.tables.base import read_file
from imagedata._storage import urls


def _list_arrow_files(context: ReadContext, top: str) -> list[str] | None:
    return _read(context, urls.join(top, "state.json"), "_data_files", lambda entry: entry["filename"])


def _list_mds_shards(context: ReadContext, top: str) -> list[str] | None:
    """A reader's local folder may hold a shard both compressed and not."""
    present = set(context.storage.list(top, depth=1)["name"].to_pylist())

    def choose(shard: Any) -> str:
        plain = shard["raw_data"]["basename"]
        return plain if plain in present or not shard["zip_data"] else shard["zip_data"]["basename"]

    return _read(context, urls.join(top, "index.json"), "shards", choose)


def _read(context: ReadContext, url: str, key: str, find_name: Callable[[Any], str]) -> list[str] | None:
    """None for another program's file of that name."""
    content = read_file(context, url)
    if f'"{key}"'.encode() not in content or (key == "shards" and b'"raw_data"' not in content):
        return None
    try:
        return [str(find_name(entry)) for entry in json.loads(content)[key]]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise SourceError(
            f"{urls.for_display(url)} is truncated or damaged. Copy it again, or delete it to read all shards."
        ) from None


READERS = {"state.json": _list_arrow_files, "index.json": _list_mds_shards}
