"""``device=`` gives the same batches as a Loader without it. `on_gpu.py` runs these tests with CUDA."""

import collections
import dataclasses
import pickle

import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

import imagedata
from imagedata import transforms as T
from imagedata.torch import ImageFolder, Loader, translate
from tests import drawing, sets

pytestmark = pytest.mark.frameworks

MEAN, STD = T.IMAGENET_MEAN, T.IMAGENET_STD
CROP, NORMALIZE = T.RandomResizedCrop(20), T.Normalize(MEAN, STD)


@pytest.fixture
def device():
    return torch.device("cpu")


@pytest.fixture
def photos(tmp_path):
    return sets.write_zip(tmp_path / "photos.zip", sets.learnable(10))


@pytest.fixture
def scenes(tmp_path):
    return sets.write_folder(tmp_path / "scenes", drawing.members())


def assert_same(got, wanted, device):
    assert type(got) is type(wanted)
    if isinstance(wanted, torch.Tensor):
        assert (got.device, got.dtype, got.shape) == (device, wanted.dtype, wanted.shape)
        assert got.cpu().numpy().tobytes() == wanted.numpy().tobytes()
        assert got.is_contiguous() == wanted.is_contiguous()
    elif isinstance(wanted, list | tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, device)
    elif isinstance(wanted, dict | collections.UserDict):
        assert_same(list(got.items()), list(wanted.items()), device)
    elif dataclasses.is_dataclass(wanted):
        assert_same(vars(got), vars(wanted), device)
    else:
        assert got == wanted


def compare(dataset, device, **options):
    """Assert that an epoch is the same on the device, and return whether its images went as bytes."""
    options = {"shuffle": True, "threads": 2} | options
    got, wanted = (list(Loader(dataset, 4, device=each, **options)) for each in (device, None))
    assert wanted
    assert_same(got, wanted, device)
    return "device:" in dataset.stats().pipeline


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_every_byte_is_normalised_as_the_kernel_does_it(tmp_path, device, engine, dtype, channels_last):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    folder = sets.write_folder(tmp_path / "set", {f"{n}.png": sets.encoded(ramp) for n in range(2)})
    dataset = imagedata.open(folder, labels=False, transform=NORMALIZE, dtype=dtype)
    assert compare(dataset, device, channels_last=channels_last) or engine == "pillow"


def darken(image):
    return image * 0.7


@pytest.mark.parametrize(
    ("steps", "options", "as_bytes"),
    [
        ([CROP], {}, True),
        ([CROP, T.RandAugment(), T.RandomErasing(1, value="random"), NORMALIZE], {}, True),
        ([T.RandomCrop(50, pad_if_needed=True, fill=100.4), T.ColorJitter(0.4), NORMALIZE], {}, True),
        ([CROP, T.Normalize(0.5, 0.2)], {"mode": "L"}, True),
        ([CROP, T.Grayscale(), T.Normalize(0, 1)], {}, True),
        ([T.Resize(30), CROP, NORMALIZE], {"decoded_cache": True}, True),
        ([T.Mosaic(24), T.CenterCrop(32), NORMALIZE], {"labels": False}, True),
        ([T.Views([[CROP, NORMALIZE], [T.RandomCrop(8)], [CROP, T.Normalize(0.5, 0.5)]])], {}, True),
        ([T.Resize(30), T.Views([[CROP, NORMALIZE]] * 2)], {}, True),
        (
            [translate(v2.Compose([v2.RandomCrop(9), v2.ToImage(), v2.ToDtype(torch.float32, True)]))],
            {},
            True,
        ),
        ([CROP], {"dtype": "uint8"}, False),
        ([CROP, NORMALIZE], {"mode": None}, False),
        ([CROP, NORMALIZE, T.RandomErasing(1)], {}, False),
        ([CROP, T.Normalize(0, 1), T.Normalize(MEAN, STD, 1)], {}, False),
        ([CROP, T.RandomApply([NORMALIZE])], {}, False),
        ([CROP, T.Standardize()], {}, False),
        ([NORMALIZE, T.Views([[CROP]] * 2)], {}, False),
        ([T.Pad(2, fill=-1), NORMALIZE], {}, False),
        ([CROP, darken, NORMALIZE], {}, False),
        ([T.Views([[CROP, T.RandomApply([T.Pillow(np.array)], 1)]])], {}, False),
    ],
)
def test_images_go_as_bytes_where_that_gives_the_same(photos, device, steps, options, as_bytes):
    dataset = imagedata.open(photos, transform=steps, **options)
    assert compare(dataset, device) == as_bytes


@pytest.mark.parametrize(
    ("steps", "as_bytes"), [([], True), ([T.Normalize(0, 1)], True), ([NORMALIZE], False)]
)
def test_padding_stays_zero(photos, device, steps, as_bytes):
    dataset = imagedata.open(photos, transform=[T.RandomResize(10, 30), *steps])
    assert compare(dataset, device, pad=True, fields=("images", "sizes")) == as_bytes


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_images_of_floats_among_bytes_are_neither_rounded_nor_spared_their_check(tmp_path, device, dtype):
    members = {f"{n}.png": sets.png(n) for n in range(8)}
    floats = np.random.RandomState(0).rand(6, 8).astype(np.float32)
    members |= {"5.tif": sets.encoded(floats * 255, "TIFF"), "dim.tif": sets.encoded(floats, "TIFF")}
    folder = sets.write_folder(tmp_path / "set", members)
    dataset = imagedata.open(folder, labels=False, transform=NORMALIZE, dtype=dtype)
    assert compare(dataset.subset(range(9)), device, shuffle=False, threads=4)
    with pytest.raises(imagedata.SampleError, match="dim.tif: Normalize expects values from 0 to 255"):
        list(Loader(dataset, 4, device=device))


@pytest.mark.parametrize(("last", "as_bytes"), [(NORMALIZE, True), (T.Normalize(0.5, 0.5), False)])
def test_each_part_of_a_concat_keeps_its_steps(photos, device, last, as_bytes):
    parts = [
        imagedata.open(photos, transform=steps) for steps in ([CROP, NORMALIZE], [T.CenterCrop(20), last])
    ]
    assert compare(imagedata.concat(parts), device) == as_bytes


def test_aligned_images_arrive(photos, device):
    parts = [imagedata.open(photos, transform=steps) for steps in (NORMALIZE, None)]
    assert not compare(imagedata.align(parts, T.RandomCrop(8)), device)


def test_masks_objects_and_all_other_fields_arrive(scenes, device):
    dataset = imagedata.open(
        scenes / "images",
        masks=scenes / "masks",
        boxes=scenes / "coco.json",
        object_fields=["masks", "polygons"],
        transform=[T.RandomCrop(30), NORMALIZE, T.SanitizeBoundingBoxes()],
    )
    names = ("images", "labels", "indices", "keys", "original_sizes", "matrices")
    assert compare(dataset, device, fields={name: name for name in names})


def test_columns_arrive(tmp_path, photos, device):
    rows = [f"{key},{n % 2},{n / 3},text {n}" for n, key in enumerate(sets.learnable(10))]
    (tmp_path / "list.csv").write_text("\n".join(["file,label,weight,caption", *rows]))
    assert compare(
        imagedata.open(photos, tmp_path / "list.csv"), device, fields=("weight", "caption", "images")
    )


def test_a_transform_that_is_assigned_between_passes_takes_effect(photos, device):
    folder = ImageFolder(photos)
    loaders = [Loader(folder, 4, device=each) for each in (device, None)]
    for last in ([v1.Normalize(MEAN, STD)], [v1.RandomErasing(1)], []):
        folder.transform = v1.Compose([v1.RandomResizedCrop(20), v1.ToTensor(), *last])
        assert_same(*map(list, loaders), device)
    assert "device: Normalize" in folder.stats().pipeline


Pair = collections.namedtuple("Pair", "images labels")


@dataclasses.dataclass(frozen=True)
class Inputs:
    pair: Pair
    tokens: collections.UserDict


def test_batch_transform_gets_finished_images_on_the_cpu_and_its_result_is_moved(photos, device):
    def make_inputs(batch):
        tokens = collections.UserDict(ids=torch.tensor(batch[0].numpy().min()), task="pets")
        return {"inputs": Inputs(Pair(batch[0].flip(0), batch[1]), tokens), "tokens": tokens}

    dataset = imagedata.open(photos, transform=[CROP, NORMALIZE])
    assert not compare(dataset, device, batch_transform=make_inputs)


@pytest.mark.parametrize("drop_last", [False, True])
def test_bad_samples_are_skipped_alike(tmp_path, device, drop_last):
    members = sets.tree(12) | {f"bird/{n:05d}.png": b"broken" for n in range(4)} | {"dog/00009.png": b""}
    dataset = imagedata.open(
        sets.write_zip(tmp_path / "set.zip", members), transform=NORMALIZE, on_error="skip"
    )
    assert compare(dataset, device, shuffle=False, drop_last=drop_last)


def test_a_state_counts_only_delivered_batches_and_a_pickled_loader_resumes(photos, device):
    dataset = imagedata.open(photos, transform=[CROP, NORMALIZE])
    loader = Loader(dataset, 2, shuffle=True, device=device)
    batches = iter(loader)
    first = next(batches)
    resumed = pickle.loads(pickle.dumps(loader))
    resumed.load_state_dict(loader.state_dict())
    assert_same([first, *resumed], list(Loader(dataset, 2, shuffle=True)), device)


def test_accelerate_passes_the_batches_on(photos, device):
    import accelerate

    dataset = imagedata.open(photos, transform=[CROP, NORMALIZE])
    accelerator = accelerate.Accelerator(cpu=device.type == "cpu")
    try:
        got = list(accelerator.prepare(Loader(dataset, 4, device=accelerator.device)))
    finally:
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    assert_same(got, list(Loader(dataset, 4)), device)


def test_a_device_that_cannot_be_used_is_refused_at_once(photos):
    dataset = imagedata.open(photos)
    for absent in (99, "cuda:99", torch.device("cuda", torch.cuda.device_count())):
        with pytest.raises(imagedata.Error, match="does not exist: torch .* sees . GPU"):
            Loader(dataset, 4, device=absent)
    for other in ("gpu", "meta", -1, True, 0.0):
        with pytest.raises(imagedata.Error, match="device must be 'cuda'"):
            Loader(dataset, 4, device=other)
    with pytest.raises(imagedata.Error, match="only imagedata.torch.Loader"):
        imagedata.Loader(dataset, 4, device="cuda")
    with pytest.raises(AttributeError, match="Make a new one with device="):
        Loader(dataset, 4).device = "cpu"
