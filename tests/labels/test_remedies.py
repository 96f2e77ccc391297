"""Each remedy in a message about labels is followed, and gives the right labels without another word.

The other files of this folder follow those of the messages that they test.
"""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imagedata
from tests import sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = [f"{name}.png" for name in "abcdefghijklmnopqrst"]


def rows(*cells, header="file,label"):
    return "\n".join([header, *map(",".join, zip(NAMES, cells, strict=False))])


def parquet(**columns):
    count = len(next(iter(columns.values())))
    pq.write_table(pa.table({"image": [sets.png(0)] * count} | columns), out := pa.BufferOutputStream())
    return out.getvalue().to_pybytes()


def follow(call, told, remedies):
    """A remedy is a change of the call's arguments, with the labels that it gives."""
    with pytest.raises((UserWarning, imagedata.SourceError), match=told):
        imagedata.open(**call)
    for change, expected in remedies:
        labels = imagedata.open(**call | change).labels
        assert (None if labels is None else labels.tolist()) == expected, change


TWO = rows("61,1", header="file,age,grade")
WORDS = [f"word {n:02d}" for n in range(20)]
NONE = {"label_field": []}, None
LISTS = [
    (
        TWO,
        {},
        "could each be the label",
        [({"label_field": "age"}, [61]), ({"label_field": [3, 2]}, [[1, 61]]), NONE],
    ),
    (
        TWO,
        {"label_field": [2, 3], "label_separator": "|"},
        "splits one column",
        [({"label_field": 3}, [[1]])],
    ),
    (TWO, {"label_field": [2, 3], "label_dtype": str}, "are vectors", [({"label_dtype": None}, [[61, 1]])]),
    (
        TWO,
        {"label_field": [2, 3], "classes": ["x"]},
        "Give a name for each",
        [({"classes": ["x", "y"]}, [[61, 1]]), ({"classes": None}, [[61, 1]])],
    ),
    (
        rows("1,x", header="file,a,b"),
        {"label_field": ["a", "b"]},
        "leave it out",
        [({"label_field": ["a"]}, [[1]])],
    ),
    (rows("b.png,7", header="left,right,label"), {}, "each name images", [({"image_field": "right"}, [7])]),
    (
        rows("1", "NA"),
        {},
        "marks a missing label",
        [({"missing_label": 5}, [1, 5]), ({"missing_label": "drop"}, [1])],
    ),
    (
        rows("1", "2", "1|2"),
        {},
        "stands among numbers",
        [
            ({"label_separator": "|"}, [[1, 0], [0, 1], [1, 1]]),
            ({"classes": ["2", "1", "1|2"]}, [1, 0, 2]),
            ({"label_dtype": str}, ["1", "2", "1|2"]),
        ],
    ),
    (rows("1", "2"), {"classes": ["1", "2", "3"]}, "may be indices", [({"classes": None}, [1, 2])]),
    ('{"path": "a.png", "label": 0.5}', {"classes": ["x"]}, "are decimals", [({"classes": None}, [0.5])]),
    (rows("300"), {"label_dtype": "uint8"}, "Change label_dtype=", [({"label_dtype": "int16"}, [300])]),
    (rows("x", ""), {"missing_label": 0.5}, "must be an integer", [({"missing_label": -1}, [0, -1])]),
    (rows("x", "y"), {"classes": ["y"]}, "Add the name", [({"classes": ["y", "x"]}, [1, 0])]),
    (rows("|"), {"label_separator": "|"}, "no sample has any class", [({"classes": ["x"]}, [[0]])]),
    (
        rows(*WORDS),
        {},
        "20 samples 20 classes",
        [({"label_dtype": str}, WORDS), ({"classes": WORDS}, list(range(20)))],
    ),
    (rows("é").encode("cp1252"), {"label_dtype": str}, "not UTF-8", [({"encoding": "cp1252"}, ["é"])]),
    (rows("7").encode("utf-16"), {}, "not UTF-8", [({"encoding": "utf-16"}, [7])]),
    (rows("7").encode("utf-16-le"), {}, "NUL characters", [({"encoding": "utf-16-le"}, [7])]),
    (
        '{"path": "a.png", "label": ["x"]}',
        {"label_separator": "|"},
        "lists already",
        [({"label_separator": None}, [[1]])],
    ),
    (
        '{"path": null, "label": 7, "copy": "a.png"}\n{"path": "b.png", "label": 8, "copy": "a"}',
        {"image_field": "path", "label_dtype": str},
        "it has no path",
        [({"image_field": "copy"}, ["7", "8"])],
    ),
]


@pytest.mark.parametrize(("text", "options", "told", "remedies"), LISTS, ids=[case[2] for case in LISTS])
def test_of_a_list(tmp_path, text, options, told, remedies):
    (tmp_path / "list").write_bytes(text if isinstance(text, bytes) else text.encode())
    source = sets.write_zip(tmp_path / "set.zip", sets.named(*NAMES))
    follow({"source": source, "labels": tmp_path / "list"} | options, told, remedies)


PETS = sets.named("cat/a.png", "dog/b.png")
UNLABELLED = {"labels": False}, None
TREES = [
    (PETS | sets.named("a.png"), {}, "lie outside the class folders", [UNLABELLED]),
    (PETS | sets.named(*NAMES), {}, "most of its images lie outside", [UNLABELLED]),
    (PETS | {"cow/a.txt": b""}, {}, "without images", [({"classes": ["cat", "cow", "dog"]}, [0, 2])]),
    (sets.named("train/a.png", "test/a.png"), {}, "holds splits", [({"classes": ["train", "test"]}, [0, 1])]),
    (
        sets.named("train/cat/a.png", "train/dog/a.png", "test/1/a.png", "test/2/a.png"),
        {"source": "set/train"},
        "shares no class",
        [({"classes": ["cat", "dog"]}, [0, 1])],
    ),
    (sets.named("images/a.png", "masks/a.png"), {}, "as masks=", [({"label_field": "folder"}, [0, 1])]),
    (PETS, {"labels": [("cat/cta.png", 7)]}, "is not in", [({"labels": [("cat/a.png", 7)]}, [7])]),
    (PETS, {"source": "set/dog", "labels": [("cat/a.png", 7)]}, "paths start in", [({"source": "set"}, [7])]),
    (
        sets.named("a.png") | {"a.cls": b"\xff"},
        {"label_field": "cls"},
        "cannot be read",
        [({"label_field": None, "labels": False}, None)],
    ),
    (
        sets.named("a.png", "a.jpg") | {"a.cls": b"7"},
        {"label_field": "cls"},
        "several images each",
        [({"image_field": "jpg"}, [7])],
    ),
]


@pytest.mark.parametrize(("members", "options", "told", "remedies"), TREES, ids=[case[2] for case in TREES])
def test_of_a_tree(container, monkeypatch, members, options, told, remedies):
    monkeypatch.chdir(container(members).parent)
    follow({"source": "set"} | options, told, remedies)


def test_a_tar_whose_folders_and_json_files_could_both_be_labels(tmp_path):
    members = PETS | {"cat/a.json": b'{"label": 7}', "dog/b.json": b'{"label": 8}'}
    remedies = [({"label_field": "label"}, [7, 8]), ({"label_field": "folder"}, [0, 1])]
    follow({"source": sets.write_tar(tmp_path / "a.tar", members)}, "may be its folders", remedies)


SHARDS = [
    (
        {"0.parquet": parquet(label=[1], n=[5]), "1.parquet": parquet(label=["x"], n=[6])},
        {},
        "differ in their kind",
        [({"source": "0.parquet"}, [1]), ({"label_field": "n"}, [5, 6]), NONE],
    ),
    (
        {"0.parquet": parquet(img=[sets.png(1)], label=[1])},
        {},
        "could each be the image",
        [({"image_field": "img"}, [1])],
    ),
    (
        {"0.parquet": parquet(label=[[1], [0, 1]], n=[5, 6])},
        {},
        "different lengths",
        [({"classes": ["x", "y"]}, [[0, 1], [1, 1]]), ({"label_field": "n"}, [5, 6]), NONE],
    ),
    (
        {"0.parquet": parquet(about=[{"x": 1}], n=[5])},
        {"label_field": "about"},
        "not numbers",
        [({"label_field": "n"}, [5]), NONE],
    ),
    (
        {"train/0.parquet": parquet(label=["y"]), "val/0.parquet": parquet(label=["x"])[:-9]},
        {"source": "train"},
        "splits beside it",
        [({"classes": ["x", "y"]}, [1])],
    ),
    (
        PETS | {"0.parquet": parquet(label=[7])},
        {},
        "both images and archives",
        [({"format": "folder"}, [0, 1]), ({"format": "parquet"}, [7])],
    ),
]


@pytest.mark.parametrize(("members", "options", "told", "remedies"), SHARDS, ids=[case[2] for case in SHARDS])
def test_of_shards(tmp_path, monkeypatch, members, options, told, remedies):
    monkeypatch.chdir(sets.write_folder(tmp_path, members))
    follow({"source": "."} | options, told, remedies)


def test_a_label_column_from_which_every_sample_would_be_dropped(holding):
    path, table = holding("a.png"), pa.table({"path": ["a.png"], "label": [None], "grade": [7]})
    call = {"source": path, "labels": table, "label_field": "label", "missing_label": "drop"}
    follow(call, "no sample has a label", [({"label_field": "grade"}, [7])])
    assert imagedata.open(path, table, label_field=[]).labels is None
