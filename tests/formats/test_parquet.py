import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from tests import sets


def written(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 5)), min_size=1, max_size=4), st.integers(0, 99))
def test_image_and_label_come_from_one_row_across_groups_and_parts(tmp_path_factory, parts, seed):
    folder, count = tmp_path_factory.mktemp("parts"), 0
    for part, (rows, group) in enumerate([*parts, (1, 1)]):
        numbers = range(count, count := count + rows)
        columns = {
            "image": pa.array(map(sets.png, numbers), pa.binary()),
            "label": pa.array(numbers, pa.int32()),
        }
        written(folder / f"part-{part}.parquet", columns, row_group_size=group)
    seen = []
    for images, labels in imagedata.Loader(imagedata.open(folder), 3, shuffle=True, seed=seed):
        assert all(map(sets.is_sample, images, labels))
        seen += labels.tolist()
    assert sorted(seen) == list(range(count))


def test_a_row_group_is_unpacked_only_when_it_is_needed(tmp_path, cache_folder):
    dataset = imagedata.open(
        written(tmp_path / "a", {"image": list(map(sets.png, range(9)))}, row_group_size=3)
    )
    assert not list(cache_folder.rglob("*.bin"))
    dataset[4]
    read = dataset.stats().bytes_read
    dataset[3], dataset[5]
    assert (len(list(cache_folder.rglob("*.bin"))), dataset.stats().bytes_read) == (1, read)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"image": [sets.pixels(0).tobytes()], "height": [6], "width": [8]}, {}),
        ({"data": [sets.pixels(0).astype("f4").tobytes()]}, {"raw_shape": (6, 8, 3), "raw_dtype": "float32"}),
        ({"pixels": [sets.pixels(0).ravel().tolist()]}, {"raw_shape": (6, 8, 3)}),
        ({"image": [sets.pixels(0).tolist()]}, {}),
        ({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([sets.pixels(0)]))}, {}),
    ],
)
def test_raw_pixels(tmp_path, columns, options):
    assert sets.is_sample(imagedata.open(written(tmp_path / "a", columns), **options)[0][0], 0)


def test_a_pickled_array_is_refused_unread(tmp_path):
    out = io.BytesIO()
    np.save(out, np.array([[print]], object))
    with pytest.raises(imagedata.SampleError, match="not one NumPy array of numbers"):
        imagedata.open(written(tmp_path / "a", {"image": [out.getvalue()]}))[0]


def test_kinds_of_labels_and_keys(tmp_path):
    columns = {
        "image": [sets.png(0), None],
        "url": ["u", "u"],
        "age": [1.5, 2],
        "box": [[1, 2], [3, 4]],
        "n": [3, None],
    }
    path = written(tmp_path / "a", columns)
    with pytest.raises(imagedata.SourceError, match="'age', 'box', 'n' could each be the label"):
        imagedata.open(path)
    assert imagedata.open(path, label_field="AGE").labels.tolist() == [1.5, 2]
    assert imagedata.open(path, label_field="box").labels.tolist() == [[1, 2], [3, 4]]
    assert imagedata.open(path, label_field="n", missing_label=-1).labels.tolist() == [3, -1]
    dataset = imagedata.open(path, label_field=[])
    assert (dataset.labels, sets.keys(dataset)) == (None, ["u", "u#2"])
    with pytest.raises(imagedata.SampleError, match="u#2: the image is empty"):
        dataset[1]


def test_partitions_of_digits_and_letters_are_class_names(tmp_path):
    for number, name in enumerate(["7", "A", "a%2Fb"]):
        written(tmp_path / f"label={name}/part-0.parquet", {"image": [sets.png(number)]})
    assert imagedata.open(tmp_path).classes == ["7", "A", "a/b"]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("{}/0.parquet", "val"),
        ("{}/0.parquet", "val/*.parquet"),
        ("split={}/0.parquet", "split=val"),
        ("{}00.parquet", "val*"),
    ],
)
def test_splits_number_their_classes_alike_and_are_never_mixed(tmp_path, name, source):
    written(tmp_path / name.format("train"), {"image": [sets.png(0)] * 3, "label": sets.CLASSES})
    written(tmp_path / name.format("val"), {"image": [sets.png(0)], "label": ["dog"]})
    assert imagedata.open(tmp_path / source).labels.tolist() == [2]
    with pytest.raises(imagedata.SourceError, match="splits 'train', 'val'"):
        imagedata.open(tmp_path)


def test_made_up_keys_hold_the_partition_and_stated_ones_match_as_written(tmp_path):
    for name in ("cat", "dog"):
        written(tmp_path / f"set/label={name}/part-0.parquet", {"image": [sets.png(0)]})
    assert sets.keys(imagedata.open(tmp_path / "set")) == [
        f"label={name}/part-0.parquet#0" for name in ("cat", "dog")
    ]
    path = written(tmp_path / "a", {"image": [sets.png(0), sets.png(1)], "path": ["a.png", "./a.png"]})
    assert sets.is_sample(imagedata.open(path, ["./a.png"])[0][0], 1)


def test_a_label_column_that_is_all_null_gives_no_labels(tmp_path):
    path = written(tmp_path / "a", {"image": [sets.png(0)], "label": pa.nulls(1, pa.int64())})
    with pytest.warns(UserWarning, match="'label' is empty"):
        assert imagedata.open(path).labels is None


def test_parts_with_different_kinds_of_labels_are_refused(tmp_path):
    written(tmp_path / "0.parquet", {"image": [sets.png(0)], "label": [1]})
    written(tmp_path / "1.parquet", {"image": [sets.png(0)], "label": ["cat"]})
    with pytest.raises(imagedata.SourceError, match="differ in their kind of labels"):
        imagedata.open(tmp_path)


def test_a_shard_without_the_image_column_is_named(tmp_path):
    written(tmp_path / "0.parquet", {"image": [sets.png(0)]})
    written(tmp_path / "1.parquet", {"photo": [sets.png(1)]})
    with pytest.raises(imagedata.SourceError, match=r"1\.parquet has no image field 'image'"):
        imagedata.open(tmp_path)
    assert sets.is_sample(imagedata.open(tmp_path / "1*")[0][0], 1)


@pytest.mark.parametrize(
    "store", [np.ndarray.tobytes, np.ndarray.tolist, lambda pixels: pixels.ravel().tolist()]
)
def test_a_stated_raw_shape_is_hwc_wherever_that_makes_an_image(tmp_path, store):
    pixels = np.random.RandomState(0).randint(0, 256, (3, 16, 8), np.uint8)
    path = written(tmp_path / "a", {"image": [store(pixels)]})
    assert np.array_equal(
        imagedata.open(path, raw_shape=(3, 16, 8), mode=None)[0][0], pixels.transpose(2, 0, 1)
    )
    with pytest.warns(UserWarning, match="read as .channels, height, width.*mode=None"):
        assert np.array_equal(imagedata.open(path, raw_shape=(3, 16, 8))[0][0], pixels)


@pytest.mark.parametrize(
    "columns",
    [
        {"image": [sets.pixels(0).tobytes()], "height": [6], "width": [8]},
        {"image": [sets.pixels(0).tolist()]},
    ],
)
def test_a_raw_shape_that_contradicts_the_stored_one_is_refused(tmp_path, columns):
    path = written(tmp_path / "a", columns)
    with pytest.raises(imagedata.SampleError, match=r"\(6, 8, 3\), which raw_shape=\(8, 6, 3\) contradicts"):
        imagedata.open(path, raw_shape=(8, 6, 3))[0]
    assert sets.is_sample(imagedata.open(path, raw_shape=(6, 8, 3))[0][0], 0)


def test_a_raw_shape_mends_a_stored_one_that_does_not_fit(tmp_path):
    path = written(
        tmp_path / "a", {"image": [sets.pixels(0).tobytes()], "height": [6], "width": [8], "depth": [1]}
    )
    assert sets.is_sample(imagedata.open(path, raw_shape=(6, 8, 3))[0][0], 0)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (2, 1, 0), (2, 0, 1)])
def test_a_tensor_is_the_array_that_it_was_made_from(tmp_path, axes):
    stored = np.stack([sets.pixels(0), sets.pixels(1)])
    given = stored.transpose(0, *(axis + 1 for axis in axes))
    points = np.arange(12).reshape(2, 3, 2).transpose(0, 2, 1)
    columns = map(pa.FixedShapeTensorArray.from_numpy_ndarray, (given, points))
    pq.write_table(pa.table(list(columns), ["image", "points"]), tmp_path / "a.parquet")
    dataset = imagedata.open(tmp_path / "a.parquet", False)
    assert np.array_equal(dataset[1][0], given[1] if axes[0] == 2 else given[1].transpose(2, 0, 1))
    assert np.array_equal(dataset.column("points"), points)
