"""A file that is read whole, such as a list. It may lie inside an archive, or be compressed."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow.compute as pc

from imagedata._errors import SourceNotFoundError, printable
from imagedata._formats import File
from imagedata._index import as_scalar
from imagedata._source.cataloguing import open_catalog
from imagedata._source.compression import unpack_small_file
from imagedata._source.context import ReadContext
from imagedata._source.locating import LocatedSource, locate_path
from imagedata._source.reader import CatalogReader
from imagedata._source.shards import Shard
from imagedata._storage import Entry, urls

_BLOCK = 1 << 22


class SmallFile(NamedTuple):
    """One version of a small file."""

    entry: Entry  # the file, or the archive that holds it
    member: str = ""

    @classmethod
    def at(cls, context: ReadContext, url: str) -> "SmallFile":
        shard = locate_path(context.storage, url)
        return cls(shard.entry, shard.inner.removesuffix("/"))

    @property
    def name(self) -> str:
        return urls.for_display(urls.join(self.entry.url, self.member))

    def blocks(self, context: ReadContext) -> Iterator[bytes]:
        """Its content, piece by piece."""
        return unpack_small_file(self.name, self._read_stored(context), context.options.limits)

    def _read_stored(self, context: ReadContext) -> Iterator[bytes]:
        if not self.member:
            file = File(context.storage, self.entry, self.entry.url)
            return (bytes(file.at(start, _BLOCK)) for start in range(0, file.size, _BLOCK))
        archive = urls.for_display(self.entry.url)
        catalog = open_catalog(context.for_other_source(), LocatedSource(archive, [Shard(self.entry)], []))
        rows = pc.indices_nonzero(pc.equal(catalog.names_in(0), as_scalar(self.member))).to_pylist()
        if not rows:
            raise SourceNotFoundError(f"{archive} holds no file '{printable(self.member)}'. Check the path.")
        return CatalogReader(catalog).read_members(rows[-1:])
