"""Read neighbouring spans of a file in one request, which is what disks and object stores do best."""

import itertools
from collections.abc import Callable, Sequence

from imagedata._storage.spans import TO_END, UNKNOWN, Bytes, Span

# A gap of up to this size is always read across, since a tar has headers and labels between its images.
_HEADER_BYTES = 4096
# Larger gaps are read across until together they make up this share of the bytes that are wanted.
_MOST_WASTE = 0.2


def read_merged(read: Callable[[Sequence[Span]], Sequence[Bytes]], spans: Sequence[Span]) -> Sequence[Bytes]:
    """The bytes of each span, from one call of `read` with as few spans as waste little."""
    order = sorted(range(len(spans)), key=spans.__getitem__)
    gaps = sorted(
        (gap, n)
        for n, (a, b) in enumerate(itertools.pairwise(map(spans.__getitem__, order)), 1)
        if (gap := _measure_gap(a, b)) is not None
    )
    allowed = _MOST_WASTE * sum(span.length for span in spans)
    joined = set()  # positions in `order` whose span joins the one before it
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
    chunks = read(merged)
    return [_cut(chunks[owner], merged[owner], span) for owner, span in zip(owners, spans, strict=True)]


def _measure_gap(first: Span, second: Span) -> int | None:
    """The bytes between two ranges of one version of a file. None for any other two spans."""
    if first[:3] != second[:3] or first.size == UNKNOWN or TO_END in (first.length, second.length):
        return None
    return second.offset - first.offset - first.length


def _cut(data: Bytes, combined: Span, span: Span) -> Bytes:
    """Copy one span out of a merged read, so that a sample in a buffer does not keep its neighbours in memory."""
    return (
        data if span == combined else bytes(memoryview(data)[span.offset - combined.offset :][: span.length])
    )
