"""Reading past the storage where the decoded cache has the pixels."""

import copy
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

from imagedata._errors import SampleError
from imagedata._fields import Schema, TargetField
from imagedata._images import DecodedCache
from imagedata._images.decoded_cache import KeptImage
from imagedata._images.pixel_blob import PixelBlob
from imagedata._source import CatalogReader, Streams


class CachingReader:
    """Stands in for a `CatalogReader`, and gives a `KeptImage` for each row."""

    def __init__(self, reader: CatalogReader, cache: DecodedCache) -> None:
        self._reader, self._cache = reader, cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def fetch(self, rows: Sequence[int], streams: Streams | None = None) -> list[Any]:
        reader, cache = self._reader, self._cache
        versions = list(map(reader.find_version, rows))
        keys: list[Any] = [member and cache.make_key(file, member) for file, member in versions]
        blobs = [key and PixelBlob.find(cache.store, key) for key in keys]
        fetched = iter(
            reader.fetch([row for row, blob in zip(rows, blobs, strict=True) if not blob], streams)
        )
        found: list[Any] = []
        for row, (file, _), key, blob in zip(rows, versions, keys, blobs, strict=True):
            if isinstance(data := None if blob else next(fetched), SampleError):
                found.append(data)
                continue
            if data is not None and not key:  # only its bytes can show whether it is the same image
                key = cache.make_key(file, hashlib.sha256(data).hexdigest())
                blob = PixelBlob.find(cache.store, key)
            found.append(
                KeptImage(cache, key, blob, functools.cache(functools.partial(self._load, row, data)))
            )
        return found

    def extract_all(self, rows: Sequence[int], fetched: Sequence[Any]) -> list[KeptImage | SampleError]:
        return list(fetched)

    def extract(self, row: int, data: Any) -> KeptImage:
        if isinstance(data, SampleError):
            raise data
        return data

    def _load(self, row: int, data: Any) -> Any:
        if data is None:
            (data,) = self._reader.fetch([row], Streams() if self._reader.must_stream else None)
        return self._reader.extract(row, data)


def read_through_cache(schema: Schema, cache: DecodedCache | None) -> Schema:
    """The schema with caching readers for its image, and for each target that has stored pixels."""

    def wrap(field: TargetField) -> TargetField:
        if not (field.reader and (own := field.choose_cache(cache))):
            return field
        caching: Any = copy.copy(field)
        caching.reader = CachingReader(field.reader, own)
        return caching

    images: Any = CachingReader(schema.images.reader, cache) if cache else schema.images.reader
    return Schema(schema.images._replace(reader=images), schema.labels, tuple(map(wrap, schema.targets)))
