"""File locks, which the kernel frees when their process dies.

Not filelock: these files have content, and pins need shared locks.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator


def open_private(path: str) -> int:
    """A descriptor for reading and writing a file, which is made for its owner alone if it is missing."""
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


@contextlib.contextmanager
def locked(descriptor: int, timeout: float | None = None) -> Iterator[None]:
    """Hold a file's exclusive lock, or raise TimeoutError after `timeout` seconds."""
    if timeout is None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    else:
        deadline = time.monotonic() + timeout
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise TimeoutError(0, "another process holds its lock")
            time.sleep(0.002)
    try:
        yield
    finally:
        # Unlock explicitly. Closing is not enough, since a child that was forked meanwhile shares the lock.
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def is_locked(path: str) -> bool:
    try:
        with open(path, "r+b", buffering=0) as file, locked(file.fileno(), 0):
            return False
    except TimeoutError:
        return True
    except FileNotFoundError:
        return False


def is_at(descriptor: int, path: str) -> bool:
    """Whether an open file is still the one at `path`."""
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
