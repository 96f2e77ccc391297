"""SFTP through paramiko."""

import functools
import posixpath
import socket
import stat
from collections.abc import Sequence
from typing import Any

from imagedata._errors import SourceError, SourcePermissionError
from imagedata._storage.drivers import Child, Status, Writer
from imagedata._storage.drivers.any_fsspec import stamp_of
from imagedata._storage.drivers.pooled import Connection, PooledDriver, ancestors
from imagedata._storage.spans import UNKNOWN, Bytes
from imagedata._storage.urls import for_display

_SILENCE_SECONDS = 30.0  # after which a connection counts as dropped


class Sftp(PooledDriver):
    def explain(self, url: str, error: BaseException) -> Exception:
        kinds = {kind.__name__ for kind in type(error).__mro__}  # by name, since paramiko may be missing
        if "AuthenticationException" in kinds or "No authentication methods" in str(error):
            return SourcePermissionError(
                f"{for_display(url)}: the server refused the login ({self.cause(error)}). Check the user and "
                "password in the URL, or username, password and key_filename in storage_options."
            )
        if "BadHostKeyException" in kinds or "not found in known_hosts" in str(error):
            return SourceError(f"{for_display(url)}: {self.cause(error)}. Check the server's host key.")
        return super().explain(url, error)

    def _backend_options(self) -> dict[str, Any]:
        return {"timeout": _SILENCE_SECONDS} | super()._backend_options()

    def _connection(self, fs: Any) -> Connection:
        return _Connection(fs)


class _Connection:
    def __init__(self, fs: Any) -> None:
        self._ssh, self._sftp = fs.client, fs.ftp
        self._sftp.get_channel().settimeout(_SILENCE_SECONDS)
        if isinstance(connection := self._ssh.get_transport().sock, socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or short requests wait 40 ms

    def stat(self, path: str) -> Status:
        return _status(self._sftp.stat(path))

    def list(self, path: str) -> Sequence[Child]:
        real = functools.cache(self._sftp.normalize)
        children: list[Child] = []
        for info in self._sftp.listdir_attr(path):
            status, child = _status(info), posixpath.join(path, info.filename)
            if stat.S_ISLNK(info.st_mode):
                try:
                    status = self.stat(child)
                except (FileNotFoundError, PermissionError):  # reading it will say so
                    status = (False, UNKNOWN, UNKNOWN)
                if status[0] and real(child) in map(real, ancestors(path)):
                    continue
            children.append((info.filename, *status))
        return children

    def read(self, path: str, start: int, end: int) -> Bytes:
        with self._sftp.open(path, "rb") as file:
            return b"".join(file.readv([(start, end - start)]))  # read would wait for each 32 KB in turn

    def create(self, path: str) -> Writer:
        return self._sftp.open(path, "wb")

    def make_folder(self, path: str) -> None:
        self._sftp.mkdir(path)

    def rename(self, path: str, to: str) -> None:
        self._sftp.posix_rename(path, to)

    def remove(self, path: str, is_dir: bool) -> None:
        (self._sftp.rmdir if is_dir else self._sftp.remove)(path)

    def close(self) -> None:
        self._ssh.close()


def _status(info: Any) -> Status:
    return stat.S_ISDIR(info.st_mode), info.st_size or 0, stamp_of(info.st_mtime)
