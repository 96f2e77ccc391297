"""Unnamed files in memory."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def create_memfd(name: str) -> int:
    """As ``os.memfd_create``, which Pythons built for old systems lack, conda-forge's among them."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
