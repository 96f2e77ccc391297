"""A translated torchvision chain gives what torchvision gives, type included."""

import pickle

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from imagedata import transforms as T
from imagedata._images import Decoder
from tests.images.making import AS_TORCHVISION, encode, exif, mean_error, opened, photo, route_of
from tests.properties import examples

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore:.*(deprecated|Anti-alias)")]

JPEG = encode(photo(70, 95), "JPEG", quality=98, exif=exif(6))
MEAN, STD = T.IMAGENET_MEAN, T.IMAGENET_STD


@pytest.fixture(scope="module")
def tv():
    """torchvision.transforms, imported only if these tests run."""
    import torchvision.transforms.v2

    return torchvision.transforms


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def decoder_for(transform):
    from imagedata.torch._chains import plan_chain

    return pickle.loads(pickle.dumps(Decoder(plan_chain(transform), **AS_TORCHVISION)))


def assert_same(transform, within=0.02):
    """Returns the route. `within` is a share of the result's range."""
    decoder = decoder_for(transform)
    ((ours,),), route = decoder.decode(JPEG), route_of(decoder, JPEG)
    theirs = (transform or (lambda image: image))(opened(JPEG).convert("RGB"))
    assert type(ours) is type(theirs)
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.dtype == theirs.dtype
    assert mean_error(ours, theirs) <= within * max(float(theirs.max()) - float(theirs.min()), 1)
    return route


def test_the_usual_chains_run_wholly_on_the_kernel(tv, torch):
    v2 = tv.v2
    scale, normalize = v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)
    geometry = [v2.Resize(40), v2.CenterCrop(32), v2.RandomHorizontalFlip(1)]
    whole = {"scale": (1, 1), "ratio": (95 / 70, 95 / 70)}
    for chain in (
        tv.ToTensor(),
        tv.Compose([tv.Resize(40), tv.CenterCrop(32), tv.ToTensor(), tv.Normalize(MEAN, STD)]),
        tv.Compose(
            [tv.RandomResizedCrop(32, **whole), tv.Compose([tv.RandomHorizontalFlip(1), tv.ToTensor()])]
        ),
        tv.Compose([tv.PILToTensor(), tv.Resize(40), tv.ConvertImageDtype(torch.float)]),
        v2.Compose([*geometry, v2.ToImage(), scale, normalize]),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), *geometry, scale, normalize]),
        v2.Compose([v2.PILToTensor(), v2.RandomResizedCrop(32, **whole), scale, normalize]),
        v2.Compose([v2.ToImage(), v2.RandomCrop((76, 99), (1, 2, 3, 4), fill=9), scale, v2.ToPureTensor()]),
    ):
        assert ";" not in assert_same(chain, within=0.002)


def test_no_transform_gives_the_pil_image():
    assert_same(None, within=0)


def test_of_another_chain_only_the_leading_geometry_runs_on_the_kernel(tv):
    chain = tv.Compose([tv.Resize(40), tv.RandomInvert(1), tv.CenterCrop(9), tv.ToTensor()])
    assert assert_same(chain).startswith(
        "kernel: decode, Resize; Python: Pillow(RandomInvert, CenterCrop, ToTensor)."
    )


def test_a_subclass_is_never_translated(tv):
    from imagedata.torch._chains import plan_chain

    for parent, arguments in ((tv.Resize, [8]), (tv.Compose, [[tv.Resize(8)]]), (tv.ToTensor, [])):
        special = type("Special", (parent,), {"__call__": lambda self, image: image.size})
        decoder = Decoder(plan_chain(special(*arguments)), **AS_TORCHVISION)
        assert decoder.decode(JPEG)[0][0] == (95, 70)


def turn_result(step, given, image):
    return image.rotate(180)


def test_a_step_with_a_hook_is_called(tv):
    from timm.data.transforms import CenterCropOrPad

    v2 = tv.v2
    for hooked in (tv.CenterCrop(20), v2.Compose([v2.CenterCrop(20)]), v2.RGB(), CenterCropOrPad(20)):
        hooked.register_forward_hook(turn_result)
        for step in (hooked, tv.RandomApply([hooked], 1)):
            assert_same(tv.Compose([step, tv.ToTensor()]), within=0.004)


def only_equalize(*_):
    import torch

    return {"Equalize": (torch.tensor(0.0), False)}


def no_magnitudes(*_):
    return None


def test_a_step_whose_code_or_table_of_ops_was_edited_is_called(tv, monkeypatch):
    for kind in (tv.v2.RandAugment, tv.v2.TrivialAugmentWide):
        step, only = kind(), {"Equalize": (no_magnitudes, False)}
        step._AUGMENTATION_SPACE = only
        assert_same(tv.Compose([step, tv.ToTensor()]), within=0.004)
        monkeypatch.setattr(kind, "_AUGMENTATION_SPACE", only)
        assert_same(tv.Compose([kind(), tv.ToTensor()]), within=0.004)
    step = tv.RandAugment()
    step._augmentation_space = only_equalize
    assert_same(tv.Compose([step, tv.ToTensor()]), within=0.004)
    monkeypatch.setattr(tv.RandomCrop, "get_params", staticmethod(lambda *_: (1, 2, 20, 20)))
    assert_same(tv.Compose([tv.RandomCrop(20), tv.ToTensor()]), within=0.004)


def test_steps_for_arrays_are_sent_to_open(tv):
    import albumentations

    for step in (T.Resize(8), albumentations.Compose([albumentations.NoOp()])):
        for transform in (step, [step], tv.Compose([step, tv.ToTensor()])):
            with pytest.raises(TypeError, match=r"to imagedata\.open"):
                decoder_for(transform)


def test_what_is_not_callable_is_refused(tv):
    with pytest.raises(TypeError, match="Compose"):
        decoder_for([tv.ToTensor()])


@examples(400)
@given(choices=st.data())
def test_any_mixture_gives_torchvisions_result(tv, torch, choices):
    v2 = tv.v2
    steps = [v2.ToImage(), v2.ToPureTensor(), v2.RGB()]
    steps += [v2.ToDtype(dtype, scale) for dtype in (torch.float32, torch.float64) for scale in (False, True)]
    for module in (tv, v2):
        steps += [
            *(
                module.Resize(30, module.InterpolationMode(name))
                for name in ("bilinear", "bicubic", "nearest")
            ),
            module.Resize((9, 12), antialias=False),
            module.CenterCrop((20, 100)),
            module.RandomHorizontalFlip(1),
            module.RandomVerticalFlip(1),
            module.ToTensor(),
            module.PILToTensor(),
            module.ConvertImageDtype(torch.float32),
            module.Normalize(MEAN, STD),
        ]
    chain = tv.Compose(choices.draw(st.lists(st.sampled_from(steps), max_size=5)))
    try:
        chain(opened(JPEG))
    except (TypeError, ValueError, RuntimeError):
        assume(False)
    assert_same(chain, within=1 / 255)
