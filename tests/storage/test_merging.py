from hypothesis import given
from hypothesis import strategies as st

from imagedata._storage import TO_END, Span
from imagedata._storage.merging import read_merged

FILES = {name: bytes((i * step) % 251 for i in range(60_000)) for name, step in (("a", 1), ("b", 7))}
SPANS = st.builds(
    lambda name, offset, length: Span(name, 60_000, 1, offset, length),
    st.sampled_from(list(FILES)),
    st.integers(0, 61_000),
    st.integers(TO_END, 9000),
)


def cut(span):
    return FILES[span.url][span.offset :][: None if span.length == TO_END else span.length]


@given(st.lists(SPANS, max_size=12))
def test_merged_spans_give_the_same_bytes(spans):
    assert list(read_merged(lambda merged: list(map(cut, merged)), spans)) == list(map(cut, spans))


def test_only_gaps_that_waste_little_are_read_across():
    asked = []
    spans = [Span("a", 10**9, 1, offset, 100_000) for offset in (0, 101_000, 250_000, 500_000)]
    read_merged(lambda merged: asked.extend(merged) or [b""] * len(merged), spans)
    assert [(span.offset, span.length) for span in asked] == [(0, 350_000), (500_000, 100_000)]
