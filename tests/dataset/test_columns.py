"""The other columns: reading them, splitting by them, and getting them in batches."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from tests import sets

KEYS = list(sets.tree())


@pytest.fixture
def dataset(tmp_path):
    lines = [f"{key},{i // 4},p{i // 2},{i:03d},{i or ''}" for i, key in enumerate(KEYS)]
    (tmp_path / "list.csv").write_text("\n".join(["file,label,patient,code,age", *lines]))
    return imagedata.open(sets.write_zip(tmp_path / "a.zip", sets.tree()), tmp_path / "list.csv")


def test_columns_and_indices_follow_the_view(dataset):
    view = dataset.subset([9, 0, 4]).subset([1, 0])
    assert (view.columns, view.indices.tolist()) == (["patient", "code", "age"], [0, 9])
    assert (view.column("Patient").tolist(), view.column("code").tolist()) == (["p0", "p4"], ["000", "009"])
    np.testing.assert_array_equal(view.column("age"), [np.nan, 9])
    assert view.column("folder").tolist() == ["bird", "dog"]
    with pytest.raises(imagedata.SourceError, match="'weight' names no field. It has .*'patient'"):
        view.column("weight")


def test_a_loader_gives_columns_beside_their_samples(dataset):
    fields = ("indices", "patient", "age")
    for indices, patients, ages in imagedata.Loader(
        dataset.subset(range(1, 12)), 4, shuffle=True, fields=fields
    ):
        assert (patients, ages.tolist()) == ([f"p{(i + 1) // 2}" for i in indices], (indices + 1).tolist())
    with pytest.raises(ValueError, match="fields='weight' names no field"):
        imagedata.Loader(dataset, 4, fields=["weight"])


def test_a_split_by_a_column_is_stratified(dataset):
    first, second = dataset.split(0.5, groups="patient")
    assert first.labels.tolist() == second.labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert set(first.column("patient")).isdisjoint(second.column("patient"))


@given(
    st.lists(st.integers(0, 5), min_size=12, max_size=12).filter(lambda groups: len(set(groups)) > 1),
    st.floats(0.01, 0.99),
    st.integers(0, 99),
)
def test_each_group_stays_on_one_side_and_the_share_is_near(dataset, groups, fraction, seed):
    first, second = dataset.split(fraction, seed, groups=groups)
    assert sorted([*first.indices, *second.indices]) == list(range(12)) and len(first) and len(second)
    assert {groups[i] for i in first.indices}.isdisjoint(groups[i] for i in second.indices)
    assert abs(len(first) - 12 * fraction) <= np.bincount(groups).max()


@pytest.mark.parametrize(
    ("groups", "told"), [("age", "sample 0 has no group"), ([1, 2], "each of 12"), ([0] * 12, "two groups")]
)
def test_groups_that_cannot_be_kept_apart_are_refused(dataset, groups, told):
    with pytest.raises(ValueError, match=told):
        dataset.split(0.5, groups=groups)


def test_a_parquet_column_costs_nothing_until_it_is_read(tmp_path):
    vectors = np.random.RandomState(0).rand(2, 50, 1000)
    columns = {
        "image": [sets.png(0), sets.png(1)],
        "label": [1, 0],
        "name": ["a", "b"],
        "boxes": [[1, 2], []],
    }
    pq.write_table(pa.table(columns | {"vector": vectors.tolist()}), tmp_path / "a.parquet")
    dataset = imagedata.open(tmp_path / "a.parquet")
    assert dataset.columns == ["name", "boxes", "vector"]
    assert dataset.stats().bytes_read < vectors.nbytes / 10
    assert np.array_equal(dataset.column("vector"), vectors)
    assert [boxes.tolist() for boxes in dataset.column("boxes")] == [[1, 2], []]


@pytest.mark.frameworks
def test_further_tensors_of_a_record_are_columns_in_every_framework(tmp_path):
    import tensorflow as tf

    import imagedata.tensorflow
    import imagedata.torch

    points, depth = (
        np.arange(8, dtype="f4").reshape(2, 2, 2),
        np.arange(2 * 40 * 40, dtype="i4").reshape(2, 40, 40),
    )
    with tf.io.TFRecordWriter(str(tmp_path / "a.tfrecords")) as writer:
        for n in range(2):
            tensors = [
                tf.io.serialize_tensor(each).numpy() for each in (depth[n], sets.pixels(n), n, points[n])
            ]
            features = {
                f"feature{i}": {"bytes_list": {"value": [tensor]}} for i, tensor in enumerate(tensors)
            }
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    types = "{'depth': tf.int32, 'image': tf.uint8, 'label': tf.int32, 'points': tf.float32}"
    (tmp_path / "a.json").write_text(f'{{"output_types": "{types}"}}')
    dataset = imagedata.open(tmp_path / "a.tfrecords")
    assert (dataset.columns, dataset.labels.tolist()) == (["depth", "points"], [0, 1])
    for make in (imagedata.Loader, imagedata.torch.Loader, imagedata.tensorflow.as_dataset):
        (batch,) = make(dataset, 2, fields=dataset.columns)
        for found, expected in zip(batch, (depth, points), strict=True):
            np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
