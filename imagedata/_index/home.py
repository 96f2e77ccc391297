"""The user's cache folder, where indexes and unpacked containers are kept."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

_UNUSED_SECONDS = 30 * 24 * 3600


def cache_home() -> Path:
    return Path(os.environ.get("IMAGEDATA_CACHE_DIR") or platformdirs.user_cache_dir("imagedata")).absolute()


def prepare(folder: Path) -> None:
    """Make one of our folders, for its owner alone, and clear it of what nobody has used for a month."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    stale = time.time() - _UNUSED_SECONDS
    for path in folder.glob("imagedata-*"):
        with contextlib.suppress(OSError):
            info = path.stat()
            if max(info.st_atime, info.st_mtime) < stale:
                path.unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all. The caller holds its lock.

    The draft has a fixed name, so the next writer takes over what a killed one left.
    """
    draft = path.with_suffix(".draft")
    try:
        with open(draft, "w+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
