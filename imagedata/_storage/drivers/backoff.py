"""Keeps all threads, and so all workers, away from a server that says it is overloaded."""

import contextlib
import email.utils
import threading
import time
from collections.abc import Iterator

from imagedata._storage.wire import BusyError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 16.0  # seconds, unless the server asks for more
_PROBE_SECONDS = 2.0  # that other threads wait for the first request after a pause


class Backoff:
    """After a refusal no request is sent until the pause is over, and then one goes ahead of the rest."""

    def __init__(self) -> None:
        self._probing = threading.Lock()
        self._pause = 0.0  # the latest one, which doubles until a request gets through
        self._until = 0.0
        self._refusal = ("", False)  # its cause, and whether it named a time

    @contextlib.contextmanager
    def request(self, url: str) -> Iterator[None]:
        """Wrap one request to the server. The request must raise BusyError if the server refuses it."""
        with contextlib.ExitStack() as probe:
            if self._pause and self._probing.acquire(timeout=_PROBE_SECONDS):
                probe.callback(self._probing.release)
                if not self._pause:
                    probe.close()
            if time.monotonic() < self._until:
                raise self._error(url)
            try:
                yield
            except BusyError as error:
                _, cause, seconds, stated = error.args
                if (now := time.monotonic()) >= self._until:  # requests that were under way count once
                    self._pause = min(2 * self._pause or _FIRST_PAUSE, _LONGEST_PAUSE)
                self._until = max(self._until, now + max(seconds, self._pause))
                self._refusal = cause, stated
                raise self._error(url) from None
            finally:
                if time.monotonic() >= self._until:
                    self._pause = 0.0

    def _error(self, url: str) -> BusyError:
        cause, stated = self._refusal
        return BusyError(url, cause, self._until - time.monotonic(), stated)


def is_busy(status: int) -> bool:
    return status in (408, 429) or status >= 500


def make_busy_error(url: str, status: int, retry_after: str | None) -> BusyError:
    """The error for an HTTP status that `is_busy`. Retry-After holds seconds or a date."""
    seconds = 0.0
    if retry_after and retry_after.strip().isdecimal():
        seconds = float(retry_after)
    elif retry_after:
        with contextlib.suppress(ValueError):
            seconds = email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    return BusyError(url, f"HTTP {status}", seconds, seconds > 0)
