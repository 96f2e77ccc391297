"""Processes on many nodes divide work through empty files in a shared folder, ``<job>.<owner>.<beat>``.

Object stores have no locks, so a process writes its claim and then looks for another. Of two that meet, at least one
sees the other and withdraws. An owner renames its claims every few seconds, and one that stays unchanged is a dead
process's. No clocks are compared, and the worst that a mistake can cause is that a job is done twice.
"""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self

from imagedata._errors import Error, SourceNotFoundError
from imagedata._storage import Storage, urls

BEAT_SECONDS = 2.0
DEAD_SECONDS = 20.0
_MOST_LOST = 20  # after so many failed claims in a row, the folder is taken to be unusable


class Claims:
    """One process's claims. It is thread-safe, and calls `on_error` if the folder cannot be used."""

    def __init__(self, storage: Storage, folder: str, on_error: Callable[[Error], None]) -> None:
        self._storage, self._folder, self._on_error = storage, folder, on_error
        self._owner = secrets.token_hex(8)
        self._beats: dict[str, int] = {}  # of the jobs that are claimed
        self._first_seen: dict[str, float] = {}  # of other owners' files
        self._lost = 0
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, name="imagedata-claims", daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self._ended.set()

    @contextlib.contextmanager
    def claim(self, job: str, is_done: Callable[[], bool]) -> Iterator[bool]:
        """Try to claim a job for the length of the block, and yield whether this process should do it."""
        try:
            yield self._try_to_claim(job, is_done)
        finally:
            with self._lock, contextlib.suppress(Error):
                if job in self._beats:
                    self._storage.remove(self._url(job, self._beats.pop(job)))

    def _try_to_claim(self, job: str, is_done: Callable[[], bool]) -> bool:
        try:
            if is_done() or self._has_rival(job):
                return False
            with self._storage.create(self._url(job, 0)):
                pass
            with self._lock:
                self._beats[job], self._lost = 0, 0
            return not (self._has_rival(job) or is_done())
        except Error as error:
            # A claim that took very long to write may have been deleted meanwhile, as a dead process's.
            self._lost += 1
            if not isinstance(error, SourceNotFoundError) or self._lost > _MOST_LOST:
                self._on_error(error)
            return False

    def _has_rival(self, job: str) -> bool:
        """Whether another living process claims the job. Dead ones' claims are deleted."""
        try:
            names = self._storage.list(self._folder, depth=1)["name"].to_pylist()
        except SourceNotFoundError:
            return False
        now, found = time.monotonic(), False
        for name in names:
            age = now - self._first_seen.setdefault(name, now)
            if name.startswith(f"{job}.") and not name.startswith(f"{job}.{self._owner}."):
                found |= age < DEAD_SECONDS
                if age >= DEAD_SECONDS:
                    with contextlib.suppress(Error):
                        self._storage.remove(urls.join(self._folder, name))
        return found

    def _beat(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            for job in list(self._beats):
                with self._lock, contextlib.suppress(Error):
                    if (beat := self._beats.get(job)) is not None:
                        self._storage.rename(self._url(job, beat), self._url(job, beat + 1))
                        self._beats[job] = beat + 1

    def _url(self, job: str, beat: int) -> str:
        return urls.join(self._folder, f"{job}.{self._owner}.{beat}")
