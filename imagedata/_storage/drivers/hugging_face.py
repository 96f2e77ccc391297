"""The Hugging Face Hub through its fsspec back end, whose own listings never expire."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from imagedata._storage.drivers import Status
from imagedata._storage.drivers.any_fsspec import AnyFsspec, stamp_of, status_of
from imagedata._storage.drivers.backoff import Backoff, is_busy, make_busy_error
from imagedata._storage.spans import Bytes


class HuggingFace(AnyFsspec):
    def start(self) -> None:
        super().start()
        from huggingface_hub import HfApi

        self._api = HfApi(endpoint=self.fs.endpoint, token=self.fs.token)
        self._backoff = Backoff()

    def stat(self, url: str) -> Status:
        with self._request(url):
            try:
                where = self.fs.resolve_path(self._path(url))
            except (ValueError, NotImplementedError):  # the path is too short to name a repository
                raise FileNotFoundError from None
            if not getattr(where, "path_in_repo", ""):  # a repository's root, or a bucket
                return status_of(self.fs.info(self._path(url), refresh=True))
            # The back end's own answer lacks the blob's id, unless it lists the whole folder.
            found = self._api.get_paths_info(
                where.repo_id, where.path_in_repo, repo_type=where.repo_type, revision=where.revision
            )
        if not found:
            raise FileNotFoundError
        if blob := getattr(found[0], "blob_id", None):
            return False, getattr(found[0], "size", 0), stamp_of(blob)
        return True, 0, stamp_of(None)

    def _entries(self, url: str) -> Sequence[Mapping[str, Any]]:
        with self._request(url):
            folder = self.fs.resolve_path(self._path(url)).unresolve()
            return [info for info in self.fs.ls(folder, refresh=True) if info["name"] != folder]

    def _range(self, path: str, start: int, end: int) -> Bytes:
        # Without a size it would take one from an old listing.
        with self._request(f"hf://{path}"), self.fs.open(path, "rb", cache_type="none", size=end) as file:
            file.seek(start)
            return file.read(end - start)

    @contextlib.contextmanager
    def _request(self, url: str) -> Iterator[None]:
        from huggingface_hub.errors import HfHubHTTPError

        with self._backoff.request(url):
            try:
                yield
            except HfHubHTTPError as error:
                status = error.response.status_code
                if is_busy(status):
                    raise make_busy_error(url, status, error.response.headers.get("Retry-After")) from None
                if status in (401, 403):
                    raise PermissionError(
                        f"HTTP {status}: {error.server_message or 'no reason given'}"
                    ) from None
                if status == 404:
                    raise FileNotFoundError from None
                raise
