"""The read context: all that is needed to read a source, apart from its index."""

import dataclasses
from typing import NamedTuple

from imagedata._index import SharedIndex
from imagedata._limits import Limits
from imagedata._source.unpacked import UnpackedCopies
from imagedata._stats import Counters
from imagedata._storage import CachedStorage, Router
from imagedata._store import Store


@dataclasses.dataclass(frozen=True)
class SourceOptions:
    """The arguments of ``open`` that are about the source's files."""

    format: str | None = None
    limits: Limits = dataclasses.field(default_factory=Limits)
    metadata_encoding: str = "utf-8"
    image_field: str | None = None
    key_field: str | None = None
    raw_shape: tuple[int, ...] | None = None
    raw_dtype: str | None = None
    channels_first: bool = False  # whether `raw_shape` is CHW
    mask_field: str | None = None  # this field is never chosen as the image


class ReadContext(NamedTuple):
    """The storages, caches, options and counters of one ``open``. It pickles without its connections."""

    storage: Router
    cached_storage: Router | CachedStorage  # `storage` behind the user's cache, if there is one
    unpacked: UnpackedCopies
    options: SourceOptions
    counters: Counters
    shared_index: SharedIndex | None = None  # the folder of ``index=``

    @property
    def store(self) -> Store:
        return self.unpacked.store

    def for_other_source(self) -> "ReadContext":
        """The context for reading masks, annotations or a list's archive, without the options about images."""
        return self._replace(options=SourceOptions(None, self.options.limits, self.options.metadata_encoding))

    def close(self) -> None:
        self.cached_storage.close()
        self.store.close()
