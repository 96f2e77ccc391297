"""HDFS through hdfs-native, which needs no Java."""

import contextlib
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from imagedata._errors import SourceError
from imagedata._storage import hadoop_config
from imagedata._storage.drivers import Child, RangeReader, Status, Version, Writer
from imagedata._storage.drivers.hdfs import (
    FAILOVER_SETTINGS,
    READ_SETTINGS,
    TOKEN_FILE,
    Hdfs,
    without_observers,
)
from imagedata._storage.drivers.native_writing import NativeWriter
from imagedata._storage.spans import Bytes, make_changed_error
from imagedata._storage.urls import for_display, path_of
from imagedata._storage.wire import UnavailableError

Answer = TypeVar("Answer")

_DEFAULT_PORT = 8020
_METHODS = ("simple", "kerberos")
# After this many seconds without an answer from one NameNode, the next is asked as well.
_FAILOVER_SECONDS = (
    4,
    4,
    4,
    8,
    8,
    16,
)


_UNSUPPORTED = "Unsupported|NoSASLMechanism|InvalidArgument|UrlParseError|encryption zone|libgssapi"


class _Session:
    """A client, and the threads that hang with it if its NameNode freezes."""

    def __init__(self, client: Any, turn: int) -> None:
        self.client, self.turn = client, turn
        self.threads = ThreadPoolExecutor(32)
        self.heard = time.monotonic()

    def run(self, question: Callable[["_Session"], Answer]) -> Answer:
        try:
            return question(self)
        finally:
            self.heard = time.monotonic()


class Native(Hdfs):
    def start(self) -> None:
        # Each further thread costs CPU in hand-overs; for more speed there are more processes.
        os.environ["TOKIO_WORKER_THREADS"] = "1"
        os.environ.setdefault("RUST_LOG", "off")
        self.check_keytab()
        self._site = hadoop_config.load(self.options["config"])
        if (method := self._site.get("hadoop.security.authentication", "simple").lower()) not in _METHODS:
            raise NotImplementedError(f"authentication by {method}")
        self._site["hadoop.security.authentication"] = method
        self._lock = threading.Lock()
        self._session = _Session(self._client(0, READ_SETTINGS), 0)

    def stat(self, url: str) -> Status:
        info = self._ask(url, lambda session: session.client.get_file_info(path_of(url)))
        return info.isdir, info.length, info.modification_time

    def list(self, url: str) -> Sequence[Child]:
        def children(session: _Session) -> Sequence[Child]:
            found = []
            for info in session.client.list_status(path_of(url)):
                session.heard = time.monotonic()
                if info.path == path_of(url):
                    raise NotADirectoryError
                found.append((info.path.rpartition("/")[2], info.isdir, info.length, info.modification_time))
            return found

        return self._ask(url, children)

    def open(self, url: str, version: Version | None) -> RangeReader:
        def checked_file(session: _Session) -> Any:
            # Blocks are never reused, so a file that has the version after opening keeps its bytes for good.
            file = session.client.read(path_of(url))
            if version:
                info = session.client.get_file_info(path_of(url))
                if (info.length, info.modification_time) != version:
                    raise make_changed_error(url)
            return file

        file = self._ask(url, checked_file)
        size = len(file)

        def read(offset: int, length: int | None) -> Bytes:
            length = size - offset if length is None else min(length, size - offset)  # or Rust panics
            return file.read_range(offset, length) if length > 0 else b""

        return read

    def create(self, url: str) -> Writer:
        client = self._client(self._live_session(url).turn, {})  # a pipeline needs the site's own timeout
        return NativeWriter(client, path_of(url), self._site)

    def rename(self, url: str, to: str) -> None:
        self._live_session(url).client.rename(path_of(url), path_of(to), overwrite=True)

    def remove(self, url: str) -> None:
        if not self._live_session(url).client.delete(path_of(url)):
            raise FileNotFoundError

    def explain(self, url: str, error: BaseException) -> Exception:
        if isinstance(error, NotImplementedError) or re.match(rf'(\w+\(")?[^/]*({_UNSUPPORTED})', str(error)):
            hint = " Kerberos needs the package libgssapi-krb5-2." if "libgssapi" in str(error) else ""
            return SourceError(
                f"{for_display(url)}: the native HDFS client cannot use this: {self.cause(error)}.{hint} "
                f"{hadoop_config.OTHER_DRIVER}"
            )
        return super().explain(url, error)

    def _ask(self, url: str, question: Callable[[_Session], Answer]) -> Answer:
        """Run a request, and also send it to the next NameNode if the first is silent.

        hdfs-native alone would wait forever.
        """
        asked: dict[_Session, Future[Answer]] = {}
        for patience in _FAILOVER_SECONDS:
            if (session := self._session) not in asked:
                asked[session] = session.threads.submit(session.run, question)
            while True:
                for future in wait(asked.values(), patience, FIRST_COMPLETED).done:
                    return future.result()
                if time.monotonic() - session.heard >= patience:
                    break
            with self._lock:
                if self._session is session:
                    self._session = _Session(self._client(session.turn + 1, READ_SETTINGS), session.turn + 1)
        raise UnavailableError(url, "the NameNode does not answer")

    def _live_session(self, url: str) -> _Session:
        """A session whose NameNode answers. Changes use one, since they must not be sent to two NameNodes."""
        return self._ask(url, lambda session: (session.client.get_file_info("/"), session)[1])

    def _client(self, turn: int, tuning: dict[str, str]) -> Any:
        """A client that begins with the `turn`-th NameNode of each name service."""
        from hdfs_native import Client

        config = self._site | FAILOVER_SETTINGS | tuning
        config |= {name: self._site[name] for name in self.options["config"]}
        for name, value in config.items():
            if name.startswith("dfs.ha.namenodes."):
                nodes = [node.strip() for node in value.split(",")]
                config[name] = ",".join(nodes[turn % len(nodes) :] + nodes[: turn % len(nodes)])
        config |= without_observers(config)
        login = {name: value for name, value in self.options.items() if name.startswith("kerberos_")}
        return Client(f"hdfs://{self._address()}", config, os.devnull, **login)  # no second reading of files

    def _address(self) -> str:
        """A name service, or one NameNode's host and port."""
        name = self.authority.removesuffix(f":{_DEFAULT_PORT}")  # Hadoop allows it after a name service too
        if f"dfs.ha.namenodes.{name}" in self._site:
            return name
        if ":" in self.authority:
            return _as_in_token(self.authority)
        return _as_in_token(self._site.get(f"dfs.namenode.rpc-address.{name}", f"{name}:{_DEFAULT_PORT}"))


def _as_in_token(address: str) -> str:
    """The address as the token file spells it. hdfs-native compares the text, and Hadoop writes the IP."""
    host, _, port = address.rpartition(":")
    with contextlib.suppress(KeyError, OSError):
        with open(os.environ[TOKEN_FILE], "rb") as file:
            tokens = file.read()
        # Both of the file's formats hold a token's kind, and then its service, each after its length.
        for spell in (str, socket.gethostbyname, socket.getfqdn):
            service = f"{spell(host)}:{port}".encode()
            if re.search(b"HDFS_DELEGATION_TOKEN.?" + re.escape(bytes([len(service)]) + service), tokens):
                return service.decode()
    return address
