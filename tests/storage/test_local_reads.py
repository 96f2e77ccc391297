"""Local spans are read alike in C and in Python."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagedata._storage import TO_END, UNKNOWN, Span, _read_spans
from imagedata._storage.local_reads import read_spans_in_python

CONTENT = bytes(range(200))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, size in (("full", 200), ("süß", 50), ("empty", 0)):
        (folder / name).write_bytes(CONTENT[:size])
    os.mkfifo(folder / "pipe")
    return {
        name: str(folder / name) for name in ("full", "süß", "empty", "pipe", ".", "missing", "full/below")
    }


def outcome(read, spans, most):
    try:
        chunks, statuses = read(spans, most)
    except OSError as error:
        return type(error), error.errno, error.filename
    return list(map(bytes, chunks)), {span.url: status for span, status in statuses}


@given(choices=st.data(), most=st.integers(0, 300))
def test_both_give_the_same_bytes_statuses_and_errors(paths, choices, most):
    names = st.sampled_from(["full", "süß", "empty"] * 6 + list(paths))
    ranges = choices.draw(
        st.lists(st.tuples(names, st.integers(0, 220), st.just(TO_END) | st.integers(0, 220)), max_size=6)
    )
    spans = tuple(Span(paths[name], UNKNOWN, UNKNOWN, offset, length) for name, offset, length in ranges)
    assert outcome(_read_spans.read_spans, spans, most) == outcome(read_spans_in_python, spans, most)


def test_no_descriptor_stays_open_after_an_error(paths):
    before = len(os.listdir("/proc/self/fd"))
    spans = tuple(Span(paths[name], UNKNOWN, UNKNOWN, 3, 4) for name in ("full", "süß", "."))
    assert _read_spans.read_spans(spans[:2], 9)[0] == [CONTENT[3:7]] * 2
    with pytest.raises(IsADirectoryError):
        _read_spans.read_spans(spans, 9)
    assert len(os.listdir("/proc/self/fd")) == before
