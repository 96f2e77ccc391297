"""What SFTP and FTP share: a connection serves one thread at a time, and may drop at any moment."""

import abc
import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from imagedata._storage.drivers import Child, Status, Writer
from imagedata._storage.drivers.any_fsspec import AnyFsspec
from imagedata._storage.spans import Bytes
from imagedata._storage.urls import path_of

Answer = TypeVar("Answer")

_CONNECTIONS = 4  # servers limit the logins of one user or address
_FULL_SECONDS = 30.0  # between tries for a further connection, once the server has refused one

# These are the server's answer about a path, and leave the connection fit for use.
_PATH_ERRORS = (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError)


class Connection(Protocol):
    """One login. Links are followed, but a listing leaves out those that lead round a loop."""

    def stat(self, path: str) -> Status: ...

    def list(self, path: str) -> Sequence[Child]: ...

    def read(self, path: str, start: int, end: int) -> Bytes: ...

    def create(self, path: str) -> Writer: ...

    def make_folder(self, path: str) -> None: ...

    def rename(self, path: str, to: str) -> None: ...

    def remove(self, path: str, is_dir: bool) -> None: ...

    def close(self) -> None: ...


class PooledDriver(AnyFsspec):
    """A driver with a pool of connections.

    fsspec is used only to log in, so that its options apply. Its other calls would take a lost connection for a
    missing file.
    """

    def start(self) -> None:
        with self._translate_setup_errors():
            self._login_options = self._backend_options()
        self._changed = threading.Condition()
        self._idle: list[Connection] = []
        self._count = 0
        self._full_until = 0.0

    def stat(self, url: str) -> Status:
        return self._ask(lambda connection: connection.stat(path_of(url)))

    def list(self, url: str) -> Sequence[Child]:
        if not self.stat(url)[0]:
            raise NotADirectoryError
        return self._ask(lambda connection: connection.list(path_of(url)))

    def create(self, url: str) -> Writer:
        with contextlib.ExitStack() as stack:
            connection = self._ask(lambda connection: (connection.stat("/"), connection)[1], keep=True)
            stack.enter_context(self._lend(connection))
            for folder in ancestors(path_of(url))[1:-1]:
                try:
                    connection.stat(folder)
                except FileNotFoundError:
                    connection.make_folder(folder)
            return _Upload(connection.create(path_of(url)), stack.pop_all())

    def rename(self, url: str, to: str) -> None:
        self.stat(url)
        self._ask(lambda connection: connection.rename(path_of(url), path_of(to)))

    @abc.abstractmethod
    def _connection(self, fs: Any) -> Connection:
        """The connection of one of the back end's file systems."""

    def _path(self, url: str) -> str:
        return path_of(url)

    def _range(self, path: str, start: int, end: int) -> Bytes:
        return self._ask(lambda connection: connection.read(path, start, end))

    def _remove(self, path: str, is_dir: bool) -> None:
        self._ask(lambda connection: connection.remove(path, is_dir))

    def _ask(self, question: Callable[[Connection], Answer], keep: bool = False) -> Answer:
        """Run a request on a pooled connection, and retry if an idle one has dropped.

        With `keep`, the caller gives it back.
        """
        for _ in range(_CONNECTIONS):
            connection, is_new = self._take()
            try:
                with self._lend(connection, keep):
                    return question(connection)
            except Exception as error:
                # Retry only on a reused connection, which may have dropped while it was idle.
                if is_new or isinstance(error, _PATH_ERRORS):
                    raise
        with self._lend(connection := self._take()[0], keep):
            return question(connection)

    @contextlib.contextmanager
    def _lend(self, connection: Connection, keep: bool = False) -> Iterator[None]:
        try:
            yield
        except _PATH_ERRORS:
            self._give_back(connection)
            raise
        except BaseException:
            with contextlib.suppress(Exception):
                connection.close()
            self._give_back(None)
            raise
        if not keep:
            self._give_back(connection)

    def _take(self) -> tuple[Connection, bool]:
        """A connection, and whether it is a new one."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._idle or self._may_connect())
                if self._idle:
                    return self._idle.pop(), False
                self._count += 1
            try:
                options = self._login_options | {"skip_instance_cache": True}
                return self._connection(self._file_system(options)), True
            except Exception:
                with self._changed:
                    self._full_until = time.monotonic() + _FULL_SECONDS
                    self._give_back(None)
                    if not self._count:
                        self._full_until = 0.0
                        raise

    def _may_connect(self) -> bool:
        return self._count < (_CONNECTIONS if time.monotonic() >= self._full_until else 1)

    def _give_back(self, connection: Connection | None) -> None:
        """Return a connection to the pool. None reports that one was closed."""
        with self._changed:
            if connection:
                self._idle.append(connection)
            else:
                self._count -= 1
            self._changed.notify_all()


class _Upload:
    """Holds a connection until the file is closed, or a write fails."""

    def __init__(self, writer: Writer, loan: contextlib.ExitStack) -> None:
        self._writer, self._loan = writer, loan

    def write(self, data: bytes, /) -> None:
        with self._loan as loan:
            self._writer.write(data)
            self._loan = loan.pop_all()

    def close(self) -> None:
        with self._loan:
            self._writer.close()


def ancestors(path: str) -> list[str]:
    """The root, each folder on the way, and `path` itself."""
    names = [name for name in path.split("/") if name]
    return ["/" + "/".join(names[:depth]) for depth in range(len(names) + 1)]
