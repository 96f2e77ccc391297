import shutil

import numpy as np
import pyarrow as pa
import pytest

import imagedata
from tests import sets
from tests.formats.containers import CORPUS

EVERY = CORPUS / "mds-encodings"


def is_right(dataset):
    return [sets.is_sample(image, i) for i, (image, _) in enumerate(dataset)] == [True] * 6


@pytest.mark.parametrize(
    "column", ["pil", "png", "free", "typed", "fixed", "blob", "one", "raw_one", "array"]
)
def test_each_encoding_of_an_image(column):
    assert is_right(imagedata.open(EVERY, image_field=column))


def test_a_cell_of_several_images_is_refused():
    with pytest.raises(imagedata.SampleError, match="holds 2 images"):
        imagedata.open(EVERY, image_field="two")[0]


def test_other_columns_are_labels_masks_and_boxes():
    dataset = imagedata.open(EVERY, image_field="jpeg")
    assert (dataset[0][0].shape, dataset.labels.tolist()) == ((3, 6, 8), [0, 1, 2] * 2)
    assert [dataset.column(name)[1] for name in ("caption", "weight", "big")] == ["é 1", 0.5, 10**12 + 1]
    assert imagedata.open(EVERY, image_field="png", label_field="vector")[4][1].tolist() == [4, 1]
    mask = imagedata.open(EVERY, image_field="png", mask_field="mask")[2][1]
    assert np.array_equal(mask, sets.pixels(2)[:, :, 0] % 4)
    label = imagedata.open(EVERY, image_field="png", box_field="objects", box_format="xywh")[2][1]
    assert (label["boxes"].tolist(), label["labels"].tolist()) == ([[1, 1, 3, 4]], [2])
    with pytest.raises(imagedata.SourceError, match="'pickled' holds pickles"):
        dataset.column("pickled")


@pytest.mark.parametrize("compression", ["zstd", "gz", "bz2", "br", "snappy"])
def test_each_compression(compression):
    dataset = imagedata.open(CORPUS / f"mds-{compression}")
    assert is_right(dataset) and dataset.labels.tolist() == list(range(6))


def test_only_the_shards_of_the_index_count(tmp_path):
    folder = shutil.copytree(CORPUS / "mds-zstd", tmp_path / "set")
    first = folder / "shard.00000.mds.zstd"
    first.with_suffix("").write_bytes(pa.input_stream(first, "zstd").read())  # as its reader leaves it
    shutil.copy(first, folder / "shard.00009.mds.zstd")
    assert is_right(imagedata.open(folder))
    (folder / "shard.00001.mds.zstd").unlink()
    with pytest.raises(imagedata.SourceError, match=r"shard\.00001\.mds\.zstd, which was not found"):
        imagedata.open(folder)
