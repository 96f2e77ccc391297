"""What it takes to read a source, apart from its index."""

import dataclasses
from typing import NamedTuple

from imagedata._index import SharedIndex
from imagedata._limits import Limits
from imagedata._source.unpacked import Unpacked
from imagedata._stats import Counters
from imagedata._storage import Router, Storage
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
    mask_field: str | None = None  # which therefore is not the image


class Access(NamedTuple):
    """It pickles, without its connections."""

    storage: Router
    cached: Storage  # `storage` behind the user's cache, if there is one
    unpacked: Unpacked
    options: SourceOptions
    counters: Counters
    shared: SharedIndex | None = None  # the folder of ``index=``

    @property
    def store(self) -> Store:
        return self.unpacked.store

    def for_other_source(self) -> "Access":
        """For the masks, the annotations or a list's archive, to which the options about images do not apply."""
        return self._replace(options=SourceOptions(None, self.options.limits, self.options.metadata_encoding))

    def close(self) -> None:
        self.cached.close()
        self.store.close()
