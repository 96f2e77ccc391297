"""A doubtful guess gets a warning, and a wrong one or an unused option an error. The remedy gives the right answer."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imagedata
from tests import sets
from tests.sets import LAYOUTS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PETS = ["cat/1.png", "dog/1.png"]


@pytest.mark.parametrize(
    "names",
    [
        ["bullet_train/1.png", "freight_train/1.png", "test_tube/1.png"],
        [
            f"{name}_train/{year}/{n}.png"
            for name, count in (("bullet", 1), ("steam", 2))
            for year in (2019, 2020)
            for n in range(count)
        ],
        ["valid/1.png", "invalid/1.png"],
        ["folder/1.png", "key/1.png", "label/1.png", "name/1.png"],
        ["benign/patient1/1.png", "benign/patient2/1.png", "malignant/patient3/1.png"],
    ],
)
def test_ordinary_classes_open_without_complaint(holding, names):
    assert imagedata.open(holding(*names)).classes == sorted({name.split("/")[0] for name in names})


@pytest.mark.parametrize(
    ("names", "told", "inner"),
    [
        ([*PETS, *(f"pets/{name}" for name in PETS)], "second copy.*adding /pets", "pets"),
        (
            [f"{copy}/{name}" for copy in ("raw", "small") for name in PETS],
            "second copy.*adding /small",
            "small",
        ),
    ],
)
def test_folders_that_look_like_copies(holding, names, told, inner):
    path = holding(*names)
    with pytest.warns(UserWarning, match=told):
        classes = imagedata.open(path).classes
    assert imagedata.open(path / inner).classes == ["cat", "dog"]
    assert imagedata.open(path, classes=classes).classes == classes


def test_nested_classes_below_a_wrapping_folder(holding):
    path = holding("set/pets/cat/1.png", "set/pets/dog/old/1.png", "set/wild/fox/1.png")
    with pytest.warns(UserWarning, match="classes=.*'pets/cat'"):
        imagedata.open(path)
    assert (
        imagedata.open(path, classes=["/wild/fox", "/pets/dog", "/pets/cat"]).key(1)
        == "set/pets/dog/old/1.png"
    )
    with pytest.raises(imagedata.SourceError, match="'wild/fox' not among the classes"):
        imagedata.open(path, classes=["pets/cat", "pets/dog"])


def test_splits_with_longer_names_share_their_classes(holding):
    path = holding("seg_train/cat/1.png", "seg_train/dog/1.png", "seg_test/dog/1.png", "test_tube/fox/1.png")
    dataset = imagedata.open(path / "seg_test")
    assert (dataset.classes, dataset.labels.tolist()) == (["cat", "dog"], [1])


def test_a_folder_for_each_image(holding):
    path = holding(*(f"scan{n}/1.png" for n in range(20)))
    with pytest.warns(UserWarning, match="20 samples 20 classes.*labels=False"):
        imagedata.open(path)
    assert (len(dataset := imagedata.open(path, False)), dataset.labels) == (20, None)


def test_a_column_that_counts_up_is_taken_once_it_is_named():
    path = LAYOUTS / "serial-after-path"
    assert imagedata.open(path / "train", path / "train_cls.txt", label_field=2).labels.tolist()[:2] == [1, 2]


def test_minus_one_may_be_a_class(holding):
    path, pairs = holding(*PETS), list(zip(PETS, (1, -1), strict=True))
    with pytest.warns(UserWarning, match=r'classes=\["-1", "1"\]'):
        imagedata.open(path, pairs)
    assert imagedata.open(path, pairs, classes=["-1", "1"]).labels.tolist() == [1, 0]


@pytest.mark.parametrize("names", [["1,0", "0,1"], ["1 0 0", "0 1 0"], ["a;b", "a", "b"], ["a|b", "c"]])
def test_several_labels_in_a_cell(tmp_path, names):
    path = sets.write_zip(tmp_path / "a.zip", sets.named(*(f"{n}.png" for n in range(3))))
    (tmp_path / "list").write_text(
        "file\tlabel\n" + "".join(f"{n}.png\t{name}\n" for n, name in enumerate(names))
    )
    with pytest.raises(
        imagedata.SourceError, match=f'label_separator="[{names[0][1]}]".*(classes|label_dtype)='
    ):
        imagedata.open(path, tmp_path / "list")
    assert imagedata.open(path, tmp_path / "list", label_separator=names[0][1]).labels.ndim == 2
    assert imagedata.open(path, tmp_path / "list", classes=names).labels.tolist() == list(range(len(names)))


@pytest.mark.parametrize(
    ("labels", "option"),
    [
        (None, {"label_field": "nonsense"}),
        (None, {"label_field": 2}),
        (None, {"image_field": "nonsense"}),
        (None, {"key_field": "id"}),
        (None, {"raw_shape": (6, 8, 3)}),
        (None, {"raw_dtype": "uint16"}),
        (None, {"encoding": "cp1252"}),
        (None, {"metadata_encoding": "cp437"}),
        (False, {"label_separator": "|"}),
        (False, {"missing_label": "drop"}),
        (PETS, {"label_dtype": "int32"}),
        ([("cat/1.png", "x")], {"classes": ["y"], "label_dtype": str}),
        ([("cat/1.png", 0)], {"label_field": "nonsense"}),
        ([("cat/1.png", 0)], {"image_field": "nonsense"}),
    ],
)
def test_no_option_is_ignored_in_silence(tmp_path, labels, option):
    path = sets.write_folder(tmp_path, sets.named(*PETS))
    with pytest.raises(imagedata.Error, match=f"{next(iter(option))}=.*no (effect|field)"):
        imagedata.open(path, labels, **option)


def test_an_empty_label_field_gives_no_labels(holding):
    assert imagedata.open(holding(*PETS), label_field=[]).labels is None


@pytest.mark.parametrize("option", [{}, {"label_field": "label"}])
def test_side_files_that_all_fail_to_parse_are_named(container, option):
    path = container(sets.named("a.png") | {"a.json": b"{'label': 4}"})
    with pytest.raises(imagedata.SourceError, match="a.json cannot be read"):
        imagedata.open(path, **option)
    assert imagedata.open(path, False).labels is None


@pytest.mark.parametrize(
    "options",
    [
        {"labels": False, "label_field": "x"},
        {"missing_label": "skip"},
        {"missing_label": None},
        {"label_separator": ""},
        {"labels": True},
        {"index": "elsewhere"},
        {"storage_options": {"user": "me"}},
    ],
)
def test_options_that_make_no_sense_are_refused(tmp_path, options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        imagedata.open(sets.write_folder(tmp_path, sets.named(*PETS)), **options)


@pytest.mark.parametrize("other", ["CAT", "cat.", " cat ", "ｃａｔ"])
def test_names_that_are_spelt_nearly_alike(holding, other):
    path, pairs = holding(*PETS), list(zip(PETS, ("cat", other), strict=True))
    with pytest.warns(UserWarning, match="are different classes.*classes="):
        imagedata.open(path, pairs)
    assert imagedata.open(path, pairs, classes=["cat", other]).labels.tolist() == [0, 1]


def test_a_packed_tar_has_only_its_own_fields(tmp_path):
    imagedata.pack([sets.png(0)], tmp_path / "a.tar", labels=[7])
    with pytest.raises(imagedata.SourceError, match="label_field='lable' names no field.*'label'"):
        imagedata.open(tmp_path / "a.tar", label_field="lable")


def test_folder_means_a_real_column_where_there_is_one(holding):
    table = pa.table({"path": PETS, "folder": [5, 6], "size": [1, 1]})
    assert imagedata.open(holding(*PETS), table, label_field="folder").labels.tolist() == [5, 6]


def test_folder_needs_class_folders(holding):
    path = holding("cat/1.png")
    with pytest.raises(imagedata.SourceError, match="no class folders.*classes="):
        imagedata.open(path, label_field="folder")
    assert imagedata.open(path, label_field="folder", classes=["dog", "cat"]).labels.tolist() == [1]


def test_the_pattern_that_is_advised_for_a_clone_opens_one_split():
    with pytest.raises(imagedata.SourceError) as caught:
        imagedata.open(LAYOUTS / "hub-clone/repo")
    pattern = str(caught.value).partition("such as ")[2].partition(", and give")[0]
    assert imagedata.open(pattern).labels.tolist() == [1, 0]


def test_the_opened_folders_name_is_a_column_but_no_label(tmp_path):
    (folder := tmp_path / "label=3").mkdir()
    pq.write_table(pa.table({"image": [sets.png(0)]}), folder / "0.parquet")
    assert (imagedata.open(folder).labels, imagedata.open(folder, label_field="label")[0][1]) == (None, 3)


@pytest.mark.parametrize("name", ["metadata.csv", "HAM10000_metadata.csv", "Training_GroundTruth.csv"])
def test_a_table_of_labels_beside_folders_that_are_mere_parts(container, name):
    path = container(sets.named("part1/a.png", "part2/b.png") | {name: b"image,dx\na,nv\nb,mel\n"})
    with pytest.warns(UserWarning, match=f"{name}.*labels="):
        imagedata.open(path)
    assert imagedata.open(path, path / name).labels.tolist() == [1, 0]
    assert imagedata.open(path, label_field="folder").classes == ["part1", "part2"]


def test_labels_in_json_files_that_were_not_asked_for(tmp_path):
    sets.write_folder(tmp_path, sets.named("a.png") | {"a.json": b'{"label": 4}'})
    with pytest.warns(UserWarning, match="label_field='label', or labels=False"):
        imagedata.open(tmp_path)
    assert (imagedata.open(tmp_path, label_field="label")[0][1], imagedata.open(tmp_path, False)[0][1]) == (
        4,
        -1,
    )


def test_the_example_for_a_path_that_is_not_found_is_an_image(container):
    path = container({"all.csv": b""} | sets.named("a.png"))
    with pytest.raises(imagedata.SourceError, match="Its paths look like 'a.png'"):
        imagedata.open(path, ["a.png#0"])


@pytest.mark.parametrize("name", ["a.parquet", "a.tfrecord"])
@pytest.mark.parametrize("option", [{"raw_shape": (8, 6, 3)}, {"raw_dtype": "uint16"}])
def test_a_raw_layout_does_not_apply_to_encoded_records(tmp_path, name, option):
    imagedata.pack([sets.png(0)], tmp_path / name)
    with pytest.raises(ValueError, match=f"{next(iter(option))}=.*no effect"):
        imagedata.open(tmp_path / name, **option)
