"""A file that is written through a client process."""

import io
from typing import Any

from imagedata._errors import Error, StorageError
from imagedata._storage.link import Link
from imagedata._storage.retries import Deadline, RetryingCaller, exchange
from imagedata._storage.urls import for_display
from imagedata._storage.wire import Channel, UnavailableError

_PIECE = 8 << 20


class Upload(io.RawIOBase):
    """Keeps one connection from start to end. After a failure every call fails, so no gap goes unseen."""

    def __init__(self, url: str, link: Link, caller: RetryingCaller) -> None:
        self._url, self._link, self._caller = url, link, caller
        self._channel: Channel | None = None
        self._failure: Error | None = None
        self._position = 0
        try:
            self._call(("create", url))
        except BaseException:
            super().close()
            raise

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        piece = memoryview(data).cast("B")[:_PIECE]
        self._call(("write", self._url), piece)
        self._position += len(piece)
        return len(piece)

    def close(self) -> None:
        if not self.closed:
            try:
                self._call(("finish", self._url))
            finally:
                self._channel = None
                super().close()

    def _call(self, request: tuple[str, str], *payload: memoryview) -> None:
        if self._failure:
            raise self._failure
        deadline = Deadline(self._caller, self._url, self._caller.timeout)
        try:
            self._channel = self._channel or self._link.take(deadline.tick)
            reply, _ = exchange(self._channel, request, payload, deadline)
            if reply is not None:
                raise reply
        except Error as error:
            self._failure = error
        except (UnavailableError, OSError) as error:
            cause = error.args[1] if isinstance(error, UnavailableError) else "its client process ended"
            self._failure = StorageError(
                f"{for_display(self._url)}: writing failed: {cause}. Write it again."
            )
        if self._failure:
            raise self._failure
