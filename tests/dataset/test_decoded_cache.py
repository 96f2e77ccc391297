"""Decoded pixels that the node's store keeps."""

import os
import pickle

import numpy as np
import pytest
from PIL import Image

import imagedata
from imagedata import transforms as T
from imagedata._store import Store
from tests import drawing, sets
from tests.images.making import encode, exif, noise, photo

PIXELS = photo(70, 90)
MEMBERS = {
    **{f"turn{n}.jpg": encode(PIXELS, "JPEG", exif=exif(n)) for n in range(1, 9)},
    "colour.png": encode(PIXELS, "PNG"),
    "grey.jpg": encode(PIXELS[..., :1], "JPEG"),
    "alpha.png": encode(noise(70, 90, 4), "PNG"),
    "palette.png": encode(Image.fromarray(PIXELS).quantize(), "PNG"),
    "wide.png": encode(PIXELS[..., 0].astype(np.uint16) * 200, "PNG"),
    "other.webp": encode(PIXELS, "WEBP"),
}
CHAINS = [
    [],
    [T.RandomCrop(33), T.RandomHorizontalFlip(), T.RandomVerticalFlip()],
    [T.RandomVerticalFlip(), T.RandomZoomOut(p=1), T.RandomHorizontalFlip(), T.RandomCrop(60, 9, fill=7)],
    [T.RandomResizedCrop(24, interpolation="bicubic")],
    [T.Resize(40), T.RandomCrop(32, 4), T.RandomRotation(20)],
    [T.Resize(40), T.CenterCrop(32), T.Standardize()],
    [T.Resize(50), T.Views([T.RandomResizedCrop(16), [T.RandomCrop(9), np.copy]])],
]


def epoch(dataset):
    return list(imagedata.Loader(dataset, 1, shuffle=True, threads=1))


def blobs(folder):
    return [path for path in folder.glob("imagedata-*/entries/decoded*/*") if path.name != "used"]


@pytest.mark.parametrize(
    "mode", ["RGB", *(pytest.param(mode, marks=pytest.mark.slow) for mode in ("L", None))]
)
@pytest.mark.parametrize("steps", CHAINS, ids=range(len(CHAINS)))
def test_results_equal_those_without_it_and_later_jobs_read_nothing(tmp_path, engine, mode, steps):
    path = sets.write_zip(tmp_path / "set.zip", MEMBERS)
    options = {"labels": False, "mode": mode, "transform": steps, "exif": True}
    expected = epoch(imagedata.open(path, **options))
    np.testing.assert_equal(epoch(imagedata.open(path, decoded_cache=True, **options)), expected)
    later = imagedata.open(path, decoded_cache=True, **options)
    before = later.stats().bytes_read
    np.testing.assert_equal(epoch(pickle.loads(pickle.dumps(later))), expected)
    assert later.stats().bytes_read == before
    assert later.read_bytes(0) == MEMBERS[later.key(0)]


def test_masks_are_kept_too(tmp_path):
    path = sets.write_folder(tmp_path / "set", drawing.members(4))
    options = {"masks": path / "masks", "transform": [T.Resize(30), T.RandomCrop(24)]}
    expected = epoch(imagedata.open(path / "images", **options))
    cached = imagedata.open(path / "images", decoded_cache=True, **options)
    np.testing.assert_equal(epoch(cached), expected)
    before = cached.stats().bytes_read
    np.testing.assert_equal(epoch(cached), expected)
    assert cached.stats().bytes_read == before


def test_a_crop_reads_only_its_own_rows(tmp_path, monkeypatch):
    path = sets.write_zip(tmp_path / "set.zip", {"a.png": encode(noise(800, 100), "PNG")})
    dataset, lengths, read = (
        imagedata.open(path, transform=T.RandomCrop(32), decoded_cache=True),
        [],
        Store.read_range,
    )
    dataset[0]
    monkeypatch.setattr(
        Store, "read_range", lambda *arguments: lengths.append(arguments[-1]) or read(*arguments)
    )
    dataset[0]
    assert 32 * 300 <= max(lengths) <= 48 * 300


@pytest.mark.parametrize("write", [sets.write_folder, sets.write_zip, sets.write_tar])
def test_another_file_mode_or_step_never_gives_old_pixels(tmp_path, write):
    def first(**options):
        return imagedata.open(path, labels=False, decoded_cache=True, **options)[0][0]

    path = write(tmp_path / "set", {"a.bmp": encode(PIXELS, "BMP")})
    assert [first(**each).shape for each in ({}, {"mode": "L"})] == [(3, 70, 90), (1, 70, 90)]
    assert [first(transform=T.Resize(size)).shape[1] for size in (20, 30)] == [20, 30]
    file = path / "a.bmp" if path.is_dir() else path
    before = file.stat()
    write(path, {"a.bmp": encode(255 - PIXELS, "BMP")})
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(first(), 255 - PIXELS.transpose(2, 0, 1))


def test_a_damaged_or_half_written_entry_is_made_again(tmp_path, cache_folder):
    dataset = imagedata.open(
        sets.write_zip(tmp_path / "set.zip", {"a.png": MEMBERS["colour.png"]}), decoded_cache=True
    )
    right, (blob,) = dataset[0][0], blobs(cache_folder)
    whole = blob.read_bytes()
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, 3, 5, 12, 300, len(whole) - 9)
    ]
    for damaged in (
        b"",
        whole[:6],
        whole[:9000],
        whole[:9000].ljust(len(whole), b"\0"),
        bytes(len(whole)),
        *flipped,
    ):
        blob.write_bytes(damaged)
        np.testing.assert_array_equal(dataset[0][0], right)
        assert blob.read_bytes() == whole


def test_it_keeps_within_the_limit_and_a_bad_image_stays_bad(tmp_path):
    members = {f"{n:02d}.jpg": encode(photo(200, 200, n), "JPEG") for n in range(20)}
    path = sets.write_zip(tmp_path / "set.zip", members | {"bad.jpg": members["00.jpg"][:-900]})
    options = {"transform": T.RandomCrop(20), "on_error": "skip"}
    dataset = imagedata.open(path, cache=tmp_path / "cache", cache_limit=10**6, decoded_cache=True, **options)
    plain, cached = (
        imagedata.Loader(each, 4, threads=2) for each in (imagedata.open(path, **options), dataset)
    )
    for _ in range(2):
        np.testing.assert_equal(list(cached), list(plain))
    assert 3 < len(blobs(tmp_path / "cache")) < 9
    assert sum(file.stat().st_size for file in (tmp_path / "cache").rglob("*") if file.is_file()) <= 10**6
