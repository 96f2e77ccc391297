"""Any table is a list, and gives what the same rows give as CSV."""

import gzip
import json
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata._index import as_arrow
from imagedata._labels import list_cells
from tests import sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = {
    "patient": [7, 7, 9],
    "scan": ["c.png", "a.png", "b.png"],
    "label": ["dog", "cat", "dog"],
    "day": ["2024-01-01", None, "2024-01-03"],
}


@pytest.fixture
def source(tmp_path):
    return sets.write_zip(tmp_path / "set.zip", sets.named("a.png", "b.png", "c.png"))


def as_file(write):
    def make(rows, folder):
        write(pa.table(rows), folder / "list")
        return folder / "list"

    return make


def with_pandas(rows, _):
    import pandas

    return pandas.DataFrame(rows, index=[5, 0, 2][: len(rows["scan"])]).astype({"scan": "category"})


def with_polars(rows, _):
    import polars

    return polars.DataFrame(rows).cast({"scan": polars.Categorical})


TABLES = [
    pytest.param(lambda rows, _: pa.table(rows), id="arrow"),
    pytest.param(lambda rows, _: pa.table(rows).to_reader(1), id="stream"),
    pytest.param(as_file(pq.write_table), id="parquet"),
    pytest.param(
        as_file(lambda table, path: path.write_text("\r\n\n".join(map(json.dumps, table.to_pylist())))),
        id="jsonl",
    ),
    pytest.param(with_pandas, id="pandas", marks=pytest.mark.frameworks),
    pytest.param(with_polars, id="polars", marks=pytest.mark.frameworks),
]
CSV = pytest.param(as_file(pyarrow.csv.write_csv), id="csv")


@pytest.mark.parametrize("make", [*TABLES, CSV])
def test_rows_are_samples_and_the_rest_are_columns(tmp_path, source, cache_folder, make):
    first = imagedata.open(source, make(ROWS, tmp_path))
    pickled = pickle.dumps(first)
    shutil.rmtree(cache_folder)
    for dataset in (first, pickle.loads(pickled)):
        assert (sets.keys(dataset), dataset.labels.tolist()) == (ROWS["scan"], [1, 0, 1])
        assert {name: dataset.column(name).tolist() for name in dataset.columns} == {
            "patient": ROWS["patient"],
            "day": ROWS["day"],
        }


@pytest.mark.parametrize("make", [*TABLES, CSV])
def test_a_missing_label_is_an_error_until_it_is_dropped_or_filled(tmp_path, source, make):
    rows = ROWS | {"label": ["dog", None, "cat"]}
    with pytest.raises(imagedata.SourceError, match="has no label in 'label'.*missing_label="):
        imagedata.open(source, make(rows, tmp_path))
    assert imagedata.open(source, make(rows, tmp_path), missing_label=-1).labels.tolist() == [1, -1, 0]
    dropped = imagedata.open(source, make(rows, tmp_path), missing_label="drop")
    assert (dropped.indices.tolist(), dropped.column("patient").tolist()) == ([0, 1], [7, 9])


@pytest.mark.parametrize("make", [*TABLES, CSV])
def test_an_empty_label_column_is_not_replaced_by_another(tmp_path, source, make):
    rows = ROWS | {"label": [None] * 3}
    with pytest.warns(UserWarning, match=r"'label' is empty.*label_field="):
        assert imagedata.open(source, make(rows, tmp_path)).labels is None
    assert imagedata.open(source, make(rows, tmp_path), label_field=[]).labels is None
    assert imagedata.open(source, make(rows, tmp_path), label_field=1).labels.tolist() == [7, 7, 9]


@pytest.mark.parametrize("make", TABLES)
def test_lists_of_names_and_columns_of_bits_are_vectors(tmp_path, source, make):
    tagged = imagedata.open(source, make({"scan": ROWS["scan"], "tags": [["y", "x"], [], ["y"]]}, tmp_path))
    assert (tagged.classes, tagged.labels.dtype) == (["x", "y"], "float32")
    bits = imagedata.open(
        source, make({"scan": ROWS["scan"], "x": [True, False, False], "y": [1, 0, 1]}, tmp_path)
    )
    assert tagged.labels.tolist() == bits.labels.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_tables_that_differ_only_in_their_categories_share_no_index(source):
    for name in ("cat", "dog"):
        table = pa.table({"path": ["a.png"], "label": pa.array([name]).dictionary_encode()})
        assert imagedata.open(source, table).classes == [name]


def test_lists_of_indices_need_classes(source):
    pairs = [("a.png", [0, 2]), ("b.png", [1])]
    with pytest.raises(imagedata.SourceError, match="different lengths.*classes="):
        imagedata.open(source, pairs)
    assert imagedata.open(source, pairs, classes=sets.CLASSES).labels.tolist() == [[1, 0, 1], [0, 1, 0]]


def test_a_pickle_holds_no_table_that_was_read_from_a_file(tmp_path, source):
    table = pa.table(
        {"path": ["a.png"] * 5000, "label": [0] * 5000, "note": [f"number {n}" for n in range(5000)]}
    )
    pq.write_table(table, tmp_path / "list.parquet")
    for labels, most in ((tmp_path / "list.parquet", 4000), (table, table.nbytes / 4), (table[:2], 5000)):
        dataset = imagedata.open(source, labels)
        assert dataset.column("note")[1] == "number 1"
        assert len(pickle.dumps(dataset)) < most


def test_a_parquet_list_among_the_images_is_no_shard(tmp_path):
    folder = sets.write_folder(tmp_path, sets.named("a.png"))
    pq.write_table(pa.table({"file_name": ["a.png"], "label": [4]}), folder / "train.parquet")
    assert imagedata.open(folder, folder / "train.parquet").labels.tolist() == [4]


@pytest.mark.parametrize(
    "text",
    [
        '[["a.png", 1]]',
        '{"a.png": 1, "b.png": 2}',
        '// made today\n{"path": "a.png"}',
        '{"path": "a.png"}\n{"path": ',
    ],
)
def test_other_json_is_named(tmp_path, source, text):
    (tmp_path / "list.json").write_text(text)
    with pytest.raises(imagedata.SourceError, match="list.json: it is JSON.*DataFrame"):
        imagedata.open(source, tmp_path / "list.json")


@pytest.mark.frameworks
def test_a_dataframe_is_taken_as_it_stands(source):
    import pandas

    frame = pandas.DataFrame({"where": [Path(name) for name in ROWS["scan"]], "size": [3, 1, 2]})
    for part in (frame, frame[frame["size"] > 1], frame.sample(frac=1, random_state=1)):
        dataset = imagedata.open(source, part)
        assert (sets.keys(dataset), dataset.columns) == (list(map(str, part["where"])), [])
        assert dataset.labels.tolist() == part["size"].tolist()
    assert imagedata.open(source, frame["where"]).labels is None
    dataset = imagedata.open(source, frame, label_field=[])
    frame.loc[0, "size"] = 9
    assert dataset.column("size").tolist() == [3, 1, 2]


@pytest.mark.frameworks
def test_the_dataframe_that_messages_advise_gives_the_right_labels():
    import pandas

    layouts = sets.LAYOUTS
    frame = pandas.read_csv(layouts / "row-for-each-label/export.csv")
    frame = frame.groupby("file_path", as_index=False)["class_name"].agg(list)
    assert imagedata.open(layouts / "row-for-each-label/images", frame).labels.tolist() == [
        [1, 0, 0],
        [0, 1, 1],
    ]
    frame = pandas.read_csv(layouts / "class-with-boxes/solution.csv")
    frame["label"] = frame["PredictionString"].str.split().str[0]
    assert imagedata.open(layouts / "class-with-boxes/val", frame).labels.tolist()[:4] == [0, 1, 2, 0]
    frame = pandas.read_json(layouts / "other-json/train.json").melt(var_name="label", value_name="path")
    assert imagedata.open(layouts / "other-json/images", frame).classes == ["pie", "soup"]


@pytest.mark.frameworks
def test_paths_in_the_index_are_not_passed_over_for_labels_that_fit_as_ids(holding):
    import pandas

    path = holding("0.png", "1.png")
    frame = pandas.DataFrame({"y": [1, 0]}, index=["0.png", "1.png"])
    for labels in (frame, frame.y):
        with pytest.raises(ValueError, match=r"paths in the index.*reset_index\(\)"):
            imagedata.open(path, labels)
        dataset = imagedata.open(path, labels.reset_index())
        assert (sets.keys(dataset), dataset.labels.tolist()) == (["0.png", "1.png"], [1, 0])


def test_a_table_of_many_small_chunks_travels_compressed(holding):
    table = pa.concat_tables([pa.table({"path": ["a.png"], "label": [1]})] * 2000)
    assert len(pickle.dumps(imagedata.open(holding("a.png"), table))) < 10_000


@pytest.mark.frameworks
@pytest.mark.parametrize("categories", [["small", "unused", "large"], [30, 20, 10]])
def test_the_categories_of_a_categorical_are_the_classes(tmp_path, source, cache_folder, categories):
    import pandas

    label = pandas.Categorical.from_codes([2, 0, 2], categories)
    frame = pandas.DataFrame({"scan": ROWS["scan"], "label": label})
    calls = [(source, frame), (source, pa.table(frame))]
    if isinstance(categories[0], str):  # Parquet keeps only categories that are text
        frame.to_parquet(tmp_path / "list", row_group_size=1)
        frame.assign(image=sets.png(0)).to_parquet(tmp_path / "set.parquet", row_group_size=1)
        calls += [(source, tmp_path / "list"), (tmp_path / "set.parquet",)]
    for call in calls:
        pickled = pickle.dumps(imagedata.open(*call))
        shutil.rmtree(cache_folder)
        dataset = pickle.loads(pickled)
        assert (dataset.classes, dataset.labels.tolist()) == (list(map(str, categories)), [2, 0, 2])
        assert imagedata.open(*call, label_field=[]).column("label").tolist() == list(label)
    assert imagedata.open(source, frame[1:2]).labels.tolist() == [0]
    assert imagedata.open(source, frame, classes=categories[::-1]).labels.tolist() == [0, 2, 0]


@pytest.mark.frameworks
def test_a_dictionary_that_only_saves_space_states_no_order(tmp_path, source):
    import pandas

    pandas.DataFrame(ROWS).astype({"label": "category"}).to_parquet(tmp_path / "list", use_dictionary=False)
    table = pa.table(ROWS | {"label": pa.array(ROWS["label"]).dictionary_encode()})
    for labels in (tmp_path / "list", table):
        assert imagedata.open(source, labels).classes == ["cat", "dog"]


@pytest.mark.frameworks
@pytest.mark.parametrize("form", [list, tuple, np.array, lambda cell: list(np.array(cell))])
@pytest.mark.parametrize(
    "cells",
    [
        [[1, 1, 0], [0, 1, 0], [0, 0, 1]],
        [[0.5, -1e-3], [2.0, 3.0], [0.0, 1e3]],
        [[True, False]] * 3,
        [list(range(60))] * 3,
        [["cup", 'it\'s, "é"\n'], ["cup"], ["1"]],
    ],
)
def test_lists_that_pandas_wrote_as_text_give_what_the_frame_gives(tmp_path, source, cells, form):
    import pandas

    frame = pandas.DataFrame({"scan": ROWS["scan"], "label": list(map(form, cells))})
    frame.to_csv(tmp_path / "list.csv")
    expected = imagedata.open(source, frame)
    for labels in (tmp_path / "list.csv", pandas.read_csv(tmp_path / "list.csv")):
        dataset = imagedata.open(source, labels)
        assert (dataset.classes, dataset.labels.tolist()) == (expected.classes, expected.labels.tolist())
        assert dataset.labels.ndim == 2


@given(st.lists(st.lists(st.text(min_size=1), max_size=3), min_size=1, max_size=3))
def test_any_list_of_names_reads_back(cells):
    assert list_cells.parse(as_arrow(list(map(str, cells))), (), str).to_pylist() == cells


@pytest.mark.parametrize("cell", ["[0 1 ... 9]", "[[1, 2], [3, 4]]", "['a', 1]", "['a', __import__('os')]"])
def test_a_list_that_was_not_written_whole_is_refused(source, cell):
    with pytest.raises(imagedata.SourceError, match=r"labels\[0\].*label_dtype=str"):
        imagedata.open(source, [("a.png", cell)])
    assert imagedata.open(source, [("a.png", cell)], label_dtype=str)[0][1] == cell


def test_names_in_brackets_stay_names(source):
    names = ["(1)", "[]", "[unknown]"]
    assert imagedata.open(source, list(zip(ROWS["scan"], names, strict=True))).classes == names


@pytest.mark.parametrize("labels", [[1, None], ["cat", None], ["cat", ""], [0.5, float("nan")]])
def test_a_gap_in_pairs_or_records_is_an_error(tmp_path, source, labels):
    pq.write_table(pa.table({"image": [sets.png(0)] * 2, "label": labels}), tmp_path / "set.parquet")
    for call in ((source, list(zip(ROWS["scan"], labels, strict=False))), (tmp_path / "set.parquet",)):
        with pytest.raises(imagedata.SourceError, match="has no label in 'label'.*missing_label="):
            imagedata.open(*call)
        assert imagedata.open(*call, missing_label=-1).labels[1] == -1


@pytest.mark.parametrize("option", ["labels", "boxes"])
def test_a_file_that_unpacks_to_too_much_is_refused_before_it_is_kept(tmp_path, source, option):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b"[" + b" " * (1 << 24)) * 512)
    tracemalloc.start()
    try:
        with pytest.raises(imagedata.SourceError, match="a.json.gz.*member_bytes"):
            imagedata.open(source, **{option: tmp_path / "a.json.gz"}, limits={"member_bytes": 1 << 27})
        assert tracemalloc.get_traced_memory()[1] < 1 << 26
    finally:
        tracemalloc.stop()
