"""Against torchvision's own ImageFolder."""

import pickle
import warnings

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision.transforms import v2

import imagedata.torch
from tests import sets

pytestmark = pytest.mark.frameworks


@pytest.fixture
def members():
    turned = Image.Exif()
    turned[0x0112] = 6
    found = sets.named("10/b.png", "10/a/z.png", "10/z.PNG", "2/a.png", "2/left out.gif", "loose.png")
    found["train/turned.jpg"] = sets.encoded(sets.pixels(1, (30, 40)), "JPEG", exif=turned)
    found["val/clear.png"] = sets.encoded(np.dstack([sets.pixels(2), np.zeros((6, 8), np.uint8)]))
    return found


@pytest.fixture
def root(tmp_path, members):
    return str(sets.write_folder(tmp_path / "set", members))


def assert_same(ours, theirs, tolerance=0.0):
    for name in ("classes", "class_to_idx", "targets"):
        assert getattr(ours, name) == getattr(theirs, name)
    for (image, target), (expected, expected_target) in zip(ours, theirs, strict=True):
        assert (target, type(target)) == (expected_target, type(expected_target))
        assert (
            isinstance(image, Image.Image)
            if isinstance(expected, Image.Image)
            else type(image) is type(expected)
        )
        assert np.abs(np.asarray(image, float) - np.asarray(expected, float)).mean() <= tolerance


def test_attributes_and_results_are_torchvisions(root):
    ours, theirs = imagedata.torch.ImageFolder(root), torchvision.datasets.ImageFolder(root)
    assert_same(ours, theirs)
    for name in ("samples", "imgs", "root", "extensions", "transform", "transforms", "target_transform"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_same(pickle.loads(pickle.dumps(ours)), theirs)


def test_a_zip_with_a_wrapping_folder_gives_the_same(tmp_path, root, members):
    path = sets.write_zip(tmp_path / "a.zip", {f"set/{name}": data for name, data in members.items()})
    assert_same(imagedata.torch.ImageFolder(path), torchvision.datasets.ImageFolder(root))


def test_assigning_a_transform_plans_anew_and_the_stats_say_where_it_runs(root):
    v1 = torchvision.transforms
    ours, theirs = imagedata.torch.ImageFolder(root), torchvision.datasets.ImageFolder(root)
    ours.transform = theirs.transform = v1.Compose([v1.Resize(20), v1.CenterCrop(16), v1.ToTensor()])
    assert_same(ours, theirs, 1 / 255)
    assert "Python" not in ours.stats().pipeline
    assert next(iter(loader := imagedata.torch.Loader(ours, 1)))[0].shape == (1, 3, 16, 16)
    ours.transform = theirs.transform = v1.Compose([v1.Resize(20), v1.Pad(1), v1.ToTensor()])
    assert_same(ours, theirs, 1 / 255)
    assert next(iter(loader))[0].shape == (1, 3, 22, 28)
    assert "Pad" in ours.stats().pipeline


@pytest.mark.parametrize("v", [torchvision.transforms, v2], ids=["v1", "v2"])
def test_editing_a_transform_in_place_takes_effect(root, v):
    inner = v.RandomApply(torch.nn.ModuleList([v.CenterCrop(5)]), p=1)
    transform = v.Compose([v.CenterCrop(6), inner, v.PILToTensor()])
    ours, theirs = (
        imagedata.torch.ImageFolder(root, transform),
        torchvision.datasets.ImageFolder(root, transform),
    )
    loader = imagedata.torch.Loader(ours, 2)
    for edit in [
        lambda: transform.transforms.insert(0, v.RandomHorizontalFlip(1)),
        lambda: setattr(inner.transforms[0], "size", (4, 3)),
        lambda: inner.transforms.append(v.RandomVerticalFlip(1)),
        lambda: transform.transforms.append(v.ConvertImageDtype(torch.float32)),
        lambda: setattr(transform, "transforms", transform.transforms[1:]),
    ]:
        edit()
        assert torch.allclose(next(iter(loader))[0][0], theirs[0][0])
        loader.set_epoch(0)
        assert torch.allclose(ours[1][0], theirs[1][0])
    planned = ours.dataset
    assert ours.dataset is planned
    copy = pickle.loads(pickle.dumps(ours))
    copy.transform.transforms.insert(2, v.CenterCrop(2))
    assert copy[0][0].shape == (3, 2, 2)


def test_the_stats_say_that_a_loader_of_the_users_own_took_the_kernels_place(root):
    ours = imagedata.torch.ImageFolder(root, loader=lambda path: torchvision.datasets.folder.pil_loader(path))
    ours[0]
    assert ours.stats().pipeline.startswith("Python: loader")


def test_a_grey_mode_becomes_rgb_where_the_transform_says_so(root):
    transform = v2.Compose([v2.RGB(), v2.ToImage()])
    assert len(imagedata.torch.ImageFolder(root, transform, mode="L")[0][0]) == 3


def test_a_dtype_takes_effect_or_warns(root):
    v1 = torchvision.transforms
    with warnings.catch_warnings(action="error"):
        assert imagedata.torch.ImageFolder(root, v1.ToTensor(), dtype="float16")[0][0].dtype == torch.float16
        assert imagedata.torch.ImageFolder(root, v1.PILToTensor(), dtype="uint8")[0][0].dtype == torch.uint8
    for transform in (v1.Compose([v1.RandomPerspective(), v1.ToTensor()]), v1.PILToTensor()):
        with pytest.warns(UserWarning, match="dtype='float16' has no effect"):
            imagedata.torch.ImageFolder(root, transform, dtype="float16")


def test_channels_last_is_torchs_memory_format(root):
    v1 = torchvision.transforms
    ours = imagedata.torch.ImageFolder(root, v1.Compose([v1.Resize((9, 11)), v1.ToTensor()]))
    images, _ = next(iter(imagedata.torch.Loader(ours, 2, channels_last=True)))
    assert images.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(images[1], ours[1][0])


def test_random_steps_are_seeded_from_torch(root):
    dataset = imagedata.torch.ImageFolder(root, torchvision.transforms.RandomResizedCrop(8))
    crops = [(torch.manual_seed(seed), dataset[4][0].tobytes())[1] for seed in (1, 1, 2)]
    assert crops[0] == crops[1] != crops[2]


@pytest.mark.parametrize(
    "options",
    [
        {"target_transform": str},
        {"loader": lambda path: Image.open(path).convert("L")},
        {"is_valid_file": lambda path: path.endswith((".gif", ".jpg")), "allow_empty": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_torchvisions_other_arguments(root, options):
    assert_same(
        imagedata.torch.ImageFolder(root, **options), torchvision.datasets.ImageFolder(root, **options)
    )


def test_an_empty_class_is_refused_as_by_torchvision(tmp_path, root):
    (tmp_path / "set/5").mkdir()
    with pytest.raises(FileNotFoundError, match="'5'.*allow_empty"):
        imagedata.torch.ImageFolder(root)
    assert imagedata.torch.ImageFolder(root, allow_empty=True).classes == ["10", "2", "5", "train", "val"]


def test_edited_samples_and_an_overridden_find_classes_count(root):
    def fewer(base):
        class Fewer(base):
            def find_classes(self, directory):
                return ["val", "2"], {"val": 0, "2": 1}

            def make_dataset(self, *arguments, **options):
                return super().make_dataset(*arguments, **options)[::-1]

        return Fewer(root)

    ours, theirs = fewer(imagedata.torch.ImageFolder), fewer(torchvision.datasets.ImageFolder)
    assert_same(ours, theirs)
    ours.samples = theirs.samples = [(theirs.samples[1][0], 9)]
    assert_same(ours, theirs)
    with pytest.raises(TypeError, match="bypass"):
        imagedata.torch.Loader(ours, 1)
