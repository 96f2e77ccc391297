"""The other samples of a mosaic. They follow from the sample's seed, and come from its own dataset."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from imagedata._errors import SampleError
from imagedata._images import Decoder, OutputAllocator, TileError
from imagedata._images.chunks import Chunk, Decoded

_MOST_TRIES = 100  # bad partners of one sample, after which the source itself is bad


class Nearby(NamedTuple):
    """The samples to choose partners among, and how to read them."""

    indices: Sequence[int]
    read: Callable[[Sequence[int]], Any]


def decode_mosaics(
    pipeline: Any,
    decoder: Decoder,
    chunk: Chunk,
    nearby: Nearby | None,
    allocate: OutputAllocator | None,
) -> Decoded:
    """As `Decoder.decode_all`. A bad partner goes to the pipeline's ``on_error``, and then another takes its place."""
    assert decoder.mosaic
    pool, read = nearby or (range(pipeline.count), pipeline.read_out_of_order)
    results: dict[int, Any] = dict(zip(chunk.numbers, chunk.payloads, strict=True))
    requests = [each for each in zip(*chunk, strict=True) if not isinstance(each[2], SampleError)]
    draws = {number: decoder.mosaic._draw_partners(seed) for number, seed, *_ in requests}
    partners = {number: [rng.choice(pool) for _ in range(count)] for number, (count, rng) in draws.items()}
    decoded = Decoded([], [], [])
    for _ in range(_MOST_TRIES):
        wanted = list(dict.fromkeys(i for number, *_ in requests for i in partners[number]))
        stored = dict(zip(wanted, read(wanted).data, strict=True)) if wanted else {}
        retries = []
        for request in requests:
            number, seed, payload, loaders = request
            try:
                tiles = [_extract(pipeline, tile, stored[i]) for tile, i in enumerate(partners[number], 1)]
                canvas, targets = decoder.compose(seed, [(payload, loaders), *tiles])
                (result,), seconds, detours = decoder.decode_all(
                    Chunk([number], [seed], [canvas], [targets]), allocate
                )
                decoded.seconds.extend(seconds)
                decoded.detours.extend(detours)
            except SampleError as error:
                result = error
            if isinstance(result, TileError) and result.tile:
                pipeline.handle_bad_sample(partners[number][result.tile - 1], result.cause)
                partners[number][result.tile - 1] = draws[number][1].choice(pool)
                retries.append(request)
            else:
                results[number] = result.cause if isinstance(result, TileError) else result
        if not (requests := retries):
            return decoded._replace(results=list(results.values()))
    raise SampleError(
        f"{pipeline.samples.name}: nearly all samples that were drawn for a mosaic are bad. Run imagedata verify for "
        "the causes."
    )


def _extract(pipeline: Any, tile: int, stored: Any) -> Any:
    try:
        return pipeline.extract(stored)
    except SampleError as error:
        raise TileError(tile, error) from None
