from types import SimpleNamespace

import pytest

from imagedata._dataset import FetchedSamples
from imagedata._loader.chunk_size import ChunkSize


@pytest.mark.parametrize(
    ("stored", "seconds", "threads", "remote", "expected"),
    [
        (3_000, 2e-5, 1, False, 128),
        (3_000, 2e-5, 16, False, 16),
        (110_000, 4e-4, 1, False, 64),
        (110_000, 4e-4, 1, True, 20),
        (3_000_000, 1e-4, 1, False, 16),
        (3_000, 1, 1, False, 16),
    ],
)
def test_chunks_grow_only_for_samples_that_are_both_quick_and_small(
    stored, seconds, threads, remote, expected
):
    size, pipeline = ChunkSize(), SimpleNamespace(part_count=1, samples=SimpleNamespace(remote=remote))
    assert size.choose(256, threads, pipeline, False) == 16
    size.note(FetchedSamples([0, 1], [(0, 0, 0, bytes(stored))] * 2, 0), 2 * seconds)
    assert size.choose(256, threads, pipeline, False) == expected
