"""An Albumentations pipeline as a step."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from imagedata import Error
from imagedata import transforms as T
from imagedata._images import Decoder
from tests.images.making import chw, decode, photo

pytestmark = pytest.mark.frameworks

PIXELS = photo(40, 50)


@pytest.fixture(scope="module")
def A():
    import albumentations

    return albumentations


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_it_gets_bytes_and_its_result_goes_on(A, mode):
    pipeline = A.Compose([A.RandomBrightnessContrast((0.2, 0.2), (0, 0), p=1), A.CenterCrop(20, 30)])
    given = decode(PIXELS, mode=mode, dtype="uint8").transpose(1, 2, 0).copy()
    ours = decode(PIXELS, [T.Albumentations(pipeline), T.RandomVerticalFlip(1)], mode=mode)
    np.testing.assert_array_equal(ours, chw(pipeline(image=given)["image"][::-1]))


def test_its_own_normalize_and_tensor_are_kept(A):
    from albumentations.pytorch import ToTensorV2

    step = T.Albumentations(A.Compose([A.Normalize(), ToTensorV2()]))
    expected = decode(PIXELS, T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD))
    np.testing.assert_allclose(decode(PIXELS, step), expected, atol=1e-5)
    with pytest.raises(Error, match="uint8' cannot hold what Albumentations' Normalize"):
        Decoder(step, dtype="uint8")


def test_floats_that_become_bytes_again_are_not_scaled(A):
    step = T.Albumentations(A.Compose([A.ToFloat(), A.FromFloat("uint8")]))
    np.testing.assert_array_equal(decode(PIXELS, [step, T.RandomSolarize(0, 1)]), 255 - chw(PIXELS))


def test_it_draws_from_the_samples_seed_on_any_thread_and_its_transforms_independently(A):
    decoder = Decoder(
        T.Albumentations(A.Compose([A.HorizontalFlip(), A.VerticalFlip(), A.GaussNoise(p=0.2)]))
    )
    alone = [decoder.decode(PIXELS, seed)[0][0] for seed in range(200)]
    copy = pickle.loads(pickle.dumps(decoder))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(lambda seed: copy.decode(PIXELS, seed)[0][0], range(200))), alone
        )
    for flipped in (PIXELS, PIXELS[::-1], PIXELS[:, ::-1], PIXELS[::-1, ::-1]):
        assert 20 < sum(np.array_equal(image, chw(flipped)) for image in alone) < 60


def test_a_bare_pipeline_is_refused_with_the_wrappers_name(A):
    for step in (A.Compose([A.HorizontalFlip()]), A.HorizontalFlip()):
        with pytest.raises(TypeError, match=r"transforms\.Albumentations\(pipeline\)"):
            Decoder([step])
    with pytest.raises(TypeError, match="takes a Compose"):
        T.Albumentations(print)
