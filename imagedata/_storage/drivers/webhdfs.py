"""WebHDFS through fsspec, with workarounds for the faults of that back end."""

from typing import Any

from imagedata._storage.drivers.any_fsspec import AnyFsspec
from imagedata._storage.spans import Bytes
from imagedata._storage.urls import path_of


class WebHdfs(AnyFsspec):
    def explain(self, url: str, error: BaseException) -> Exception:
        return super().explain(url, NotADirectoryError() if "(is not a directory)" in str(error) else error)

    def _file_system(self, options: dict[str, Any]) -> Any:
        fs = super()._file_system(options)
        # It would cut paths at "#" and "?".
        type(fs)._strip_protocol = staticmethod(lambda path: path)
        return fs

    def _path(self, url: str) -> str:
        return path_of(url)

    def _range(self, path: str, start: int, end: int) -> Bytes:
        # Its own files would return a DataNode's error page as data.
        reply = self.fs._call("OPEN", path=path, offset=start, length=end - start, redirect=False)
        if reply.is_redirect:
            reply = self.fs.session.get(self.fs._apply_proxy(reply.headers["Location"]))
            reply.raise_for_status()
        return reply.content

    def _remove(self, path: str, is_dir: bool) -> None:
        (self.fs.rm if is_dir else self.fs.rm_file)(path)  # its rmdir does nothing
