"""The one suite that every format passes."""

import multiprocessing
import os
import pickle
import resource
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata._index import table_file
from imagedata._source import scanning
from tests import sets
from tests.formats import containers


def write_parquet(path, members):
    columns = {"path": list(members), "image": list(members.values())}
    pq.write_table(
        pa.table(columns | {"label": [key.split("/")[0] for key in members]}), path, row_group_size=5
    )
    return path


def write_tfrecord(path, members):
    source = sets.write_zip(path.with_suffix(".source"), members)
    imagedata.pack(
        imagedata.open(source, [(key, key.split("/")[0]) for key in members]),
        path.with_suffix(".tfrecord"),
        overwrite=True,
    )
    source.unlink()
    return path.with_suffix(".tfrecord").replace(path)


def write_arrow(path, members, **options):
    columns = {"path": list(members), "image": list(members.values())}
    return containers.write_arrow(
        path, columns | {"label": [key.split("/")[0] for key in members]}, **options
    )


def write_mds(path, members):
    keys = [key.encode() for key in members]
    columns = {"path": keys, "image": list(members.values()), "label": [key.split(b"/")[0] for key in keys]}
    return containers.write_mds(path, columns, {"path": "str", "image": "png", "label": "str"})


WRITERS = {
    "folder": sets.write_folder,
    "zip": sets.write_zip,
    "deflated zip": lambda path, members: sets.write_zip(path, members, zipfile.ZIP_DEFLATED),
    "tar": sets.write_tar,
    "tar.gz": lambda path, members: sets.write_tar(path, members, "w:gz"),
    "parquet": write_parquet,
    "tfrecord": write_tfrecord,
    "arrow": write_arrow,
    "feather": lambda path, members: write_arrow(path, members, is_file=True, compression="lz4"),
    "mds": write_mds,
}
CONTAINERS = [name for name in WRITERS if name != "folder"]

every_format = pytest.mark.parametrize("format", WRITERS)
every_container = pytest.mark.parametrize("format", CONTAINERS)


def is_right(dataset, count=12):
    labelled = [(sets.is_sample(image, i), label) for i, (image, label) in enumerate(dataset)]
    return dataset.classes == sets.CLASSES and labelled == [(True, i * 3 // count) for i in range(count)]


@every_format
def test_content_tells_the_format_and_samples_are_right(tmp_path, format):
    members = sets.tree()
    dataset = imagedata.open(WRITERS[format](tmp_path / "no suffix", members))
    assert is_right(dataset)
    assert {dataset.key(i): dataset.read_bytes(i) for i in range(12)} == members
    assert os.listdir(tmp_path) == ["no suffix"]


@every_format
def test_a_list_chooses_samples_by_key(tmp_path, format):
    dataset = imagedata.open(
        WRITERS[format](tmp_path / "set", sets.tree()), [("dog/00009.png", 7), ("bird/00001.png", 5)]
    )
    assert [(sets.is_sample(image, n), label) for (image, label), n in zip(dataset, (9, 1), strict=True)] == [
        (True, 7),
        (True, 5),
    ]


@every_format
def test_threads_and_forked_workers_read_side_by_side(tmp_path, format):
    dataset = imagedata.open(WRITERS[format](tmp_path / "set", sets.tree()))
    with multiprocessing.get_context("fork").Pool(2) as pool, ThreadPoolExecutor(4) as threads:
        forked = pool.map_async(is_right, [dataset] * 2)
        assert all(threads.map(is_right, [dataset] * 4))
        assert all(forked.get(60))
    assert dataset.stats().count == 6 * 12


@every_format
def test_a_copy_on_a_host_without_the_cache_builds_its_own(tmp_path, cache_folder, format):
    pickled = pickle.dumps(imagedata.open(WRITERS[format](tmp_path / "set", sets.tree())))
    shutil.rmtree(cache_folder)
    assert is_right(pickle.loads(pickled))


@every_format
def test_damage_in_the_cache_folder_is_mended(tmp_path, cache_folder, format):
    path = WRITERS[format](tmp_path / "set", sets.tree())
    assert is_right(imagedata.open(path))
    for file in cache_folder.rglob("*"):
        if file.suffix == ".arrow" or (format == "parquet" and file.suffix == ".bin"):
            data = bytearray(file.read_bytes())
            data[len(data) // 2] ^= 1
            file.write_bytes(data)
    assert is_right(imagedata.open(path))


@every_container
def test_a_replaced_file_gives_an_error_and_then_its_new_samples(tmp_path, format):
    path = WRITERS[format](tmp_path / "set", sets.tree())
    old = imagedata.open(path, on_error="skip")
    WRITERS[format](path, sets.tree(9))
    if format == "tar.gz":  # its unpacked copy still holds the old bytes
        assert is_right(old)
    else:
        with pytest.raises(imagedata.SourceError, match="changed"):
            old[0]
    assert is_right(imagedata.open(path), 9)


@every_format
@pytest.mark.parametrize("bad", [b"", b"no image at all", sets.png(5)[:60]])
def test_a_bad_sample_is_named_or_skipped(tmp_path, format, bad):
    path = WRITERS[format](tmp_path / "set", sets.tree() | {"cat/00005.png": bad})
    with pytest.raises(imagedata.SampleError, match=r"set: cat/00005\.png: .+"):
        imagedata.open(path)[5]
    dataset = imagedata.open(path, on_error="skip")
    assert sets.is_sample(dataset[5][0], 6)
    assert dataset.stats().skipped == ["cat/00005.png"]


@every_container
def test_shards_come_as_a_folder_a_glob_a_range_or_a_list(tmp_path, format):
    members = list(sets.tree().items())
    paths = [WRITERS[format](tmp_path / f"part-{n:02d}", dict(members[3 * n : 3 * n + 3])) for n in range(4)]
    (tmp_path / "README.md").write_text("about the set")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, f"{tmp_path}/part-*", f"{tmp_path}/part-{{00..03}}", paths):
        assert is_right(imagedata.open(source))


@every_container
def test_a_second_open_scans_nothing_and_an_epoch_reads_little_more_than_the_file(tmp_path, format):
    path = WRITERS[format](tmp_path / "set", sets.tree(size=(60, 80)))
    imagedata.open(path)
    dataset = imagedata.open(path)
    assert dataset.stats().bytes_read <= 1
    assert sum(len(images) for images, _ in imagedata.Loader(dataset, 4, shuffle=True)) == 12
    assert dataset.stats().bytes_read <= 1.2 * path.stat().st_size


@every_container
def test_a_cut_off_file_is_refused(tmp_path, format):
    path = WRITERS[format](tmp_path / "set", sets.tree())
    data = path.read_bytes()
    for kept in (len(data) // 3, 1024, len(data) // 2 + 1):
        path.write_bytes(data[:kept])
        with pytest.raises(imagedata.SourceError, match="truncated"):
            imagedata.open(path)


@pytest.fixture
def undamaged(tmp_path, format):
    return WRITERS[format](tmp_path / "set", sets.tree(3)).read_bytes()


@every_container
@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    changes=st.lists(
        st.tuples(st.floats(0, 1, exclude_max=True), st.integers(1, 255)), min_size=1, max_size=3
    )
)
def test_damage_anywhere_gives_our_error_or_a_true_image(tmp_path, undamaged, changes):
    data = bytearray(undamaged)
    for place, flip in changes:
        data[int(place * len(data.rstrip(b"\0")))] ^= flip
    (tmp_path / "damaged").write_bytes(data)
    try:
        images = [image for image, _ in imagedata.open(tmp_path / "damaged")]
    except imagedata.Error as error:
        assert "damaged" in str(error)
    else:
        assert all(any(sets.is_sample(image, n) for n in range(3)) for image in images)


@every_container
def test_the_limits_on_members_and_their_size_can_be_changed(tmp_path, format):
    path = WRITERS[format](tmp_path / "set", sets.tree())
    with pytest.raises(imagedata.SourceError, match="limits={'members'"):
        imagedata.open(path, limits={"members": 11})
    with pytest.raises(imagedata.Error, match="limits={'member_bytes'"):
        imagedata.open(path, limits={"member_bytes": 100})[0]
    assert is_right(imagedata.open(path, limits={"members": 12, "member_bytes": 1000}))


@pytest.mark.slow
@pytest.mark.parametrize("format", ["zip", "tar", "parquet", "tfrecord"])
def test_there_may_be_more_shards_than_the_usual_limit_of_open_files(tmp_path, format):
    data = WRITERS[format](tmp_path / "one", sets.tree(3)).read_bytes()
    sets.write_folder(tmp_path / "shards", {f"part-{n:05d}": data for n in range(1100)})
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        dataset = imagedata.open(tmp_path / "shards")
        assert len(dataset) == len(set(sets.keys(dataset))) == 3300
        for i in (3 * shard + shard % 3 for shard in range(1100)):
            image, label = dataset[i]
            assert sets.is_sample(image, label)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.slow
@pytest.mark.parametrize("format", ["zip", "tar", "parquet", "tfrecord"])
def test_there_may_be_more_shards_than_memory_maps(tmp_path, monkeypatch, cache_folder, format):
    def read_and_count_maps(*arguments):
        maps.append(Path("/proc/self/maps").read_text().count(str(cache_folder)))
        return read(*arguments)

    maps, read = [], table_file.read
    monkeypatch.setattr(table_file, "read", read_and_count_maps)
    monkeypatch.setattr(scanning, "_MOST_MAPPED_FILES", 2)
    data = WRITERS[format](tmp_path / "one", sets.tree(3)).read_bytes()
    dataset = imagedata.open(sets.write_folder(tmp_path / "shards", {f"part-{n}": data for n in range(16)}))
    assert len(dataset) == 48 and all(sets.is_sample(*sample) for sample in dataset)
    assert 2 <= max(maps) < 10


@pytest.mark.slow
@every_container
def test_one_more_shard_is_all_that_is_scanned(tmp_path, format):
    members = sets.tree(size=(60, 80))
    for n in range(4):
        WRITERS[format](tmp_path / f"part-{n}", members)
        read = imagedata.open(tmp_path).stats().bytes_read
        if not n:
            first = read
    assert read == pytest.approx(first, rel=0.01)


@pytest.mark.parametrize("format", ["tar", "tfrecord"])
def test_another_label_field_scans_nothing_again(tmp_path, format):
    members = sets.named("cat/a.png", "dog/b.png") | {"cat/a.txt": b"x", "dog/b.txt": b"y"}
    path = WRITERS[format](tmp_path / "set", members if format == "tar" else sets.tree(2))
    imagedata.open(path)
    dataset = imagedata.open(path, label_field="txt" if format == "tar" else "key")
    assert (dataset.labels.tolist(), dataset.stats().bytes_read) == ([0, 1], 1)
