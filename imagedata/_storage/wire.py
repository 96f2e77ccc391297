"""Messages between a process and its client process.

They are pickles, which is safe because both ends are our code and each checks that the other runs
as the same user. A file's bytes travel beside the pickle, never in it.
"""

import os
import pickle
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from imagedata._storage.spans import Bytes

_HEADER = struct.Struct("=QQ")  # the lengths of the payload and of the pickle
_BUFFER = 8 << 20  # a whole batch, where the system allows so much


class Setup(NamedTuple):
    """What a client process needs to reach one endpoint."""

    driver: str  # "module:Class" in imagedata._storage.drivers
    endpoint: str
    options: dict[str, Any]
    processes: int  # the most that may serve side by side


class UnavailableError(Exception):
    """The storage may answer if asked again. The arguments are the URL and the cause."""


class BusyError(UnavailableError):
    """The server is overloaded. Two more arguments are the seconds to wait, and whether it named them."""


class Channel:
    """One connection, for one thread at a time. It raises ConnectionError when the other end is gone."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        connection.setblocking(True)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER)

    def tick_every(self, seconds: float) -> None:
        """Have `send` and `receive` call their `tick` that often while they wait. It may raise."""
        # socket.settimeout would cost a poll per call, and deliver a batch in many pieces.
        interval = struct.pack("ll", *divmod(int(seconds * 1e6), 1_000_000))
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, interval)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, interval)

    def send(self, message: Any, payload: Sequence[Bytes] = (), tick: Callable[[], Any] = int) -> None:
        pickled = pickle.dumps(message)
        length = sum(map(len, payload))
        chunks = [_HEADER.pack(length, len(pickled)), *payload, pickled]
        left = _HEADER.size + length + len(pickled)
        while True:
            try:
                sent = self.socket.sendmsg(chunks, (), socket.MSG_NOSIGNAL)
            except BlockingIOError:
                sent = 0
            if not (left := left - sent):
                return
            while sent >= len(chunks[0]):
                sent -= len(chunks.pop(0))
            chunks[0] = memoryview(chunks[0])[sent:]
            tick()

    def receive(self, tick: Callable[[], Any] = int) -> tuple[Any, memoryview]:
        """The next message and its payload."""
        length, pickled = _HEADER.unpack(self._receive_exactly(_HEADER.size, tick))
        body = memoryview(self._receive_exactly(length + pickled, tick))
        return pickle.loads(body[length:]), body[:length]

    def close(self) -> None:
        self.socket.close()

    __del__ = close

    def _receive_exactly(self, count: int, tick: Callable[[], Any]) -> bytes:
        chunks = []
        while True:
            try:
                chunks.append(chunk := self.socket.recv(count, socket.MSG_WAITALL))
                if not chunk:
                    raise ConnectionResetError
                if not (count := count - len(chunk)):
                    return b"".join(chunks)
            except BlockingIOError:
                pass
            tick()


def is_same_user(connection: socket.socket) -> bool:
    """Whether the other end of a Unix socket runs as this user."""
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user == os.geteuid()
