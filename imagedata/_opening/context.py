"""The storages, the node's store and the shared index that one ``open`` works with."""

import os
from collections.abc import Mapping
from typing import Any

from imagedata import _formats as formats
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._index import SharedIndex
from imagedata._limits import Limits
from imagedata._opening import arguments
from imagedata._opening.arguments import PathOrUrl
from imagedata._source import ReadContext, SourceOptions, UnpackedCopies
from imagedata._stats import Counters
from imagedata._storage import CachedStorage, Router
from imagedata._store import Store


def make_read_context(
    index: PathOrUrl | None,
    storage_options: Mapping[str, Any] | None = None,
    format: str | None = None,
    metadata_encoding: str = "utf-8",
    limits: Mapping[str, int] | None = None,
    cache: PathOrUrl | None = None,
    cache_limit: int | None = None,
    *,
    requires_index: bool = False,
) -> ReadContext:
    arguments.check_choice("format", format, (None, *formats.FORMATS))
    arguments.check_cache(cache)
    if cache_limit is not None and cache is None:
        raise ArgumentError("cache_limit bounds the folder of cache=. Pass both, or neither.")
    if not (index is None or isinstance(index, str | os.PathLike)):
        raise ArgumentTypeError(f"index must be the path or URL of a folder, not {index!r}")
    encoding = arguments.parse_encoding("metadata_encoding", metadata_encoding)
    options, counters = SourceOptions(format, Limits.of(limits), encoding), Counters()
    storage, store, shared = Router(storage_options, counters), Store(cache, cache_limit), None
    if index is not None:
        (url,) = arguments.parse_sources("index", index, storage)
        shared = SharedIndex(storage, url, required=requires_index)
    cached = storage if cache is None else CachedStorage(storage, store)
    return ReadContext(storage, cached, UnpackedCopies(store), options, counters, shared)
