"""Read neighbouring spans of a file in one request, which is what disks and object stores do best."""

import itertools
from collections.abc import Callable, Sequence

from imagedata._storage.spans import TO_END, UNKNOWN, Bytes, Span

_HEADER_BYTES = (
    4096  # a gap of this size is always read across: a tar has headers and labels between its images
)
_MOST_WASTE = 0.2  # in larger gaps, as a share of the bytes that are wanted


def read_merged(read: Callable[[Sequence[Span]], Sequence[Bytes]], spans: Sequence[Span]) -> Sequence[Bytes]:
    """The bytes of each span, from one call of `read` with as few spans as waste little."""
    order = sorted(range(len(spans)), key=spans.__getitem__)
    gaps = sorted(
        (gap, n)
        for n, (a, b) in enumerate(itertools.pairwise(map(spans.__getitem__, order)), 1)
        if (gap := _measure_gap(a, b)) is not None
    )
    allowed = _MOST_WASTE * sum(span.length for span in spans)
    joined = set()  # places in `order` whose span joins the one before it
    for gap, n in gaps:
        if gap > _HEADER_BYTES and (allowed := allowed - gap) < 0:
            break
        joined.add(n)
    if not joined:
        return read(spans)
    merged: list[Span] = []
    owners = [0] * len(spans)
    for n, number in enumerate(order):
        span = spans[number]
        if n in joined:
            last = merged.pop()
            span = last._replace(length=max(last.length, span.offset + span.length - last.offset))
        owners[number] = len(merged)
        merged.append(span)
    parts = read(merged)
    return [_cut(parts[owner], merged[owner], span) for owner, span in zip(owners, spans, strict=True)]


def _measure_gap(first: Span, second: Span) -> int | None:
    """The bytes between two ranges of one version of a file. None for any other two spans."""
    if first[:3] != second[:3] or first.size == UNKNOWN or TO_END in (first.length, second.length):
        return None
    return second.offset - first.offset - first.length


def _cut(data: Bytes, whole: Span, span: Span) -> Bytes:
    """A copy, so that a sample that waits in a buffer does not keep its neighbours in memory."""
    return data if span == whole else bytes(memoryview(data)[span.offset - whole.offset :][: span.length])
