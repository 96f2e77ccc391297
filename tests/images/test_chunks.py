"""A chunk that the kernel takes through its steps by itself gives what its samples give one by one."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from imagedata import transforms as T
from imagedata._errors import SampleError
from imagedata._images import Decoder
from imagedata._images.chunks import Chunk
from imagedata._limits import Limits
from tests.images.making import chw, encode, exif, noise, opened, photo, png_of_rows
from tests.properties import examples

PHOTO = Image.fromarray(photo(40, 52))
FILES = [
    encode(PHOTO, "JPEG"),
    encode(PHOTO, "JPEG", exif=exif(6)),
    encode(PHOTO.convert("L"), "JPEG", exif=exif(2)),
    encode(PHOTO.convert("CMYK"), "JPEG"),
    *(encode(PHOTO.resize((32, 32)).convert(mode), "PNG") for mode in ("RGB", "L", "P")),
    encode(noise(20, 31, 4), "PNG"),
    encode(noise(24, 24), "PNG", compress_level=0),
    encode(PHOTO, "BMP"),
    encode(PHOTO, "JPEG")[:-300],
    encode(PHOTO, "PNG")[:-40],
    b"",
    noise(30, 30),
    SampleError("it could not be read"),
]
STEPS = [
    T.RandomResizedCrop(16),
    T.RandomCrop(22),
    T.RandomCrop(32, padding=4, pad_if_needed=True, fill=(1, 2, 3)),
    T.RandomCrop(12, padding=9, fill=-1),
    T.Resize(18, "bicubic"),
    T.RandomHorizontalFlip(),
    T.Grayscale(),
    T.RandomApply([T.Grayscale()]),
    T.TrivialAugmentWide(),
    T.RandomApply([T.RandomChoice([T.GaussianBlur(3), T.RandomSolarize(99), T.CenterCrop(9)])]),
    T.RandomErasing(),
    np.copy,
]


def describe(result):
    return str(result) if isinstance(result, SampleError) else (result[0][0].shape, result[0][0].tobytes())


def decode_chunk(decoder, payloads, seed=0, allocate=None):
    count = len(payloads)
    return decoder.decode_all(
        Chunk(range(count), range(seed, seed + count), payloads, [()] * count), allocate
    )


@examples(200)
@given(
    st.lists(st.sampled_from(FILES), min_size=1, max_size=6),
    st.lists(st.sampled_from(STEPS), max_size=3),
    st.sampled_from([[], [T.Normalize(0.5, 0.2)], [T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)]]),
    st.sampled_from(["RGB", "L", None]),
    st.integers(0, 2**63),
)
def test_results_and_errors_are_those_of_the_planner(payloads, steps, ending, mode, seed):
    try:
        whole, apart = (Decoder(steps + ending, mode=mode, limits=Limits(pixels=2500)) for _ in range(2))
    except ValueError:  # three colours for a grey image
        return
    apart._chunk_rules = None
    ours, expected = (decode_chunk(each, payloads, seed) for each in (whole, apart))
    assert list(map(describe, ours.results)) == list(map(describe, expected.results))
    assert len(ours.seconds) == len(expected.seconds)


@pytest.mark.parametrize("mode", ["RGB", None])
def test_only_the_steps_draws_run_for_each_sample(mode):
    decoder = Decoder(
        [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.2)], mode=mode
    )

    def list_calls(count):
        calls = []
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
        try:
            decode_chunk(decoder, [FILES[0], FILES[4]] * count)
        finally:
            sys.setprofile(None)
        return [name for name in calls if name not in ("_draw", "<lambda>")]  # which makes a NamedTuple

    list_calls(1)
    assert list_calls(20) == list_calls(1)


@pytest.mark.parametrize("layout", ["planar", "interleaved", "misaligned"])
def test_a_batch_of_thumbnails_is_written_whole_and_each_flaw_is_found(layout):
    rows = [noise(32, 97, 1, seed) >> seed % 6 for seed in range(61)]
    for each in rows:
        each[:, 0] %= 5
    files = [png_of_rows(each.tobytes(), 32, 32, 8, 2) for each in rows]
    rows[7][31, 0] = 5
    flawed = {7: rows[7].tobytes(), 8: rows[8].tobytes()[:-1]}
    payloads = [png_of_rows(flawed[n], 32, 32, 8, 2) if n in flawed else file for n, file in enumerate(files)]
    memory = np.zeros(61 * 3072 + 1, np.float32)[int(layout == "misaligned") :][: 61 * 3072]
    batch = (
        memory.reshape(61, 32, 32, 3).transpose(0, 3, 1, 2)
        if layout == "interleaved"
        else memory.reshape(61, 3, 32, 32)
    )
    results = decode_chunk(
        Decoder([]), payloads, allocate=lambda numbers, *_: [batch[n] for n in numbers]
    ).results
    assert [n for n, result in enumerate(results) if isinstance(result, SampleError)] == [7, 8]
    for n in set(range(61)) - set(flawed):
        np.testing.assert_array_equal(batch[n], chw(opened(files[n])))


def test_an_interrupt_in_a_step_ends_the_chunk_and_nothing_is_kept(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    decoder, payload = Decoder([T.GaussianBlur(3), T.RandomHorizontalFlip()]), memoryview(FILES[0])
    references = sys.getrefcount(payload)
    assert len(decode_chunk(decoder, [payload] * 3).seconds) == 3
    monkeypatch.setattr(T.RandomHorizontalFlip, "_draw", interrupt)
    with pytest.raises(KeyboardInterrupt):
        decode_chunk(decoder, [payload] * 3)
    assert sys.getrefcount(payload) == references
    payload.release()  # which fails while the kernel still holds its buffer
