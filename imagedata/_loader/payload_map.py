"""A function over samples' payloads, on several threads and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from imagedata._dataset import FetchedSamples, Pipeline
from imagedata._errors import SampleError
from imagedata._parallel import parallel_map
from imagedata._sampling import share_of_cores

Result = TypeVar("Result")

_CHUNK = 16
_WAITING_ON_STORAGE = 4  # so many extra threads are used when the storage is remote


def map_payloads(
    pipeline: Pipeline,
    indices: Sequence[int],
    work: Callable[..., Result],
    threads: int | None = None,
    *,
    with_targets: bool = False,
) -> Iterator[tuple[int, Result | SampleError]]:
    """Yield each index with what `work` gives for its sample, or with a SampleError that names only the cause.

    They come in the given order, or from a streamed set in stored order. `work` takes the payload, and
    `with_targets` also what loads each of its targets.
    """
    pipeline = pipeline.as_stored()
    samples, indices = pipeline.samples, pipeline.sort_for_reading(indices)

    def of_chunk(chunk: list[int] | FetchedSamples) -> Iterable[tuple[int, Result | SampleError]]:
        read = chunk if isinstance(chunk, FetchedSamples) else pipeline.read(chunk)
        results: list[Result | SampleError] = []
        for stored in read.data:
            try:
                payload, targets = pipeline.extract(stored)
                results.append(work(payload, targets) if with_targets else work(payload))
            except SampleError as error:
                results.append(error.with_traceback(None))
        return zip(read.indices, results, strict=True)

    threads = threads or share_of_cores() + _WAITING_ON_STORAGE * samples.remote
    chunks: Iterable[Any] = (
        list(map(int, indices[at : at + _CHUNK])) for at in range(0, len(indices), _CHUNK)
    )
    if samples.must_stream:  # then only this thread reads, so that the reads keep their order
        chunks = map(pipeline.read, chunks)
    for results in parallel_map(of_chunk, chunks, threads, ahead=2 * threads + 1):
        yield from results
