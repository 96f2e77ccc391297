"""Reading many spans of local files in one call.

Each of Python's own calls hands the GIL over, and then waits to get it back. `csrc/read_spans.c` does so once for all.
What stands here is its reference, and does the work where there was no compiler.
"""

import itertools
import operator
import os
from collections.abc import Sequence

from imagedata._storage.spans import TO_END, Bytes, Span

Status = tuple[int, ...]
get_status = operator.attrgetter(
    "st_size", "st_mtime_ns", "st_ino", "st_ctime_ns", "st_mode", "st_uid", "st_gid", "st_nlink"
)
_get_version = operator.attrgetter("url", "size", "stamp", "tag")


def read_spans_in_python(
    spans: tuple[Span, ...], most: int
) -> tuple[Sequence[Bytes], list[tuple[Span, Status]]]:
    """The bytes of each span. And for neighbours of one file, the first of them, and the file's status afterwards.

    A span to the file's end stops after `most` bytes. An OSError has the file's name.
    """
    chunks, statuses = [], []
    for _, (first, *others) in itertools.groupby(spans, _get_version):
        # Without O_NONBLOCK, a named pipe among the images would hang here.
        descriptor = os.open(first.url, os.O_RDONLY | os.O_NONBLOCK)
        try:
            chunks += [_read_span(descriptor, span, most) for span in (first, *others)]
            statuses.append((first, get_status(os.fstat(descriptor))))
        except OSError as error:
            raise OSError(error.errno, error.strerror, first.url) from None
        finally:
            os.close(descriptor)
    return chunks, statuses


def _read_span(descriptor: int, span: Span, most: int) -> bytes:
    offset, length = span.offset, span.length
    if length == TO_END:
        length = min(max(os.fstat(descriptor).st_size - offset, 0), most)
    data = os.pread(descriptor, length, offset)
    while len(data) < length and (more := os.pread(descriptor, length - len(data), offset + len(data))):
        data += more
    return data


try:
    import imagedata._storage._read_spans as _in_c

    read_spans = _in_c.read_spans
except ImportError:
    read_spans = read_spans_in_python
