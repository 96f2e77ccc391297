"""The store's folder as one dataset uses it: this makes the folder, pins entries and takes the ledger's lock."""

import contextlib
import fcntl
import os
import secrets
import stat
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from imagedata._store.ledger import PIN, Ledger
from imagedata._store.locks import locked, open_private

Result = TypeVar("Result")

# Every wait for the ledger's lock has a limit, since its holder may be a job that was stopped.
_LOCK_SECONDS = 5.0
_REQUIRED_LOCK_SECONDS = 120.0  # long enough for another process to evict a million blobs
_ATTEMPTS = 20  # how often a change is tried while somebody is deleting the folder


class StoreFolder:
    """Thread-safe and fork-safe. Its pins last until it and all its pickled copies are closed or gone."""

    def __init__(self, parent: str, limit: float | None, pin_id: str | None = None) -> None:
        self.parent, self.limit = parent, limit
        self.root = f"{parent}/imagedata-{os.geteuid()}"
        self._pin_id = pin_id or secrets.token_hex(8)
        self._pins = f"{self.root}/pins/{self._pin_id}"
        self._pinned: set[str] = set()
        self._release: weakref.finalize[Any, Any] | None = None
        self._lock_seconds = _LOCK_SECONDS

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreFolder, (self.parent, self.limit, self._pin_id)

    def change(self, action: Callable[[Ledger], Result], *, required: bool = False) -> Result:
        """Run `action` under the ledger's lock. If the folder is deleted meanwhile, it is made again."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._change(action, required)
            except FileNotFoundError:
                self._drop_pins()
        return self._change(action, required)

    def pin(self, name: str) -> None:
        """Keep an entry from eviction, and note its use. The entry need not exist yet."""
        if name not in self._pinned:
            if self._release is None:
                self.change(lambda _: None)
            self._pinned.add(name)
            with contextlib.suppress(FileNotFoundError):  # after a deletion, the next change pins it again
                os.close(open_private(f"{self._pins}/{name}{PIN}"))
                os.utime(f"{self.root}/entries/{name}")

    def is_ours(self) -> bool:
        info = os.lstat(self.root)
        return info.st_uid == os.geteuid() and stat.S_ISDIR(info.st_mode)

    def close(self) -> None:
        self._drop_pins()
        self._pinned = set()

    def _change(self, action: Callable[[Ledger], Result], required: bool) -> Result:
        if not self._is_entered():
            self._make()
        with open(open_private(f"{self.root}/total"), "rb", buffering=0) as total:
            seconds = _REQUIRED_LOCK_SECONDS if required else self._lock_seconds
            try:
                with locked(total.fileno(), seconds):
                    self._lock_seconds = _LOCK_SECONDS
                    ledger = Ledger(self.root, self.limit, total.fileno())
                    if not self._is_entered():
                        self._enter(ledger)
                    return action(ledger)
            except TimeoutError:
                self._lock_seconds = 0.0  # or every batch would wait as long
                raise

    def _is_entered(self) -> bool:
        return self._release is not None and os.path.exists(f"{self._pins}/lock")

    def _make(self) -> None:
        if not os.path.isdir(self.parent):  # makedirs takes a folder that is being deleted for a file
            os.makedirs(self.parent, 0o700, exist_ok=True)
        _make_folder(self.root)
        if not self.is_ours():
            raise PermissionError(0, f"{self.root} is a link, or belongs to another user")
        os.chmod(self.root, 0o700)
        _make_folder(f"{self.root}/pins")
        _make_folder(f"{self.root}/entries")

    def _enter(self, ledger: Ledger) -> None:
        self._drop_pins()
        ledger.live_pins()
        _make_folder(self._pins)
        descriptor = open_private(f"{self._pins}/lock")
        self._release = weakref.finalize(self, _unlock, descriptor, os.getpid())
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        for name in list(self._pinned):
            os.close(open_private(f"{self._pins}/{name}{PIN}"))
        ledger.tidy()

    def _drop_pins(self) -> None:
        release, self._release = self._release, None
        if release:
            release()


def _make_folder(path: str) -> None:
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)


def _unlock(descriptor: int, owner: int) -> None:
    if os.getpid() == owner:  # or the forked workers of another dataset would keep these pins alive
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)
