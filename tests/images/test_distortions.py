"""The detectors' colour steps do what colorsys and torchvision do with the same parameters."""

import collections
import colorsys

import numpy as np
import pytest
from PIL import Image

import imagedata
from imagedata import transforms as T
from imagedata.transforms import _ops as ops
from imagedata.transforms._random import Rng
from tests.images.making import chw, decode, mean_error, noise, photo

SHAPE = (3, 8, 8)


@pytest.mark.parametrize("changes", [(0.015, 1.7, 1.4), (-0.4, 0.3, 0.6), (0.5, 0, 1)])
def test_hsv_is_shifted_and_multiplied(changes):
    def change(pixel):
        hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb(
            (hue + changes[0]) % 1, min(saturation * changes[1], 1), min(value * changes[2], 255)
        )

    pixels = noise(20, 20)
    pixels[0, :2] = [[0], [255]]
    expected = np.apply_along_axis(change, 2, pixels.astype(float)).transpose(2, 0, 1)
    step = T.RandomHSV(*((amount, amount) for amount in changes))
    assert np.abs(decode(pixels, step) - expected).max() < 0.501


def test_hsv_draws_yolos_ranges():
    drawn = np.array([T.RandomHSV()._draw(SHAPE, Rng(seed))[0] for seed in range(1000)])
    np.testing.assert_allclose([drawn.min(0), drawn.max(0)], [[-0.015, 0.3, 0.6], [0.015, 1.7, 1.4]], 0.03)


def test_distortions_come_as_often_as_torchvisions_and_in_its_orders():
    draws = [list(map(type, T.RandomPhotometricDistort()._draw(SHAPE, Rng(seed)))) for seed in range(2000)]
    counts = collections.Counter(kind for kinds in draws for kind in kinds)
    assert len(counts) == 5
    assert all(900 < count < 1100 for count in counts.values())
    assert {tuple(kinds) for kinds in draws if len(kinds) == 5} == {
        (ops.Brightness, ops.Contrast, ops.Saturation, ops.Hue, ops.PermuteChannels),
        (ops.Brightness, ops.Saturation, ops.Hue, ops.Contrast, ops.PermuteChannels),
    }


@pytest.mark.frameworks
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_distortions_give_torchvisions_pixels(mode):
    from torchvision.transforms import v2

    image, step = Image.fromarray(photo(40, 50)).convert(mode), T.RandomPhotometricDistort(p=0.7)
    for seed in range(30):
        drawn = {type(op).__name__: op for op in step._draw((len(mode), 40, 50), Rng(seed))}
        parameters = {
            f"{name.lower()}_factor": drawn.get(name, [None])[0]
            for name in ("Brightness", "Contrast", "Saturation", "Hue")
        }
        changes = [name for name in drawn if name in ("Contrast", "Saturation", "Hue")]
        parameters["contrast_before"] = changes[:1] == ["Contrast"]
        parameters["channel_permutation"] = list(drawn.get("PermuteChannels", ())) or None
        expected = v2.RandomPhotometricDistort().transform(image, parameters)
        assert mean_error(decode(np.atleast_3d(image), step, seed, mode=mode), chw(expected)) < 0.2


@pytest.mark.parametrize("kind", [T.RandomHSV, T.RandomPhotometricDistort])
@pytest.mark.parametrize("arguments", [{"hue": 18}, {"saturation": -1}])
def test_wrong_arguments_are_refused(kind, arguments):
    with pytest.raises(imagedata.Error, match=f"{kind.__name__}: {next(iter(arguments))} must be"):
        kind(**arguments)
