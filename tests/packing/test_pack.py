import io
import os
import subprocess
import zipfile

import numpy as np
import pytest
from PIL import Image

import imagedata
from tests import programs, sets

every_suffix = pytest.mark.parametrize("suffix", ["zip", "tar", "parquet", "tfrecord"])


@pytest.fixture
def source(tmp_path):
    return sets.write_zip(tmp_path / "in/set.zip", sets.tree())


def contents(dataset):
    labels = None if dataset.labels is None else dataset.labels.tolist()
    return sets.keys(dataset), list(map(dataset.read_bytes, range(len(dataset)))), labels, dataset.classes


@every_suffix
@pytest.mark.parametrize("shards", [None, 5])
def test_order_bytes_keys_labels_and_unused_classes_survive(tmp_path, source, suffix, shards):
    dataset = imagedata.open(source, classes=["fox", "dog", "cat", "bird"]).subset([7, 0, 11, 3, 9, 1])
    packed = imagedata.pack(dataset, tmp_path / f"out/set.{suffix}", shards=shards)
    assert sorted(map(str, (tmp_path / "out").iterdir())) == packed.files
    assert (packed.count, packed.size) == (6, sum(map(os.path.getsize, packed.files)))
    assert contents(imagedata.open(tmp_path / "out")) == contents(dataset)


@every_suffix
@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([7, -1], {}),
        ([0.1, 2.5], {}),
        ([[1, 0.5], [0, 2]], {}),
        (["007", "中 =x"], {"label_dtype": str}),
        ([None, None], {}),
    ],
)
def test_every_kind_of_label_and_odd_keys_survive(tmp_path, suffix, labels, options):
    members = sets.named("2019.07/a.b c.png", "猫/line\nbreak.PNG")
    dataset = imagedata.open(
        sets.write_zip(tmp_path / "in.zip", members), zip(members, labels, strict=True), **options
    )
    imagedata.pack(dataset, tmp_path / f"out.{suffix}")
    assert contents(imagedata.open(tmp_path / f"out.{suffix}", **options)) == contents(dataset)


@every_suffix
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_arrays_in_memory(tmp_path, suffix, dtype):
    arrays = (np.stack([sets.pixels(n) for n in range(3)]) * 0.75).astype(dtype)
    imagedata.pack(arrays, tmp_path / f"a.{suffix}", labels=np.array([[2], [0], [1]]), classes=sets.CLASSES)
    dataset = imagedata.open(tmp_path / f"a.{suffix}")
    assert (dataset.classes, dataset.labels.tolist()) == (sets.CLASSES, [2, 0, 1])
    assert np.array_equal([image for image, _ in dataset], arrays.transpose(0, 3, 1, 2))


def test_a_sample_that_is_packed_twice_stays_two_samples(tmp_path, source):
    imagedata.pack(imagedata.open(source).subset([1, 1, 2]), tmp_path / "a.zip")
    assert [
        sets.is_sample(image, n)
        for (image, _), n in zip(imagedata.open(tmp_path / "a.zip"), [1, 1, 2], strict=True)
    ] == [True] * 3


def test_resize_shrinks_only_what_is_larger(tmp_path):
    members = {
        "large.jpg": sets.encoded(np.full((60, 90, 3), 77, np.uint8), "JPEG"),
        "small.png": sets.png(0),
    }
    imagedata.pack(imagedata.open(sets.write_folder(tmp_path / "in", members)), tmp_path / "a.zip", resize=20)
    dataset = imagedata.open(tmp_path / "a.zip")
    large = Image.open(io.BytesIO(dataset.read_bytes(0)))
    assert (large.format, large.size, large.getpixel((5, 5))) == ("JPEG", (30, 20), (77, 77, 77))
    assert dataset.read_bytes(1) == members["small.png"]


@every_suffix
def test_a_dry_run_writes_nothing_and_estimates_the_size(tmp_path, suffix):
    arrays = [sets.pixels(n, (30, 20 + n % 9)) for n in range(450)]
    estimate = imagedata.pack(arrays, tmp_path / f"a.{suffix}", dry_run=True).size
    assert not list(tmp_path.iterdir())
    assert estimate == pytest.approx(imagedata.pack(arrays, tmp_path / f"a.{suffix}").size, rel=0.05)


def test_nothing_is_overwritten_unasked_and_no_old_shard_stays(tmp_path, source):
    dataset = imagedata.open(source)
    imagedata.pack(dataset, tmp_path / "out/a.tar", shards=3)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        imagedata.pack(dataset, tmp_path / "out/a.tar", shards=2)
    imagedata.pack(dataset, tmp_path / "out/a.tar", shards=2, overwrite=True)
    assert len(imagedata.open(tmp_path / "out")) == 12
    with pytest.raises(ValueError, match="is being read"):
        imagedata.pack(dataset, source, overwrite=True)


def test_bad_samples_stop_the_run_or_are_left_out(tmp_path):
    data = bytearray(sets.write_zip(tmp_path / "in.zip", sets.tree()).read_bytes())
    data[data.index(sets.png(9)) + 50] ^= 1
    (tmp_path / "in.zip").write_bytes(data)
    with pytest.raises(imagedata.SampleError, match="dog/00009.png: its CRC"):
        imagedata.pack(imagedata.open(tmp_path / "in.zip"), tmp_path / "out/a.tfrecord", shards=2)
    assert not list((tmp_path / "out").iterdir())
    assert (
        imagedata.pack(imagedata.open(tmp_path / "in.zip", on_error="skip"), tmp_path / "out/a.zip").count
        == 11
    )


@pytest.mark.slow
@pytest.mark.parametrize("step", ["create", "rename"])
def test_a_killed_run_leaves_nothing_that_opens_as_complete(tmp_path, source, step):
    program = """
        import os, sys, imagedata
        from imagedata._storage.local import LocalStorage
        real = getattr(LocalStorage, sys.argv[2])
        def dying(self, url, *to):
            return os._exit(9) if "00002-of" in url else real(self, url, *to)
        setattr(LocalStorage, sys.argv[2], dying)
        imagedata.pack(imagedata.open(sys.argv[1]), "out/a.tfrecord", shards=3)
    """
    programs.python(tmp_path, program, source, step, cwd=tmp_path, code=9)
    for pattern in ("out", "out/*", "out/a-*.tfrecord"):
        with pytest.raises(imagedata.SourceError):
            imagedata.open(tmp_path / pattern)
    packed = imagedata.pack(imagedata.open(source), tmp_path / "out/a.tfrecord", shards=3, overwrite=True)
    assert sorted(map(str, (tmp_path / "out").iterdir())) == packed.files


@pytest.mark.filterwarnings("error")
def test_unzip_gives_the_class_folders_and_nothing_outside(tmp_path, source):
    imagedata.pack(imagedata.open(source), tmp_path / "a.zip")
    subprocess.run(["unzip", "-q", "a.zip", "-d", "out"], cwd=tmp_path, check=True)
    assert {name: (tmp_path / "out" / name).read_bytes() for name in sets.tree()} == sets.tree()
    assert imagedata.open(tmp_path / "out").classes == sets.CLASSES


def test_an_image_added_to_a_packed_zip_is_not_ignored(tmp_path, source):
    imagedata.pack(imagedata.open(source), tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("cat/new.png", sets.png(0))
    with pytest.raises(imagedata.SourceError, match="added or removed"):
        imagedata.open(tmp_path / "a.zip")


@pytest.mark.slow
def test_a_zip_of_over_65535_members_passes_unzips_test(tmp_path):
    imagedata.pack([sets.png(0)] * 66_000, tmp_path / "a.zip")
    subprocess.run(["unzip", "-tq", tmp_path / "a.zip"], check=True)
    assert len(imagedata.open(tmp_path / "a.zip")) == 66_000


@pytest.mark.frameworks
def test_webdataset_reads_the_tar(tmp_path, source):
    import webdataset

    files = imagedata.pack(imagedata.open(source), tmp_path / "a.tar", shards=2).files
    samples = list(webdataset.WebDataset(files, shardshuffle=False).decode("rgb8").to_tuple("png", "cls"))
    assert [(np.array_equal(image, sets.pixels(i)), label) for i, (image, label) in enumerate(samples)] == [
        (True, i // 4) for i in range(12)
    ]


@pytest.mark.cluster
@every_suffix
def test_packing_to_hdfs_and_s3(source, hdfs, s3, suffix):
    dataset = imagedata.open(source)
    for folder, options in ((f"{hdfs.url}/packed/{suffix}", None), (f"{s3.url}/packed/{suffix}", s3.options)):
        imagedata.pack(dataset, f"{folder}/a.{suffix}", shards=2, storage_options=options)
        with imagedata.open(folder, storage_options=options) as packed:
            assert contents(packed) == contents(dataset)


@every_suffix
def test_several_labels_keep_their_class_names(tmp_path, source, suffix):
    keys = list(sets.tree())
    dataset = imagedata.open(source, [(keys[0], ["x", "z"]), (keys[1], [])], classes=["z", "y", "x"])
    imagedata.pack(dataset, path := tmp_path / f"out/a.{suffix}")
    assert contents(imagedata.open(path)) == contents(dataset)
    assert imagedata.open(path, classes=["x", "z"]).labels.tolist() == [[1, 1], [0, 0]]
    imagedata.pack(
        imagedata.open(source, [(keys[2], ["w", "x"])], classes=["w", "x"]), tmp_path / f"out/b.{suffix}"
    )
    both = imagedata.open(tmp_path / "out")
    assert (both.classes, both.labels.tolist()) == (["w", "x", "z"], [[0, 1, 1], [0, 0, 0], [1, 1, 0]])


def test_a_resized_image_is_stored_under_the_suffix_of_its_bytes(tmp_path):
    members = {
        "a.webp": sets.encoded(sets.pixels(0, (40, 40)), "WEBP"),
        "b.JPEG": sets.encoded(sets.pixels(0, (40, 40)), "JPEG"),
    }
    imagedata.pack(imagedata.open(sets.write_folder(tmp_path / "in", members)), tmp_path / "a.zip", resize=20)
    assert zipfile.ZipFile(tmp_path / "a.zip").namelist()[:2] == ["a.webp.png", "b.JPEG"]
    assert sets.keys(imagedata.open(tmp_path / "a.zip")) == list(members)
