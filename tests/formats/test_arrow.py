import shutil

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather

import imagedata
from tests import sets
from tests.formats.containers import CORPUS, write_arrow

IMAGES = [sets.png(i) for i in range(12)]


def is_right(dataset, numbers=range(12)):
    return all(sets.is_sample(image, i) for i, (image, _) in zip(numbers, dataset, strict=True))


@pytest.mark.parametrize("options", [{}, {"is_file": True}, {"compression": "zstd"}])
@pytest.mark.parametrize(
    "column",
    [
        *(pa.array(IMAGES, kind) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
        pa.array([{"path": None, "bytes": image} for image in IMAGES]),
        pa.array([[image] for image in IMAGES]),
        pa.array([[{"bytes": image, "path": "a"}] for image in IMAGES]),
    ],
    ids=lambda column: str(column.type),
)
def test_only_compressed_images_get_a_copy(tmp_path, cache_folder, column, options):
    labels = pa.DictionaryArray.from_arrays(np.arange(12) % 2, ["pear", "fig"], ordered=True)
    table = {"vector": [[i, 0.5] for i in range(12)], "photo": column, "label": labels}
    dataset = imagedata.open(write_arrow(tmp_path / "set", table, **options))
    assert is_right(dataset) and dataset.column("vector")[7].tolist() == [7, 0.5]
    assert (dataset.classes, dataset.labels.tolist()) == (["pear", "fig"], [0, 1] * 6)
    assert bool(list(cache_folder.rglob("*.0.bin"))) == ("compression" in options)


def test_a_scan_leaves_the_images_unread(tmp_path):
    images = [sets.png(i, (100, 100)) for i in range(40)]
    path = write_arrow(tmp_path / "set", {"image": images, "label": range(40)}, rows=20)
    assert imagedata.open(path).stats().bytes_read < path.stat().st_size / 50


@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize(
    ("cell", "cause"), [(None, "empty"), ([None], "empty"), ([], "empty|shape"), (IMAGES[:2], "2 images")]
)
def test_a_cell_without_its_one_image_is_a_bad_sample(tmp_path, compression, cell, cause):
    path = write_arrow(tmp_path / "set", {"image": [IMAGES[:1], cell, IMAGES[2:3]]}, compression=compression)
    dataset = imagedata.open(path)
    with pytest.raises(imagedata.SampleError, match=cause):
        dataset[1]
    assert sets.is_sample(dataset[2][0], 2)


@pytest.mark.parametrize("option", ["labels", "boxes"])
@pytest.mark.parametrize(("name", "reader"), [("a.feather", "open_file"), ("a.arrow", "open_stream")])
def test_labels_or_boxes_in_arrows_format_get_a_remedy_that_works(tmp_path, option, name, reader):
    box = {"xmin": [1], "ymin": [2], "xmax": [3], "ymax": [4]} if option == "boxes" else {}
    columns = {"path": ["a.png"], "label": [7]} | box
    path = write_arrow(tmp_path / name, columns, is_file=reader == "open_file")
    source = sets.write_zip(tmp_path / "set.zip", sets.named("a.png"))
    with pytest.raises(imagedata.SourceError, match=rf"{name}: .*Arrow's format.*pyarrow.ipc.{reader}\(path"):
        imagedata.open(source, **{option: path})
    label = imagedata.open(source, **{option: getattr(pa.ipc, reader)(path).read_all()})[0][1]
    assert label["boxes"].tolist() == [[1, 2, 3, 4]] if box else label == 7


def test_shards_may_differ_in_compression(tmp_path):
    feather.write_feather(pa.table({"image": IMAGES[:5]}), tmp_path / "a.feather")
    feather.write_feather(pa.table({"image": IMAGES[5:]}), tmp_path / "b.feather", "uncompressed")
    assert is_right(imagedata.open(tmp_path))


def test_raw_pixels_and_masks_beside_encoded_images(tmp_path):
    masks = [sets.pixels(i)[:, :, 0] % 5 for i in range(12)]
    table = {"image": IMAGES, "raw": [sets.pixels(i).tobytes() for i in range(12)], "height": [6] * 12}
    table |= {
        "width": [8] * 12,
        "listed": [mask.tolist() for mask in masks],
        "mask": list(map(sets.encoded, masks)),
    }
    path = write_arrow(tmp_path / "set", table)
    for image, mask in [("image", "mask"), ("image", "listed"), ("raw", "mask")]:
        dataset = imagedata.open(path, image_field=image, mask_field=mask)
        assert is_right(dataset) and np.array_equal(dataset[9][1], masks[9])


def test_only_the_files_of_the_state_count(tmp_path):
    folder = shutil.copytree(CORPUS / "arrow-saved", tmp_path / "set")
    for name in ("data-00000-of-00001.arrow", "cache-0123456789abcdef.arrow", "mapped.arrow"):
        write_arrow(folder / name, {"image": IMAGES})
    assert len(imagedata.open(folder)) == len(imagedata.open(f"{folder}/*.arrow")) == 30
    assert is_right(imagedata.open(folder / "cache-0123456789abcdef.arrow"))


@pytest.mark.frameworks
def test_what_hugging_face_polars_and_pandas_write(tmp_path):
    import datasets
    import pandas as pd
    import polars as pl

    objects = {
        "bbox": datasets.List(datasets.List(datasets.Value("float32"))),
        "category": datasets.List(datasets.ClassLabel(names=["x", "y"])),
    }
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=["b", "a"]), objects=objects
    )
    columns = {
        "image": IMAGES,
        "label": [0, 1] * 6,
        "objects": [{"bbox": [[1, 1, 2, 2]], "category": [1]}] * 12,
    }
    whole = datasets.Dataset.from_dict(columns, features)
    splits = datasets.DatasetDict(train=whole.select([5, 2, 7]), test=whole)
    splits.save_to_disk(tmp_path / "set", num_shards={"train": 1, "test": 3})
    with pytest.raises(imagedata.SourceError, match="set/train"):
        imagedata.open(tmp_path / "set")
    mapped = datasets.load_from_disk(tmp_path / "set/test").map(
        lambda _, i: {"twice": 2 * i}, with_indices=True
    )
    train = imagedata.open(tmp_path / "set/train")
    assert is_right(train, [5, 2, 7]) and (train.classes, train.labels.tolist()) == (["b", "a"], [1, 0, 1])
    boxed = imagedata.open(tmp_path / "set/test", box_field="objects", box_format="xywh")
    assert is_right(boxed) and (boxed.classes, boxed[0][1]["boxes"].tolist()) == (["x", "y"], [[1, 1, 3, 3]])
    assert imagedata.open(mapped.cache_files[0]["filename"]).column("twice")[4] == 8

    columns = {"image": IMAGES, "label": ["b", "a"] * 6}
    frame = pl.DataFrame(columns).cast({"label": pl.Categorical})
    frame.write_ipc(tmp_path / "0")
    frame.write_ipc(tmp_path / "1", compression="zstd")
    frame.write_ipc_stream(tmp_path / "2")
    pd.DataFrame(columns).to_feather(tmp_path / "3")
    for name in "0123":
        dataset = imagedata.open(tmp_path / name)
        assert is_right(dataset) and [dataset.classes[label] for label in dataset.labels] == columns["label"]
