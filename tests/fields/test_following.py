"""A drawn shape, its mask and its box stay together through any chain of steps."""

import functools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import imagedata
from imagedata import Error, SampleError
from imagedata import transforms as T
from imagedata._annotations import rle
from imagedata._fields import GEOMETRY_FIELDS
from imagedata._fields.instances import Instances, Polygons
from imagedata._fields.masks import Mask
from imagedata._fields.outlines import Outlines
from imagedata._images import Decoder, read_mask
from imagedata._images.mask_files import MaskRules
from imagedata._limits import Limits
from imagedata.transforms._random import Rng
from tests.images.making import chunk, encode, exif, noise, png
from tests.properties import examples

INT64 = np.dtype("int64")
BOX = 30, 20, 70, 50
MASK = np.zeros((80, 110), np.uint8)
MASK[20:50, 30:70] = 7
# The shape is red on green, so black can only be padding.
PICTURE = np.where(MASK[..., None], np.uint8([255, 0, 0]), np.uint8([0, 255, 0]))

KEEP_BOXES_TIGHT = [
    T.Resize(60),
    T.Resize((90, 70), "bicubic"),
    T.Resize(95, "lanczos"),
    T.RandomResize(50, 120, "nearest"),
    T.CenterCrop((70, 120)),
    T.RandomCrop(60, 12, pad_if_needed=True),
    T.RandomResizedCrop(64, (0.3, 1)),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomAffine(0, (0.3, 0.3), (0.8, 1.2), interpolation="bilinear"),
    T.RandomRotation((90, 90), expand=True),
    T.RandomApply([T.RandomCrop(50, pad_if_needed=True), T.RandomGamma()]),
    T.Photometric(np.copy),
    T.Photometric(T.Pillow(Image.Image.copy)),
    T.RandomRotate90(),
    T.Pad((3, 9)),
    T.Letterbox((70, 90), fill=0),
    T.RandomZoomOut(side_range=(1, 2), p=1),
    T.ScaleJitter((90, 90), (0.7, 1.3)),
    T.RandomShortestSize([60, 90], 120),
    T.AspectBuckets([(64, 64), (48, 96)], "random"),
]
WARPS = [
    T.RandomRotation(60, "bilinear"),
    T.RandomRotation(60, expand=True),
    T.RandomAffine(30, (0.2, 0.2), (0.7, 1.3), (-20, 20, -9, 9), "bicubic"),
]
SEEDS = st.integers(0, 2**64 - 1)


def stored_mask(mask=MASK, fill=255, dtype=INT64):
    return lambda image: Mask(read_mask(mask, Limits(), MaskRules(), exif=True), fill, np.dtype(dtype))


def stored_boxes(*corners, per_image=None, **more):
    boxes, count = np.array(corners, float).reshape(-1, 4), len(corners)
    about = {"labels": np.arange(count)}, per_image or {}
    return lambda image: Instances(
        boxes, np.ones(count, bool), np.ones(count), image.shape[1:], *about, **more
    )


def run(steps, target, seed=0, image=PICTURE, **options):
    decoder = Decoder(steps, **options)
    views = decoder.decode(image, seed, [target])
    return tuple(zip(*views, strict=True)) if decoder.view_count else views[0]


def grown(region, by=2):
    padded = np.pad(region, by)
    return np.lib.stride_tricks.sliding_window_view(padded, (2 * by + 1,) * 2).any(axis=(2, 3))


@examples(200)
@given(st.lists(st.sampled_from(KEEP_BOXES_TIGHT + WARPS), max_size=4), SEEDS)
def test_a_shape_its_mask_and_its_box_stay_together(steps, seed):
    image, mask = run(steps, stored_mask(), seed)
    again, target = run(steps, stored_boxes(BOX), seed)
    np.testing.assert_array_equal(again, image)
    assert (mask.shape, mask.dtype) == (image.shape[1:], INT64)
    assert set(np.unique(mask)) <= {0, 7, 255}
    red, green = image[0] > 200, image[1] > 200
    for value, seen in ((7, red), (0, green), (255, image.sum(0) < 40)):
        assert not (seen & ~grown(mask == value, 4)).any()
    rows, columns = np.nonzero(red)
    if len(rows):
        ((x0, y0, x1, y1),) = target["boxes"]
        gaps = np.array([columns.min() - x0, rows.min() - y0, x1 - columns.max() - 1, y1 - rows.max() - 1])
        assert gaps.min() > -4
        assert gaps.max() < 5 or any(step in WARPS for step in steps)
    assert (target["boxes"] >= 0).all()
    assert (target["boxes"] <= image.shape[:0:-1] * 2).all()


# A red L whose box is not tight after a turn, with a key point in each arm.
OUTLINE = np.array([(30, 20), (46, 20), (46, 38), (70, 38), (70, 54), (30, 54)], float)
ELL = np.zeros((80, 110), bool)
ELL[20:54, 30:46] = ELL[38:54, 30:70] = True
POINTS = np.array([[(38, 28, 2), (62, 46, 1), (0, 0, 0)]], float)


def stored_object(from_rle=False):
    polygons = Polygons(OUTLINE, np.array([0, 6]), np.array([0]))
    outlines = Outlines.of_mask(ELL, 0) if from_rle else Outlines.of_polygons(*polygons)
    shapes = {"outlines": outlines, "polygons": polygons, "keypoints": POINTS, "mirrored": [1, 0, 2]}
    return stored_boxes((30, 20, 70, 54), wanted=["masks", "polygons"], **shapes)


@examples(300)
@given(st.lists(st.sampled_from(KEEP_BOXES_TIGHT + WARPS), max_size=4), SEEDS, st.booleans())
def test_a_shape_its_outline_its_key_points_and_the_matrix_stay_together(steps, seed, from_rle):
    picture = np.where(ELL[..., None], np.uint8([255, 0, 0]), np.uint8([0, 255, 0]))
    targets = [stored_object(from_rle), functools.partial(GEOMETRY_FIELDS["matrices"].load, 0, None)]
    ((image, label, matrix),) = Decoder(steps).decode(picture, seed, targets)
    red, matrix = image[0] > 128, np.array(matrix)
    if not len(label["boxes"]):
        assert not (~grown(~red, 2)).any()
        return
    ((x0, y0, x1, y1),), (mask,), (points,), ((polygon,),) = map(
        label.get, ["boxes", "masks", "keypoints", "polygons"]
    )
    assert (mask.shape, mask.dtype) == (red.shape, np.uint8)
    assert not (red & ~grown(mask > 0, 4)).any() and not (~grown(mask == 0, 4) & ~red)[4:-4, 4:-4].any()
    np.testing.assert_allclose(polygon, OUTLINE @ matrix[:2, :2].T + matrix[:2, 2], atol=0.01)
    if mask.sum() > 20:
        rows, columns = np.nonzero(mask)
        gaps = np.array([columns.min() - x0, rows.min() - y0, x1 - columns.max() - 1, y1 - rows.max() - 1])
        assert gaps.min() > -1.01 and (gaps.max() < 4 or not (steps and steps[-1] in WARPS))
    order = [1, 0] if np.linalg.det(matrix) < 0 else [0, 1]
    for (x, y, visibility), (*stored, stated) in zip(points, POINTS[0, order], strict=False):
        if visibility:
            np.testing.assert_allclose((x, y, visibility), (*matrix[:2] @ (*stored, 1), stated), atol=0.01)
            assert grown(mask > 0, 2)[min(int(y), len(mask) - 1), min(int(x), mask.shape[1] - 1)]
    assert not points[2].any()


def test_a_key_point_that_was_cropped_away_stays_hidden_and_a_clipped_object_can_be_dropped():
    steps = [T.RandomCrop((80, 50)), T.Pad(40)]
    seed = next(seed for seed in range(999) if steps[0]._draw((3, 80, 110), Rng(seed))[0].left == 0)
    _, label = run(steps, stored_object(), seed)
    assert label["keypoints"].tolist() == [[[78, 68, 2], [0, 0, 0], [0, 0, 0]]]
    np.testing.assert_array_equal(label["masks"][0], np.pad(ELL[:, :50], 40))
    for share, count in ((0.49, 1), (0.51, 0)):
        _, label = run([*steps, T.SanitizeBoundingBoxes(min_visible=share)], stored_object(), seed)
        assert {len(values) for values in label.values()} == {count}


@pytest.mark.frameworks
@given(st.integers(0, 2**32 - 1))
def test_polygons_and_rles_give_the_masks_of_pycocotools(seed):
    from pycocotools import mask as coco

    random = np.random.default_rng(seed)
    points = random.uniform(-5, 85, (14, 2))
    encoded = coco.merge(coco.frPyObjects([points[:5].ravel().tolist(), points[5:].ravel().tolist()], 70, 90))
    theirs = coco.decode(encoded) > 0
    ours = Outlines.of_polygons(points, np.array([0, 5, 14]), np.array([0, 0])).draw(
        np.array([0]), 1, 70, 90
    )[0]
    wrong = (ours > 0) != theirs
    assert wrong.sum() < 60 and (wrong & ~(grown(theirs, 1) & grown(~theirs, 1))).sum() < 12  # hairlines
    decoded = rle.decode(rle.HEADER.pack(70, 90, rle.TEXT) + encoded["counts"], 70, 90)
    np.testing.assert_array_equal(Outlines.of_mask(decoded, 0).draw(np.array([0]), 1, 70, 90)[0], theirs)


@given(st.one_of(st.binary(max_size=12), st.text("0123456789:;PQabco", max_size=12).map(str.encode)))
def test_any_text_is_an_rle_or_a_bad_sample(text):
    try:
        assert rle.decode(rle.HEADER.pack(3, 4, rle.TEXT) + text, 3, 4).shape == (3, 4)
    except SampleError as error:
        assert "malformed" in str(error)


@pytest.mark.frameworks
def test_albumentations_moves_outlines_and_key_points_and_sees_the_classes():
    import albumentations as A

    _, ours = run([T.RandomHorizontalFlip(1), T.CenterCrop((40, 60))], stored_object())
    _, theirs = run(
        T.Albumentations(A.Compose([A.HorizontalFlip(p=1), A.CenterCrop(40, 60)])), stored_object()
    )
    for name in ("boxes", "masks", "keypoints", "polygons"):
        np.testing.assert_allclose(theirs[name], ours[name], atol=0.01)
    boxes = (0, 0, 20, 20), BOX
    hole = A.ConstrainedCoarseDropout((1, 1), (0.5, 0.5), (0.5, 0.5), fill=9, bbox_labels=[0], p=1)
    image, _ = run([T.CenterCrop((80, 110)), T.Albumentations(hole)], stored_boxes((-9, -9, -1, -1), *boxes))
    assert not (image == 9).any()
    narrow = A.Compose([A.NoOp()], A.BboxParams("coco", max_accept_ratio=1.2))
    assert run(T.Albumentations(narrow), stored_boxes(*boxes))[1]["labels"].tolist() == [0]


@pytest.mark.parametrize("fill", [255, -100])
@pytest.mark.parametrize(
    "step",
    [
        T.RandomCrop(100, 60),
        T.RandomCrop(4, 200),
        *(
            T.RandomAffine(40, (0.3, 0.3), (0.6, 1.2), 20, name)
            for name in ("nearest", "bilinear", "bicubic")
        ),
        *(
            T.RandomAffine(0, shear=(11.309932474020213,) * 2, interpolation=name)
            for name in ("nearest", "bilinear")
        ),
        T.RandomRotation(180, "bilinear", expand=True),
    ],
    ids=repr,
)
def test_a_mask_holds_its_fill_exactly_where_the_image_is_filled(engine, step, fill):
    for seed in range(10):
        image, mask = run(step, stored_mask(fill=fill), seed, np.full_like(PICTURE, 200))
        np.testing.assert_array_equal(mask == fill, image[0] == 0)


@pytest.mark.parametrize("step", [T.RandAugment(3, 20), T.TrivialAugmentWide()], ids=repr)
def test_a_policys_warps_move_the_targets_and_its_colour_ops_do_not(step):
    from imagedata._images import reference

    moved = 0
    for seed in range(60):
        warps = [op for op in step._draw((3, *MASK.shape), Rng(seed)) if hasattr(op, "matrix")]
        expected = reference.run(MASK[None], [op._replace(fill=(255,)) for op in warps])[0]
        np.testing.assert_array_equal(run(step, stored_mask(), seed)[1], expected)
        moved += bool(warps)
    assert 10 < moved < 55


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_mirrored_padding_pads_a_mask_alike(mode):
    values = noise(9, 11, 1)
    image, mask = run(T.RandomCrop(20, 7, padding_mode=mode), stored_mask(values[..., 0]), 3, values)
    np.testing.assert_array_equal(mask, image[0])


def test_a_box_that_leaves_the_image_is_dropped_with_its_fields():
    target = stored_boxes((0, 0, 9, 9), (50, 30, 200, 45), (5, 5, 5, 70), per_image={"image_id": 4})
    _, result = run(T.CenterCrop(40), target)
    assert result.keys() == {"boxes", "labels", "image_id"}
    assert (result["boxes"].dtype, result["boxes"].tolist()) == (np.float32, [[15, 10, 40, 25]])
    assert (result["labels"].tolist(), result["image_id"]) == ([1], 4)
    assert run(T.RandomRotation(9), stored_boxes())[1]["boxes"].shape == (0, 4)


def test_a_box_stays_clipped_when_the_image_is_padded_again():
    _, result = run([T.CenterCrop(20), T.CenterCrop(30)], stored_boxes((0, 0, 110, 80)))
    assert result["boxes"].tolist() == [[5, 5, 25, 25]]


def test_each_view_has_a_target_of_its_own():
    steps = [T.RandomHorizontalFlip(1), T.Views([[], [T.CenterCrop(40)]])]
    _, masks = run(steps, stored_mask())
    np.testing.assert_array_equal(masks[0], MASK[:, ::-1])
    np.testing.assert_array_equal(masks[1], MASK[:, ::-1][20:60, 35:75])
    assert [each["boxes"].tolist() for each in run(steps, stored_boxes(BOX))[1]] == [
        [[40, 20, 80, 50]],
        [[5, 0, 40, 30]],
    ]


@pytest.mark.parametrize(
    "step",
    [
        lambda image: image[:, :9],
        T.Pillow(lambda image: ImageOps.expand(image, 1)),
        T.Pillow(lambda image: np.asarray(image)[:9]),
    ],
)
def test_a_users_step_that_changes_the_size_is_refused(step):
    with pytest.raises(Error, match=r"lambda.* changed the image's size.* not Photometric") as caught:
        run(T.Photometric(step), stored_mask())
    assert not isinstance(caught.value, SampleError)


VALUES = np.arange(80 * 110).reshape(80, 110, 1)


@pytest.mark.parametrize(
    ("data", "values"),
    [
        (png(VALUES % 21, 8, 3, chunk(b"PLTE", noise(1, 21).tobytes())), VALUES % 21),
        (png(VALUES % 3, 2, 3, chunk(b"PLTE", noise(1, 3).tobytes()) + chunk(b"tRNS", b"\0")), VALUES % 3),
        (png(VALUES % 256, 8, 0), VALUES % 256),
        (png(VALUES % 2, 1, 0), VALUES % 2),
        (png(VALUES % 4, 2, 0), VALUES % 4),
        (png(VALUES % 16, 4, 0), VALUES % 16),
        (png(VALUES * 7, 16, 0), VALUES * 7),
        (png((VALUES % 9).repeat(3, 2), 8, 2), VALUES % 9),
        (encode(VALUES.astype(np.int32) * 999, "TIFF"), VALUES * 999),
    ],
    ids=[
        "palette",
        "small palette",
        "grey",
        "1 bit",
        "2 bits",
        "4 bits",
        "16 bits",
        "grey as rgb",
        "32 bits",
    ],
)
def test_a_mask_keeps_its_stored_values(engine, data, values):
    np.testing.assert_array_equal(run(None, stored_mask(data))[1], values[..., 0])


def open_one(folder, image, annotation, **options):
    """A set of one image, whose annotation is a mask's file or the size that a COCO file states."""
    (folder / "images").mkdir(exist_ok=True)
    (folder / "images/a.jpg").write_bytes(image)
    if isinstance(annotation, bytes):
        (folder / "masks").mkdir(exist_ok=True)
        (folder / "masks/a.png").write_bytes(annotation)
        return imagedata.open(folder / "images", masks=folder / "masks", **options)
    stated = {"id": 1, "file_name": "a.jpg", "width": annotation[0], "height": annotation[1]}
    (folder / "a.json").write_text(json.dumps({"images": [stated], "annotations": [], "categories": []}))
    return imagedata.open(folder / "images", boxes=folder / "a.json", **options)


@pytest.mark.parametrize(
    ("annotation", "words"),
    [
        (encode(PICTURE, "PNG"), "a.png: it has colours"),
        (encode(MASK[:9], "PNG"), "a.png' has 110 x 9 pixels, and the image has 110 x 80. Resize"),
        (b"junk", "a.png': the file is not an image"),
        (encode(MASK * np.uint16(99), "PNG"), "0 to 693.*label_dtype='uint16'"),
        ((220, 160), "annotation states 220 x 160"),
    ],
    ids=range(5),
)
def test_a_target_that_does_not_suit_its_image_is_refused(tmp_path, annotation, words):
    with pytest.raises(Error, match=words):
        open_one(tmp_path, encode(PICTURE, "JPEG"), annotation, label_dtype="uint8")[0]


def test_a_size_that_is_the_images_turned_by_exif_names_the_option_that_mends_it(tmp_path):
    turned = encode(PICTURE, "JPEG", exif=exif(6))
    for annotation, wrong in (((110, 80), True), (encode(MASK.T, "PNG"), False)):
        with pytest.raises(SampleError, match=f"EXIF turn. Pass exif={not wrong}"):
            open_one(tmp_path, turned, annotation, exif=wrong)[0]
        assert open_one(tmp_path, turned, annotation, exif=not wrong)[0][0].shape[1] == (80 if wrong else 110)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "steps",
    [
        [("Resize", (150,)), ("RandomHorizontalFlip", (1,)), ("CenterCrop", ((100, 260),))],
        [("RandomRotation", ((25, 25), 2, True)), ("Resize", ((50, 70),))],
        [
            ("CenterCrop", (45,)),
            ("RandomAffine", ((20, 20), None, (1.2, 1.2), (9, 9))),
            ("RandomVerticalFlip", (1,)),
        ],
    ],
    ids=range(3),
)
def test_with_the_same_parameters_the_targets_are_torchvisions(steps):
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    ours, theirs = ([getattr(module, name)(*arguments) for name, arguments in steps] for module in (T, v2))
    boxes = tv_tensors.BoundingBoxes(
        [list(map(float, BOX))], format="XYXY", canvas_size=MASK.shape, clamping_mode="hard"
    )
    _, mask, boxes = v2.Compose(theirs)(Image.fromarray(PICTURE), tv_tensors.Mask(MASK[None]), boxes)
    np.testing.assert_allclose(run(ours, stored_boxes(BOX))[1]["boxes"], boxes, atol=1)
    expected = mask[0].numpy() == 7
    edges = grown(expected, 1) & grown(~expected, 1)
    assert not ((run(ours, stored_mask(fill=0))[1] == 7) != expected)[~edges].any()


@pytest.mark.frameworks
@pytest.mark.parametrize("fill", [255, -1, 0])
def test_albumentations_moves_the_targets(fill):
    import albumentations as A

    moves = [
        A.HorizontalFlip(p=1),
        A.Crop(20, 0, 110, 80),
        A.PadIfNeeded(100, 100, position="top_left", fill_mask=fill),
    ]
    own_format = A.BboxParams("yolo", ["names"], min_area=50)
    steps = [T.Albumentations(A.Compose(moves)), T.RandomVerticalFlip(1)]
    image, mask = run(steps, stored_mask(fill=fill))
    np.testing.assert_array_equal(mask, np.select([image[0] > 0, image[1] > 0], [7, 0], fill))
    steps[0] = T.Albumentations(A.Compose(moves, own_format))
    _, result = run(steps, stored_boxes((100, 0, 109, 9), BOX, (40, 40, 42, 42)))
    np.testing.assert_allclose(result["boxes"], [[20, 50, 60, 80]], atol=0.01)
    assert result["labels"].tolist() == [1]
    assert run(steps, stored_boxes())[1]["boxes"].shape == (0, 4)
