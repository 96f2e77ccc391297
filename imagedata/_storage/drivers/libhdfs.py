"""HDFS through pyarrow, libhdfs and the site's own jars."""

import contextlib
import errno
import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from imagedata._errors import Error, SourceError
from imagedata._memfd import create_memfd
from imagedata._storage import hadoop_config
from imagedata._storage.drivers import Child, RangeReader, Status, Version, Writer, java
from imagedata._storage.drivers.hdfs import FAILOVER_SETTINGS, READ_SETTINGS, Hdfs, without_observers
from imagedata._storage.spans import Bytes
from imagedata._storage.urls import for_display, path_of
from imagedata._storage.wire import UnavailableError

_SETTINGS = {
    **READ_SETTINGS,
    # A stream looks its blocks up again by path, and so would drift into a file that has replaced
    # its own. Have it fetch them all when it is opened, and fail where it would look again.
    "dfs.client.read.prefetch.size": str(1 << 60),
    "dfs.client.max.block.acquire.failures": "0",
    "fs.viewfs.mount.links.as.symlinks": "false",  # or a listing would take a mounted folder for a file
    # Give up on a NameNode quickly, since the caller owns the deadline and does the retrying.
    "ipc.client.rpc-timeout.ms": "7000",
    "ipc.client.connect.timeout": "4000",
    "ipc.client.connect.max.retries": "0",
    "ipc.client.connect.max.retries.on.timeouts": "0",
    "ipc.client.connect.max.retries.on.sasl": "1",
    **FAILOVER_SETTINGS,
}

_KEPT_OUTPUT = 1 << 20


class Libhdfs(Hdfs):
    recheck_seconds = 1.0  # when a block's token expires, a stream looks it up by path whatever the settings

    def start(self) -> None:
        from pyarrow import fs

        self.check_keytab()
        if keytab := self.options.get("kerberos_keytab"):  # Hadoop 3.1 and later log in with these
            os.environ.update(KRB5KEYTAB=keytab, KRB5PRINCIPAL=self.options["kerberos_principal"])
        java.prepare()
        # libhdfs tells why a call failed only on standard error, in a page of stack trace.
        os.dup2(os.open(f"/proc/self/fd/{create_memfd('java')}", os.O_RDWR | os.O_APPEND), 2)
        settings = _SETTINGS | self.options["config"]
        with contextlib.suppress(SourceError):  # Java may read a configuration that we cannot
            settings |= without_observers(hadoop_config.load(self.options["config"]))
        self._fs = fs.HadoopFileSystem(
            f"{self.scheme}://{self.authority}",
            0,
            replication=0,  # the site's own
            extra_conf=settings,
        )

    def stat(self, url: str) -> Status:
        from pyarrow import fs

        if os.fstat(2).st_size > _KEPT_OUTPUT:
            os.ftruncate(2, 0)
        info = self._fs.get_file_info(path_of(url))
        if info.type == fs.FileType.NotFound:  # pyarrow's word for any failure; opening tells them apart
            self._fs.open_input_file(path_of(url)).close()
            raise UnavailableError(url, "the NameNode did not answer")
        return _status(info)

    def list(self, url: str) -> Sequence[Child]:
        from pyarrow import fs

        if not self.stat(url)[0]:
            raise NotADirectoryError
        children = self._fs.get_file_info(fs.FileSelector(path_of(url)))
        return [(info.base_name, *_status(info)) for info in children]

    def open(self, url: str, version: Version | None) -> RangeReader:
        file = self._fs.open_input_file(path_of(url))
        if version:
            self.check(url, version)
        size = version.size if version else file.size()

        def read(offset: int, length: int | None) -> Bytes:
            length = size - offset if length is None else min(length, size - offset)
            return file.read_at(length, offset) if length > 0 else b""

        return read

    def create(self, url: str) -> Writer:
        return self._fs.open_output_stream(path_of(url), compression=None)

    def rename(self, url: str, to: str) -> None:
        self.stat(url)
        self._fs.create_dir(posixpath.dirname(path_of(to)))
        self._fs.move(path_of(url), path_of(to))

    def remove(self, url: str) -> None:
        if not self.stat(url)[0]:
            self._fs.delete_file(path_of(url))
        elif self.list(url):
            raise SourceError(f"{for_display(url)} is a folder that is not empty. Check the path.")
        else:
            self._fs.delete_dir(path_of(url))

    def explain(self, url: str, error: BaseException) -> Exception:
        if isinstance(error, Error) or not isinstance(error, OSError) or not error.args:
            return super().explain(url, error)
        trace = _last_trace()
        if re.search("NoClassDefFoundError|ClassNotFoundException|No FileSystem for scheme", trace):
            return SourceError(f"{for_display(url)}: a jar is missing: {self.cause(trace)}. Check CLASSPATH.")
        # The trace may be another thread's, so only errno can say that a file is missing or forbidden.
        if error.errno == errno.ENOENT:
            return super().explain(
                url, IsADirectoryError() if f"not a file: {path_of(url)}\n" in trace else error
            )
        if error.errno != errno.EACCES and re.search("FileNotFound|not a directory|Permission denied", trace):
            return UnavailableError(url, self.cause(error))
        return super().explain(url, RuntimeError(trace) if trace else error)


def _status(info: Any) -> Status:
    return not info.is_file, info.size or 0, info.mtime_ns


def _last_trace() -> str:
    """What libhdfs printed about its latest failure, without the frames."""
    output = os.pread(2, 1 << 16, max(os.fstat(2).st_size - (1 << 16), 0)).decode(errors="replace")
    trace = output.rpartition(" error:\n")[2]
    return re.sub(r"(?m)^(\tat |\t\.\.\. ).*\n", "", trace)
