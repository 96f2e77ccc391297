"""Memory that the processes of one host share, in regions of an unnamed file (memfd).

A closed dataset's stats stay readable, so its region lasts as long as the object. Many regions share
one file, and are mapped without a descriptor, so that such objects cannot use up the descriptors.
"""

import contextlib
import ctypes
import itertools
import mmap
import os
import secrets
import weakref

from imagedata._memfd import create_memfd

REGION_BYTES = 16 << 20  # pages that no process touches take no memory
_REGIONS = 256  # of one file

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_ssize_t, ctypes.c_size_t]

# Closing any descriptor of a file drops the process's locks on it, so each file is opened once.
_files: weakref.WeakValueDictionary[str, "SharedFile"] = weakref.WeakValueDictionary()


class SharedFile:
    def __init__(self, name: str, descriptor: int, owner: int | None) -> None:
        self.name, self.descriptor, self.owner = name, descriptor, owner
        self.numbers = itertools.count()
        weakref.finalize(self, os.close, descriptor).atexit = False
        _files[name] = self

    def map(self, start: int) -> memoryview:
        """The region at `start`. Python's own mmap would keep a duplicate of the descriptor."""
        access = mmap.PROT_READ | mmap.PROT_WRITE
        if (address := _libc.mmap(None, REGION_BYTES, access, mmap.MAP_SHARED, self.descriptor, start)) == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        region = (ctypes.c_char * REGION_BYTES).from_address(address)
        weakref.finalize(region, _libc.munmap, address, REGION_BYTES).atexit = False
        return memoryview(region).cast("B")


def allocate_region() -> tuple[SharedFile, int]:
    """A file, and the start of a region of zeros in it."""
    for reference in _files.valuerefs():
        if (file := reference()) and file.owner == os.getpid() and (number := next(file.numbers)) < _REGIONS:
            break
    else:
        name = f"imagedata-stats-{secrets.token_hex(8)}"
        file = SharedFile(name, create_memfd(name), os.getpid())
        number = next(file.numbers)
    # Grow the file by writing the region's last byte. Unlike ftruncate, that can never shorten it.
    os.pwrite(file.descriptor, b"\0", (number + 1) * REGION_BYTES - 1)
    return file, number * REGION_BYTES


def attach_file(name: str, link: str) -> SharedFile | None:
    """Open another process's shared file through its /proc `link`. None if that file is gone."""
    if file := _files.get(name):
        return file
    with contextlib.suppress(OSError):
        if os.readlink(link).startswith(f"/memfd:{name}"):
            return SharedFile(name, os.open(link, os.O_RDWR), None)
    return None
