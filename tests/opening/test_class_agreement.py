"""A class has one number in all splits of a set, or ``open`` asks for classes=."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imagedata
from tests import sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SPLITS = {"train": ["cat", "dog", "fox"], "val": ["cat", "fox"]}
BOX = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox>"


def tree(names):
    return sets.named(*(f"{name}/{name}.png" for name in names))


def zips(folder, split, names):
    return {"source": sets.write_zip(folder / f"{split}.zip", tree(names))}


def parquets(folder, split, names):
    pq.write_table(
        pa.table({"image": [sets.png(0)] * len(names), "label": names}), folder / f"{split}.parquet"
    )
    return {"source": folder / f"{split}.parquet"}


def lists(folder, split, names):
    (folder / f"{split}.csv").write_text("file,kind\n" + "".join(f"{name}.png,{name}\n" for name in names))
    return {
        "source": sets.write_folder(folder / f"{split}_images", tree(names)),
        "labels": folder / f"{split}.csv",
    }


def tars(folder, split, names):
    return {"source": sets.write_tar(folder / f"{split}.tar", tree(names))}


def folds(folder, split, names):
    table = pa.table({"file": [f"{name}.png" for name in names], "kind": names})
    return {"source": sets.write_folder(folder / "images", tree(names)), "labels": table}


def voc(folder, split, names):
    files = {
        f"xml/{name}.xml": f"<annotation><object><name>{name}</name>{BOX}</object></annotation>".encode()
        for name in names
    }
    sets.write_folder(folder / split, files | sets.named(*(f"images/{name}.png" for name in names)))
    return {"source": folder / split / "images", "boxes": folder / split / "xml"}


def last_label(dataset):
    label = dataset[len(dataset) - 1][1]
    return label["labels"][0] if isinstance(label, dict) else label


@pytest.mark.parametrize("write", [zips, parquets, lists])
def test_splits_that_are_cheap_to_read_agree_by_themselves(tmp_path, write):
    _, val = (write(tmp_path, *split) for split in SPLITS.items())
    write(tmp_path, "test", ["unknown", "withheld"])
    (tmp_path / "valid.zip").write_bytes(b"PK\x03\x04 still downloading")
    dataset = imagedata.open(**val)
    assert (dataset.classes, last_label(dataset)) == (SPLITS["train"], 2)


@pytest.mark.parametrize("write", [tars, folds, voc])
@pytest.mark.parametrize(
    ("names", "told"), [(["cat", "fox"], "'fox' is 1 here, but 2"), (["cat", "cow"], "1 means 'cow'")]
)
def test_other_splits_are_compared_with_what_was_opened(tmp_path, write, names, told):
    train, val = write(tmp_path, "train", SPLITS["train"]), write(tmp_path, "val", names)
    classes = [*imagedata.open(**train).classes, "cow"]
    with pytest.raises(imagedata.SourceError, match=f"{told}.*classes="):
        imagedata.open(**val)
    assert last_label(imagedata.open(**val, classes=classes)) == classes.index(names[-1])


def test_unrelated_sets_and_columns_are_left_alone(tmp_path):
    for name, names in {
        "pets_train": SPLITS["train"],
        "wild_val": SPLITS["val"],
        "pets_val": ["ant", "bee"],
    }.items():
        assert imagedata.open(**tars(tmp_path, name, names)).classes == names
    call = folds(tmp_path, "", SPLITS["train"])
    table = call["labels"].append_column("looks", [["fox", "fox", "owl"]])
    for field, count in (("kind", 3), ("looks", 2)):
        assert len(imagedata.open(call["source"], table, label_field=field).classes) == count


def test_a_set_that_was_changed_opens_again(tmp_path):
    for names in (["cat", "fox"], ["cat", "dog", "fox"]):
        for call in [tars(tmp_path, split, names) for split in SPLITS]:
            assert imagedata.open(**call).classes == names


def test_another_column_of_a_sibling_list_adds_no_classes(tmp_path):
    (tmp_path / "test.csv").write_text("file,site\na.png,cat\nb.png,barn\n")
    assert imagedata.open(**lists(tmp_path, "train", SPLITS["val"])).classes == SPLITS["val"]


@pytest.mark.parametrize("columns", [{}, {"label": pa.nulls(1)}, {"site": ["cat"], "size": [1]}])
def test_a_test_split_without_labels_adds_no_classes(tmp_path, columns):
    pq.write_table(pa.table({"image": [sets.png(0)]} | columns), tmp_path / "test.parquet")
    assert imagedata.open(**parquets(tmp_path, "train", SPLITS["val"])).classes == SPLITS["val"]


def test_folds_of_a_table_that_is_the_source_are_compared():
    train, val = (
        pa.table({"image": [sets.png(0)] * len(names), "label": names}) for names in SPLITS.values()
    )
    classes = imagedata.open(train).classes
    with pytest.raises(imagedata.SourceError, match="'fox' is 1 here, but 2.*classes="):
        imagedata.open(val)
    assert imagedata.open(val, classes=classes).labels.tolist() == [0, 2]
    assert imagedata.open(val.rename_columns(["photo", "label"])).labels.tolist() == [0, 1]
