"""The seek index never changes a pixel, and never hides damage."""

import functools
import multiprocessing
import os
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import imagedata
from imagedata import transforms as T
from imagedata._images import SeekIndex, kernel, seek_index
from imagedata._store import Store
from tests.images.making import decode, encode, exif, noise, photo, with_frame
from tests.properties import examples

INDEXED = {
    "444": lambda image: encode(image, "JPEG", quality=97, subsampling=0),
    "422": lambda image: encode(image, "JPEG", quality=97, subsampling=1, optimize=True),
    "420": lambda image: encode(image, "JPEG", quality=97),
    "440": lambda image: with_frame(INDEXED["422"](image), 415, 310, 0x12),
    "411": lambda image: with_frame(INDEXED["420"](image), 160, 830, 0x41),
    "grey": lambda image: encode(image.convert("L"), "JPEG", quality=97),
    "png": lambda image: encode(image, "PNG", compress_level=1),
    "rgb": lambda image: encode(image, "JPEG", keep_rgb=True),
    "turned": lambda image: encode(image, "JPEG", quality=97, exif=exif(7)),
    "restart each block": lambda image: encode(image, "JPEG", quality=97, restart_marker_blocks=1),
    "restart within rows": lambda image: encode(image, "JPEG", quality=97, restart_marker_blocks=7),
    "restart after rows": lambda image: encode(
        image, "JPEG", quality=97, subsampling=0, restart_marker_rows=3
    ),
}
NOT_INDEXED = {
    "progressive": lambda image: encode(image, "JPEG", quality=97, progressive=True),
    "cmyk": lambda image: encode(image.convert("CMYK"), "JPEG", quality=97),
    "tiny": lambda image: encode(image.resize((9, 7)), "JPEG"),
    "one pixel": lambda image: encode(image.resize((1, 1)), "JPEG"),
}
CROPS = [
    T.RandomResizedCrop(40, (0.001, 1), (0.1, 10)),
    T.RandomCrop(1),
    T.Views([T.RandomResizedCrop(20, (0.01, 0.1)), T.RandomResizedCrop(9, (0.01, 0.1))]),
    None,
]


@functools.cache
def encoded(kind="420", seed=0):
    pixels = photo(315, 410, seed)
    pixels[:60] = 255  # many blocks in few bytes
    pixels[130:200, 40:300] = noise(70, 260)  # and few in many, with much stuffing
    return (INDEXED | NOT_INDEXED)[kind](Image.fromarray(pixels))


@pytest.fixture
def made(monkeypatch):
    """The entries that the kernel makes, which it does only where it has found none."""
    entries, keep = [], SeekIndex.keep
    monkeypatch.setattr(SeekIndex, "keep", lambda self, new: entries.extend(new) or keep(self, new))
    monkeypatch.setattr(seek_index, "_LEAST_WRITTEN", 1)
    return entries


def with_index(data, steps=None, seed=0, source="set"):
    return decode(data, steps, seed, seek_index=SeekIndex.of(Store(), [source]))


def logs(folder):
    return sorted(folder.glob("imagedata-*/entries/seek*/log"))


def write_set(folder, count=12):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        (folder / f"{number:02}.jpg").write_bytes(encoded("444", number))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*INDEXED, *NOT_INDEXED])
def test_pixels_are_identical_with_and_without_it(made, kind):
    data = encoded(kind)
    for seed in range(60):
        steps = CROPS[seed % len(CROPS)]
        np.testing.assert_equal(with_index(data, steps, seed), decode(data, steps, seed))
    assert len(made) == (kind in INDEXED)


@pytest.mark.parametrize("grain", [0, 6, 30])
def test_a_large_photo_is_scaled_while_decoding_alike(made, grain):
    data, steps = (
        encode(photo(1001, 1203, grain=grain), "JPEG", quality=95),
        T.RandomResizedCrop(60, (0.4, 1)),
    )
    for seed in range(4):
        np.testing.assert_array_equal(with_index(data, steps, seed), decode(data, steps, seed))
    assert len(made) == 1


@pytest.mark.parametrize("kind", INDEXED)
def test_an_entry_takes_under_three_percent_of_its_image(made, kind):
    with_index(encoded(kind))
    assert kernel.seek_entries_size(made) < 0.03 * len(encoded(kind))


@examples(100)
@given(st.integers(700, len(encoded()) - 3), st.integers(1, 255))
def test_an_image_that_changes_later_gives_what_it_gives_without_an_entry(place, change):
    def outcome(decoding, data):
        try:
            return decoding(data, T.CenterCrop(30)).tobytes()
        except imagedata.SampleError as error:
            return str(error)

    with_index(encoded())
    changed = bytearray(encoded())
    changed[place] ^= change
    assert outcome(with_index, bytes(changed)) == outcome(decode, bytes(changed))


def test_damage_below_the_crop_is_found_although_size_and_time_are_the_same(tmp_path, made):
    path = write_set(tmp_path / "set", 1) / "00.jpg"
    dataset = imagedata.open(path.parent, transform=T.CenterCrop(8))
    dataset[0], dataset[0]
    assert len(made) == 1
    data, before = path.read_bytes(), path.stat()
    path.write_bytes(data[:-900] + b"\xff\xd3" + data[-898:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(imagedata.SampleError, match=r"00\.jpg: the JPEG is damaged"):
        dataset[0]


def _read_all(pickled):
    list(imagedata.Loader(pickle.loads(pickled), 12, threads=1))


def test_other_processes_and_later_jobs_use_the_entries(tmp_path, cache_folder, made):
    dataset = imagedata.open(write_set(tmp_path / "set"), transform=T.RandomResizedCrop(8))
    workers = [
        multiprocessing.get_context("fork").Process(target=_read_all, args=[pickle.dumps(dataset)])
        for _ in "abc"
    ]
    for action in ("start", "join"):
        for worker in workers:
            getattr(worker, action)()
    list(imagedata.open(tmp_path / "set", transform=T.CenterCrop(8)))
    assert not made
    assert logs(cache_folder)[0].stat().st_size < 0.03 * sum(
        len(encoded("444", number)) for number in range(12)
    )


@pytest.mark.parametrize("damage", ["noise", "zeros", "cut", "one bit", "deleted"])
def test_a_damaged_log_changes_nothing_and_is_mended(tmp_path, cache_folder, made, damage):
    dataset = imagedata.open(write_set(tmp_path / "set"), transform=T.CenterCrop(40))
    expected = [image for image, _ in dataset]
    (log,) = logs(cache_folder)
    data = log.read_bytes()
    if damage == "deleted":
        shutil.rmtree(cache_folder)
    else:
        rest = {"noise": noise(1, len(data), 1).tobytes(), "zeros": bytes(len(data)), "cut": b""}
        log.write_bytes(data[:300] + rest.get(damage, bytes([data[300] ^ 1]) + data[301:]))
    for _ in range(3):
        made.clear()
        np.testing.assert_array_equal([image for image, _ in dataset], expected)
    assert not made


def test_where_it_cannot_be_written_images_decode_as_ever(tmp_path, cache_folder, made):
    dataset = imagedata.open(write_set(tmp_path / "set", 2))
    dataset[0]
    (log,) = logs(cache_folder)
    log.unlink()
    log.mkdir()
    for _ in range(2):
        np.testing.assert_array_equal(dataset[1][0], decode(encoded("444", 1)))


def test_it_stays_within_cache_limit(tmp_path, made):
    cache = tmp_path / "cache"
    list(imagedata.open(write_set(tmp_path / "set"), cache=cache, cache_limit=80_000))
    assert logs(cache)[0].stat().st_size > 0
    assert sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) <= 80_000


def test_without_a_cache_it_has_a_bound_of_its_own_and_closed_sets_make_room(
    tmp_path, cache_folder, made, monkeypatch
):
    monkeypatch.setattr(seek_index, "DEFAULT_BOUND", 40_000)
    seen = []
    for name in ("first", "second"):
        with imagedata.open(write_set(tmp_path / name)) as dataset:
            list(dataset)
        seen += logs(cache_folder)
        assert 0 < sum(log.stat().st_size for log in logs(cache_folder)) < 40_000
    assert len(set(seen)) == len(seen) == 2


def test_the_environment_turns_it_off(tmp_path, cache_folder, made, monkeypatch):
    monkeypatch.setenv("IMAGEDATA_SEEK_INDEX", "0")
    list(imagedata.open(write_set(tmp_path / "set", 2)))
    assert not made
    assert not logs(cache_folder)
    monkeypatch.setenv("IMAGEDATA_SEEK_INDEX", "never")
    with pytest.raises(imagedata.Error, match="IMAGEDATA_SEEK_INDEX must be 0 or 1"):
        imagedata.open(tmp_path / "set")
