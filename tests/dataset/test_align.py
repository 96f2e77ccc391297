"""Images from several datasets that share one geometry."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import imagedata
from imagedata import transforms as T
from tests import drawing, sets
from tests.images.making import encode, mean_error, photo

PAIR = [T.RandomCrop(8), T.RandomHorizontalFlip(), T.RandomRotate90()]


def enlarge(pixels, times=4, axes=(-2, -1)):
    return np.repeat(np.repeat(pixels, times, axes[0]), times, axes[1])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Named as DIV2K's are. Each large image is its small one with every pixel repeated."""
    members = {}
    for n in range(6):
        small = photo(24, 32 + n, n, grain=3)
        members |= {
            f"LR/X4/{n:04d}x4.png": encode(small, "PNG"),
            f"HR/{n:04d}.png": encode(enlarge(small, 4, (0, 1)), "PNG"),
        }
        members[f"depth/{n:04d}.png"] = encode(
            enlarge(small[..., 0].astype(np.uint16) * 200, 2, (0, 1)), "PNG"
        )
    return sets.write_zip(tmp_path_factory.mktemp("pairs") / "pairs.zip", members)


def opened(path, name, **options):
    return imagedata.open(path / name, labels=False, **options)


@pytest.mark.parametrize("cached", [False, True])
def test_crops_flips_and_turns_are_exact_whichever_comes_first(path, engine, cached):
    small, large = (opened(path, name, decoded_cache=cached) for name in ("LR", "HR"))
    pairs = imagedata.align([small, large.subset(slice(None, None, -1))], PAIR)
    for dataset in (pairs, pickle.loads(pickle.dumps(pairs)), imagedata.concat(pairs.split(0.5))):
        for (low, high), _ in [*imagedata.Loader(dataset, 4, shuffle=True), dataset[3]]:
            assert low.shape[-2:] == (8, 8)
            np.testing.assert_array_equal(enlarge(low), high)
    for (high, low), _ in imagedata.Loader(imagedata.align([large, small], [T.RandomCrop(32), *PAIR[1:]]), 3):
        np.testing.assert_array_equal(enlarge(low), high)


MOVES = [
    T.Resize(20),
    T.RandomResizedCrop(16),
    T.RandomCrop(20, 4, pad_if_needed=True),
    T.RandomCrop(12, 3, pad_if_needed=True, padding_mode="edge"),
    T.RandomVerticalFlip(),
    T.RandomRotate90(),
    T.RandomAffine(30, (0.1, 0.1), (0.9, 1.2), interpolation="bilinear"),
    T.RandomApply([T.RandomRotation(40, "bilinear", expand=True)]),
]


@given(st.lists(st.sampled_from(MOVES), max_size=3), st.integers(0, 999))
def test_a_copy_at_another_scale_stays_with_the_image(path, steps, seed):
    pairs = imagedata.align([opened(path, "LR"), opened(path, "HR")], steps)
    (((low,), (high,)), _), *_ = imagedata.Loader(pairs, 1, shuffle=True, seed=seed)
    shrunk = high.reshape(3, low.shape[1], 4, low.shape[2], 4).mean((2, 4))
    assert np.median(np.abs(shrunk - low)) < 4


def test_each_keeps_its_steps_mode_and_dtype_also_in_views(path):
    images = opened(path, "LR", transform=[T.RandomGrayscale(0), T.Normalize(0, 1)], dtype="float16")
    depth = opened(path, "depth", mode=None, transform=lambda values: values / 200)
    pairs = imagedata.align([images, depth], T.CenterCrop(9)).with_transform(
        [*PAIR, T.Views([[], T.CenterCrop(4)])]
    )
    for views, _ in imagedata.Loader(pairs, 6):
        for (image, values), side in zip(views, (8, 4), strict=True):
            assert (image.dtype, image.shape, values.dtype) == (np.float16, (6, 3, side, side), np.float32)
            assert mean_error(enlarge(image[:, :1], 2) * 255.0, values) < 0.1
    assert isinstance(pairs.preview(), Image.Image)


def test_the_label_is_the_first_datasets(tmp_path):
    path = sets.write_zip(tmp_path / "set.zip", drawing.members(3))
    boxed = imagedata.open(path / "images", boxes=path / "coco.json")
    (image, other), label = imagedata.align([boxed, opened(path, "images")], T.RandomHorizontalFlip(1))[1]
    np.testing.assert_array_equal(image, other)
    np.testing.assert_array_equal(
        label["boxes"], boxed.with_transform(T.RandomHorizontalFlip(1))[1][1]["boxes"]
    )


def test_a_partner_of_another_ratio_or_a_damaged_one_makes_a_bad_sample(tmp_path):
    members = {f"{side}/{n}.png": encode(photo(8, 12), "PNG") for side in "ab" for n in range(4)}
    members |= {"b/1.png": encode(photo(16, 25), "PNG"), "b/2.png": members["b/2.png"][:-30]}
    path = sets.write_zip(tmp_path / "set.zip", members)
    pairs = imagedata.align([opened(path, "a"), opened(path, "b")])
    for i, words in (
        (1, r"a/1.png: its aligned image .*b/1.png: .*25 x 16.*one ratio"),
        (2, "b/2.png: .*truncated"),
    ):
        with pytest.raises(imagedata.SampleError, match=words):
            pairs[i]
    skipping = imagedata.align([opened(path, "a", on_error="skip"), opened(path, "b")])
    assert [indices.tolist() for (indices,) in imagedata.Loader(skipping, 4, fields=["indices"])] == [[0, 3]]


def test_what_would_not_line_up_is_refused(path):
    small, large = opened(path, "LR"), opened(path, "HR")
    for datasets, steps, words in [
        ([small], None, "at least two"),
        ([small, large.subset([0, 1])], None, "0002x4.png: it has no partner.*4 of 6"),
        ([small, large], T.ColorJitter(0.2), "takes only steps"),
        ([small, large], np.copy, "takes only steps"),
        ([small, large], T.Mosaic(9), "takes only steps"),
        ([small, large.with_transform(T.RandomHorizontalFlip())], None, "at random.*transform="),
        ([small, imagedata.concat([large, large])], None, "plain datasets"),
        ([large, small], T.RandomCrop(30), "multiple of 4"),
    ]:
        with pytest.raises(imagedata.Error, match=words):
            imagedata.align(datasets, steps)[0]


@pytest.mark.parametrize("form", ["file", "bytes", "paths"])
def test_two_columns_of_the_same_records_pair_by_row(tmp_path, form):
    cells = [sets.png(i) for i in range(4)]
    if form == "paths":
        folder = sets.write_folder(tmp_path, {f"{i}.png": cell for i, cell in enumerate(cells)})
        cells = [str(folder / f"{i}.png") for i in range(4)]
    source = table = pa.table({"before": cells, "after": cells[::-1]})
    if form == "file":
        pq.write_table(table, source := tmp_path / "edits.parquet")
    before, after = (imagedata.open(source, image_field=name) for name in table.column_names)
    (first, second), _ = imagedata.align([before.subset([2, 1]), after.subset([3, 1, 2])])[0]
    assert sets.is_sample(first, 2) and sets.is_sample(second, 1)
    if form != "paths":
        with pytest.raises(imagedata.SourceError, match="no keys.*key_field="):
            imagedata.align([before.subset([0]), imagedata.open(table[1:], image_field="after")])
