"""torchvision's detection and segmentation recipes on datasets with targets."""

import collections

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import imagedata.torch
from imagedata._images import Decoder
from imagedata.torch import translate
from tests import drawing, sets
from tests.fields.test_following import stored_boxes
from tests.images.making import mean_error, photo

pytestmark = pytest.mark.frameworks

FLIP, MEAN = v2.RandomHorizontalFlip(), (123, 117, 104)
END = [v2.ToDtype(torch.float32, scale=True), v2.ConvertBoundingBoxFormat("XYXY"), v2.SanitizeBoundingBoxes()]
ZOOM = v2.RandomZoomOut(collections.defaultdict(lambda: MEAN, {tv_tensors.Mask: 0}))
DETECTION = {
    "ssd": [v2.RandomPhotometricDistort(), ZOOM, v2.RandomIoUCrop(), FLIP],
    "lsj": [v2.ScaleJitter((64, 64)), v2.RandomCrop(64, pad_if_needed=True), FLIP],
    "multiscale": [v2.RandomShortestSize((48, 56, 64), 90), FLIP],
}
BOXES = [(5, 4, 30, 28), (20, 18, 62, 46), (50, 2, 58, 9)]


class PadIfSmaller(v2.Transform):
    """As the segmentation reference has one."""

    def __init__(self, size, fill, at_end=True):
        super().__init__()
        self.size, self.fill, self.at_end = size, fill, at_end

    def transform(self, image, params):
        missing = [max(self.size - side, 0) for side in v2.functional.get_size(image)[::-1]]
        return v2.functional.pad(
            image, [0, 0, *missing] if self.at_end else [*missing, 0, 0], self.fill["others"]
        )


@pytest.fixture
def drawn(tmp_path):
    path = sets.write_zip(tmp_path / "set.zip", drawing.members(8))
    return lambda kind, steps, **options: imagedata.open(
        path / "images",
        transform=translate(v2.Compose(steps)),
        **{kind: path / {"masks": "masks", "boxes": "coco.json"}[kind]},
        **options,
    )


@pytest.mark.parametrize("name", DETECTION)
def test_detection_recipes_run_in_the_kernel_and_give_boxes_as_torchvisions_are_distributed(drawn, name):
    chain = [v2.ToImage(), *DETECTION[name], *END, v2.ToPureTensor()]
    dataset = drawn("boxes", chain)
    assert {image.dtype for image, _ in dataset} == {torch.float32}
    assert dataset.stats().pipeline.startswith("kernel: ") and "outside" not in dataset.stats().pipeline

    def summarise(image, label):
        boxes = np.asarray(label["boxes"])
        return [*image.shape[1:], len(boxes), *(boxes[:, 2:] - boxes[:, :2]).sum(0), boxes[:, 0].sum()]

    torch.manual_seed(0)
    pixels, decoder = photo(48, 64), Decoder(translate(v2.Compose(chain)))
    label = {"boxes": tv_tensors.BoundingBoxes(np.float32(BOXES), format="XYXY", canvas_size=(48, 64))}
    label["labels"], chain = (
        torch.arange(3),
        v2.Compose([each for each in chain if each is not DETECTION["ssd"][0]]),
    )
    ours = np.array(
        [summarise(*decoder.decode(pixels, seed, [stored_boxes(*BOXES)])[0]) for seed in range(1500)]
    )
    theirs = np.array([summarise(*chain(Image.fromarray(pixels), label)) for _ in range(1500)])
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 4 * theirs.std(0) * (2 / 1500) ** 0.5).all()
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.15)


@pytest.mark.parametrize(
    "step",
    [
        v2.Pad((3, 5, 7, 9), MEAN),
        v2.ScaleJitter((90, 70), (1.27, 1.27)),
        v2.RandomShortestSize(70, 80),
        v2.Compose([v2.Pad(40, 9), v2.CenterCrop((70, 30))]),
    ],
    ids=range(4),
)
def test_with_the_same_parameters_pixels_and_boxes_are_torchvisions(step):
    pixels = photo(48, 64)
    boxes = tv_tensors.BoundingBoxes(np.float32(BOXES[:2]), format="XYXY", canvas_size=(48, 64))
    theirs, boxes = step(Image.fromarray(pixels), boxes)
    ((ours, label),) = Decoder(translate(step)).decode(pixels, 0, [stored_boxes(*BOXES[:2])])
    assert mean_error(ours, np.asarray(theirs).transpose(2, 0, 1)) < 1
    np.testing.assert_allclose(label["boxes"], boxes, atol=1)


def test_the_segmentation_recipe_runs_in_the_kernel(drawn):
    fill, types = {tv_tensors.Mask: 255, "others": 0}, {tv_tensors.Image: torch.float32, "others": None}
    last = [
        v2.ToDtype(types | {tv_tensors.Mask: torch.int64}, scale=True),
        v2.Normalize([0.5] * 3, [0.5] * 3),
    ]
    chain = [v2.ToImage(), v2.RandomResize(30, 40), FLIP, PadIfSmaller(60, fill), v2.RandomCrop(60), *last]
    dataset = drawn("masks", chain)
    ((images, masks),) = imagedata.torch.Loader(dataset, 8)
    assert (masks[:, -1] == 255).all() and (images[:, :, -1] == -1).all() and masks[:, 0, 0].max() < 255
    assert "outside" not in dataset.stats().pipeline
    with pytest.raises(ValueError, match="fills masks with 255.*Pass mask_fill=255"):
        drawn("masks", chain, mask_fill=0)
    with pytest.raises(ValueError, match="PadIfSmaller.*cannot all be translated"):
        drawn("masks", [PadIfSmaller(60, fill, at_end=False)])


def test_a_step_without_a_translation_runs_if_it_moves_nothing_and_is_refused_otherwise(drawn):
    plain, flip = drawn("masks", [v2.Identity()])[0], v2.RandomHorizontalFlip(1)
    noise = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.GaussianNoise(sigma=1e-4)]
    image, mask = drawn("masks", [v2.RandomInvert(1), flip, *noise])[0]
    assert mean_error(255 * image, 255 - plain[0][..., ::-1]) < 0.1
    np.testing.assert_array_equal(mask, plain[1][:, ::-1])
    for chain in (
        [v2.RandomPerspective()],
        [v2.Lambda(print)],
        [*noise, flip],
        [v2.ConvertBoundingBoxFormat("XYWH")],
    ):
        with pytest.raises(ValueError, match="may move pixels, so the boxes could not follow"):
            drawn("boxes", chain)
    with pytest.raises(TypeError, match=r"imagedata\.torch\.translate"):
        Decoder(flip)
    with pytest.raises(TypeError, match="gives tensors must end"):
        Decoder([translate(v2.ToImage()), translate(flip)])
