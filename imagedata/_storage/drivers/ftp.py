"""FTP through ftplib."""

import contextlib
import ftplib
import posixpath
import re
import ssl
from collections.abc import Iterator, Sequence
from typing import Any

from imagedata._errors import SourceError, SourcePermissionError
from imagedata._storage.drivers import Child, Status, Writer
from imagedata._storage.drivers.any_fsspec import stamp_of
from imagedata._storage.drivers.pooled import Connection, PooledDriver, ancestors
from imagedata._storage.spans import UNKNOWN, UNSTAMPED, Bytes
from imagedata._storage.urls import for_display

_UNKNOWN_COMMAND = ("500", "502", "504")
_LS_LINE = re.compile(r"([-dl])\S{9,}\s+(?:\S+\s+){6}\S+ (.+)")


class Ftp(PooledDriver):
    def explain(self, url: str, error: BaseException) -> Exception:
        if isinstance(error, ftplib.error_perm) and str(error).startswith("530"):
            return SourcePermissionError(
                f"{for_display(url)}: the server refused the login ({self.cause(error)}). Check the user and "
                "password in the URL, or username and password in storage_options."
            )
        if isinstance(error, ftplib.error_perm):
            return SourceError(
                f"{for_display(url)}: the server answered {self.cause(error)}. Check its settings."
            )
        return super().explain(url, error)

    def _connection(self, fs: Any) -> Connection:
        return _Connection(fs)


@contextlib.contextmanager
def _translate_path_errors() -> Iterator[None]:
    """Raise FileNotFoundError or PermissionError. FTP has one code for both, so the reply's text decides."""
    try:
        yield
    except ftplib.error_perm as error:
        if not str(error).startswith(("550", "553")):
            raise
        forbidden = re.search("(?i)denied|not permitted|privileges", str(error))
        raise (PermissionError if forbidden else FileNotFoundError)(str(error)) from None


class _Connection:
    def __init__(self, fs: Any) -> None:
        self._fs = fs  # which closes the connection when it is collected
        self._ftp: ftplib.FTP = fs.ftp
        self._ftp.voidcmd("TYPE I")

    def stat(self, path: str) -> Status:
        try:
            with _translate_path_errors():
                size = self._ftp.size(path) or 0
        except (FileNotFoundError, PermissionError):
            with _translate_path_errors():
                self._ftp.cwd(path)
            return True, 0, UNSTAMPED
        try:
            return False, size, _stamp(self._ftp.sendcmd(f"MDTM {path}")[4:])
        except ftplib.error_perm:
            return False, size, UNSTAMPED

    def list(self, path: str) -> Sequence[Child]:
        with _translate_path_errors():
            self._ftp.cwd(path)
        try:
            with _translate_path_errors():
                entries = self._entries()
        finally:
            self._ftp.voidcmd("TYPE I")
        children: list[Child] = []
        above: set[str] = set()
        for name, facts in entries:
            kind, child = facts.get("type", "").lower(), posixpath.join(path, name)
            if kind in ("cdir", "pdir") or name in (".", ".."):
                continue
            status: Status = (kind == "dir", UNKNOWN, UNKNOWN)
            if kind == "file" and "size" in facts and "modify" in facts:
                status = (False, int(facts["size"]), _stamp(facts["modify"]))
            elif kind not in ("file", "dir"):
                with contextlib.suppress(FileNotFoundError, PermissionError):  # reading it will say so
                    status = self.stat(child)
            if status[0] and (kind != "dir" or "unique" in facts):  # some servers list a link as its target
                above = above or {self._identity(folder) for folder in ancestors(path)}
                if (facts["unique"] if kind == "dir" else self._identity(child)) in above:
                    continue
            children.append((name, *status))
        return children

    def read(self, path: str, start: int, end: int) -> Bytes:
        with _translate_path_errors():
            transfer = self._ftp.transfercmd(f"RETR {path}", start or None)
        with transfer, transfer.makefile("rb") as stream:
            data = stream.read(end - start)
        # Servers answer a transfer that was cut off with one reply or two, so read up to that of a NOOP.
        self._ftp.getmultiline()
        self._ftp.putcmd("NOOP")
        while not self._ftp.getmultiline().startswith("200"):
            pass
        return data

    def create(self, path: str) -> Writer:
        with _translate_path_errors():
            return _Writer(self._ftp, self._ftp.transfercmd(f"STOR {path}"))

    def make_folder(self, path: str) -> None:
        with _translate_path_errors():
            self._ftp.mkd(path)

    def rename(self, path: str, to: str) -> None:
        with _translate_path_errors():
            self._ftp.rename(path, to)

    def remove(self, path: str, is_dir: bool) -> None:
        with _translate_path_errors():
            (self._ftp.rmd if is_dir else self._ftp.delete)(path)

    def close(self) -> None:
        self._ftp.close()

    def _entries(self) -> Sequence[tuple[str, dict[str, str]]]:
        """The names and facts of the current folder. Servers without MLSD, such as vsftpd, print ``ls -l``."""
        try:
            return list(self._ftp.mlsd())
        except ftplib.error_perm as error:
            if not str(error).startswith(_UNKNOWN_COMMAND):
                raise
        lines: list[str] = []
        self._ftp.dir(lines.append)
        entries = []
        for line in lines:
            if match := _LS_LINE.fullmatch(line):
                name = match[2].partition(" -> ")[0] if match[1] == "l" else match[2]
                entries.append((name, {"type": {"-": "file", "d": "dir", "l": "link"}[match[1]]}))
            elif not line.startswith(("total ", "b", "c", "p", "s")):  # devices, pipes and sockets
                raise NotImplementedError
        return entries

    def _identity(self, folder: str) -> str:
        """A text that is equal for all paths to one folder, as far as the server tells."""
        with contextlib.suppress(ftplib.error_perm):
            if match := re.search("(?i)unique=([^;]+)", self._ftp.sendcmd(f"MLST {folder}")):
                return match[1]
        with contextlib.suppress(ftplib.error_perm):
            self._ftp.cwd(folder)
            return self._ftp.pwd()
        return folder


class _Writer:
    def __init__(self, ftp: ftplib.FTP, transfer: Any) -> None:
        self._ftp, self._transfer = ftp, transfer

    def write(self, data: bytes, /) -> None:
        self._transfer.sendall(data)

    def close(self) -> None:
        with self._transfer:
            if isinstance(self._transfer, ssl.SSLSocket):
                self._transfer.unwrap()
        self._ftp.voidresp()


def _stamp(time: str) -> int:
    return stamp_of(time.strip()[:14])  # some commands add fractions of a second, and others do not
