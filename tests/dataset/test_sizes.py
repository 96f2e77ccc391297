"""The images' sizes, and the buckets that follow from them."""

import pickle
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata import transforms as T
from imagedata._dataset import headers
from imagedata._images.sizes import read_size
from tests import drawing, sets
from tests.images.making import encode, exif, noise

PIXELS = noise(150, 210)
MEMBERS = {
    "a.jpg": encode(PIXELS, "JPEG"),
    "b.jpg": encode(PIXELS, "JPEG", exif=exif(6) + bytes(3000), progressive=True),
    "c.png": encode(PIXELS, "PNG"),
    "d.png": encode(PIXELS, "PNG", exif=exif(8)),
    "e.webp": encode(PIXELS, "WEBP"),
    "f.webp": encode(PIXELS, "WEBP", lossless=True),
    "g.webp": encode(noise(150, 210, 4), "WEBP"),
    "h.webp": encode(PIXELS, "WEBP", exif=exif(5)),
    "i.tif": encode(PIXELS, "TIFF"),
}
BUCKETS = T.AspectBuckets([(32, 32), (24, 48), (48, 24)], "random")


def deflated(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def as_parquet(path, members):
    return imagedata.pack(imagedata.open(sets.write_zip(path, members)), f"{path}.parquet").files[0]


@pytest.mark.parametrize("write", [sets.write_folder, sets.write_zip, sets.write_tar, deflated, as_parquet])
@pytest.mark.parametrize("turns", [True, False])
def test_they_are_those_of_the_decoded_images_and_are_read_once(tmp_path, engine, monkeypatch, write, turns):
    monkeypatch.setattr(headers, "_BLOCK", 4)
    dataset = imagedata.open(path := write(tmp_path / "set", MEMBERS), exif=turns, transform=T.Resize(9))
    assert dataset.sizes.tolist() == [list(image.shape[1:]) for image, _ in dataset.with_transform(None)]
    assert (dataset.sizes[1, 0] == 210) == turns and not dataset.sizes.flags.writeable
    later = pickle.loads(pickle.dumps(imagedata.open(path, exif=turns)))
    before = later.stats().bytes_read
    np.testing.assert_array_equal(
        imagedata.concat([later, later.subset([8, 1])]).sizes[-3:], dataset.sizes[[8, 8, 1]]
    )
    assert later.stats().bytes_read == before


@pytest.mark.parametrize("write", [sets.write_folder, sets.write_zip, sets.write_tar, deflated])
def test_only_headers_are_read_and_a_changed_file_is_noticed(tmp_path, write):
    members = {name: MEMBERS[name] for name in ("a.jpg", "c.png", "d.png", "e.webp", "f.webp", "g.webp")}
    dataset = imagedata.open(path := write(tmp_path / "set", members))
    before = dataset.stats().bytes_read
    assert dataset.sizes[0].tolist() == [150, 210] and dataset.stats().bytes_read - before <= 6 * 1024
    write(path, members | {"a.jpg": encode(PIXELS[:9], "JPEG")})
    assert imagedata.open(path).sizes[0].tolist() == [9, 210]


def test_a_changed_file_is_noticed_behind_a_table_of_paths(tmp_path):
    for height in (5, 9):
        (path := tmp_path / "a.png").write_bytes(encode(PIXELS[:height], "PNG"))
        assert imagedata.open(pa.table({"path": [str(path)]})).sizes.tolist() == [[height, 210]]


def test_another_node_takes_them_from_the_shared_index(tmp_path, monkeypatch):
    path = sets.write_tar(tmp_path / "set.tar", MEMBERS)
    sizes = imagedata.open(path, index=tmp_path / "index").sizes
    monkeypatch.setenv("IMAGEDATA_CACHE_DIR", str(tmp_path / "other node"))
    monkeypatch.setattr(headers, "_read_rows", None)
    np.testing.assert_array_equal(imagedata.open(path, index=tmp_path / "index").sizes, sizes)


@given(
    st.sampled_from(list(MEMBERS.values())), st.integers(0, 700), st.integers(0, 60), st.binary(max_size=3)
)
def test_any_start_gives_a_size_or_none(data, length, at, change):
    assert read_size(data[:length]) in (None, read_size(data))
    assert len(read_size(data[:at] + change + data[at + len(change) : 700]) or "abc") == 3


def test_stated_sizes_need_no_read_and_an_unreadable_header_follows_on_error(tmp_path):
    path = sets.write_zip(tmp_path / "set.zip", drawing.members(3) | {"images/001.png": b"junk"})
    assert imagedata.open(path / "images", boxes=path / "xml").sizes.tolist() == [[48, 64]] * 3
    table = pa.table(
        {"path": ["000.png", "001.png", "002.png"], "Width": [7, 8, None], "Height": [5, 6, None]}
    )
    assert imagedata.open(path / "images", table, label_field=[]).sizes.tolist() == [[5, 7], [6, 8], [48, 64]]
    with pytest.raises(imagedata.SampleError, match="001.png: the file is not an image"):
        _ = imagedata.open(path / "images").sizes
    skipping = imagedata.open(path / "images", on_error="skip", transform=BUCKETS)
    assert skipping.sizes.tolist() == [[48, 64], [0, 0], [48, 64]] and skipping.stats().skipped == ["001.png"]
    assert sum(len(images) for images, _ in imagedata.Loader(skipping, 4)) == 2


@pytest.fixture
def captioned(tmp_path):
    path = sets.write_tar(tmp_path / "set.tar", sets.captioned(27))
    return lambda *table, **options: imagedata.open(path, *table, **{"transform": BUCKETS} | options)


@pytest.mark.parametrize("options", [{}, {"shuffle_buffer": 8}, {"groups": np.arange(27) % 3}], ids=range(3))
def test_each_batch_is_from_one_bucket_and_the_same_on_all_ranks(captioned, options):
    dataset, expected = captioned(label_field="txt"), [(32, 32), (24, 48), (48, 24)]
    options = options | {"shuffle": True, "world_size": 2, "fields": ["images", "indices"]}
    ranks = [list(imagedata.Loader(dataset, 2, rank=rank, **options)) for rank in range(2)]
    for step in zip(*ranks, strict=True):
        indices = np.concatenate([indices for _, indices in step])
        assert {expected[i // 3 % 3] for i in indices} == {images.shape[2:] for images, _ in step}
        assert len({images.shape[2:] for images, _ in step}) == 1
        assert "groups" not in options or len(set(indices % 3)) == 1
    assert {i for batches in ranks for _, indices in batches for i in indices} == set(range(27))


def test_a_loader_follows_the_buckets_of_an_assigned_dataset(captioned):
    dataset = captioned(labels=False)
    loader = imagedata.Loader(dataset.with_transform(T.Resize((8, 8))), 14)
    assert len(loader) == 2
    loader.dataset = dataset
    assert [len(images) for images, _ in loader] == [9, 9, 9]


def test_a_wrong_stated_size_never_puts_an_image_into_another_bucket(captioned):
    keys = [f"{n:04d}.jpg" for n in range(6)]
    table = pa.table({"path": keys, "height": [40, 41, 40, 40, 30, 30], "width": [40, 40, 40, 40, 60, 60]})
    with pytest.raises(imagedata.SampleError, match="0003.jpg: it has 60 x 30 pixels.*another bucket"):
        list(imagedata.Loader(captioned(table, label_field=[]), 4, pad=True))
    batches = imagedata.Loader(
        captioned(table, label_field=[], on_error="skip"), 4, fields=["images", "indices"]
    )
    assert sorted((images.shape[2:], indices.tolist()) for images, indices in batches) == [
        ((24, 48), [4, 5]),
        ((32, 32), [0, 1, 2]),
    ]


def test_the_usual_buckets_and_steps_that_would_change_the_ratio(captioned):
    sizes = T.AspectBuckets(1024).sizes
    assert {(1024, 1024), (4096, 256), (1216, 832), (832, 1216), (1152, 896)} <= set(sizes)
    assert all(height * width <= 1024**2 and height % 64 == width % 64 == 0 for height, width in sizes)
    with pytest.raises(ValueError, match="no step before it"):
        imagedata.Loader(captioned(labels=False, transform=[T.RandomCrop(30), BUCKETS]), 2)
