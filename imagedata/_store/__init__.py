"""The one store on the node's disk, for indexes, unpacked copies, cached samples and seek entries.

It is only a cache. Any part of it may be damaged or deleted at any time, and is then made again.
"""

from imagedata._store.ledger import NoRoomError, OverLimitError, format_size
from imagedata._store.store import Blob, BlobKey, Store

__all__ = ["Blob", "BlobKey", "NoRoomError", "OverLimitError", "Store", "format_size"]
