"""Steps that choose among fourteen ops, at a magnitude that is one of evenly spaced bins."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from imagedata.transforms import _matrices as matrices
from imagedata.transforms import _ops as ops
from imagedata.transforms import _tables as tables
from imagedata.transforms._arguments import WARP_INTERPOLATIONS
from imagedata.transforms._ops import Matrix, Op, Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Step

_WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_ENHANCEMENTS: dict[str, Any] = {
    "Brightness": ops.Brightness,
    "Color": ops.Saturation,
    "Contrast": ops.Contrast,
    "Sharpness": ops.Sharpness,
}
SIGNED_OPS = (*_WARPS, *_ENHANCEMENTS)
OP_NAMES = ("Identity", *SIGNED_OPS, "Posterize", "Solarize", "AutoContrast", "Equalize")


class _Policy(Step):
    num_magnitude_bins: int
    interpolation: Any
    fill: Any

    _needs_bytes = True
    _channels = (1, 3)

    # What the last bin gives.
    _shear: ClassVar[float]
    _degrees: ClassVar[float]
    _enhancement: ClassVar[float]
    _dropped_bits: ClassVar[int]

    def __post_init__(self) -> None:
        self._set(
            num_magnitude_bins=self._count("num_magnitude_bins", least=2),
            interpolation=self._interpolation("interpolation", WARP_INTERPOLATIONS),
            fill=self._fill("fill"),
        )

    def _largest_shift(self, extent: int) -> float:
        raise NotImplementedError

    def _draw_one(self, shape: Shape, level: int, rng: Rng) -> list[Op]:
        name = rng.choice(OP_NAMES)
        if name in _WARPS:
            matrix = self._matrix(name, shape, level, rng.sign())
            return [ops.Warp(matrix, shape[1], shape[2], self.interpolation, self.fill)]
        if name in _ENHANCEMENTS:
            return [
                _ENHANCEMENTS[name](1 + rng.sign() * self._level_to_magnitude(0, self._enhancement, level))
            ]
        if name == "Posterize":
            return [tables.posterize(8 - round(level * self._dropped_bits / (self.num_magnitude_bins - 1)))]
        if name == "Solarize":
            return [tables.solarize(self._solarize_threshold(level))]
        return (
            [] if name == "Identity" else [ops.AutoContrast() if name == "AutoContrast" else ops.Equalize()]
        )

    def _matrix(self, name: str, shape: Shape, level: int, sign: int) -> Matrix:
        _, height, width = shape
        if name == "Rotate":
            return matrices.rotation(height, width, sign * self._level_to_magnitude(0, self._degrees, level))[
                0
            ]
        if name.startswith("Shear"):
            angle = math.degrees(math.atan(sign * self._level_to_magnitude(0, self._shear, level)))
            return matrices.affine((0, 0), shear=(angle, 0) if name == "ShearX" else (0, angle))
        pixels = sign * int(
            self._level_to_magnitude(0, self._largest_shift(width if name == "TranslateX" else height), level)
        )
        return (1, 0, -pixels, 0, 1, 0) if name == "TranslateX" else (1, 0, 0, 0, 1, -pixels)

    def _solarize_threshold(self, level: int) -> float:
        return 255 * self._level_to_magnitude(1, 0, level)

    def _level_to_magnitude(self, first: float, last: float, level: int) -> float:
        """In float32 and from the nearer end, as torch.linspace has it: the rounding decides whole pixels."""
        steps = self.num_magnitude_bins - 1
        first, last = float(np.float32(first)), float(np.float32(last))
        step = float(np.float32((last - first) / steps))
        near_first = level < self.num_magnitude_bins // 2
        return float(np.float32(first + step * level if near_first else last - step * (steps - level)))


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply `num_ops` ops, each drawn evenly from fourteen, all at the bin `magnitude`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    _shear, _degrees, _enhancement, _dropped_bits = 0.3, 30.0, 0.9, 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(num_ops=self._count("num_ops", least=0), magnitude=self._count("magnitude", least=0))
        if self.magnitude >= self.num_magnitude_bins:
            self._refuse("magnitude", "less than num_magnitude_bins")

    def _largest_shift(self, extent: int) -> float:
        return 150 / 331 * extent

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return [op for _ in range(self.num_ops) for op in self._draw_one(shape, self.magnitude, rng)]


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one op of fourteen at one of the bins, both drawn evenly."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    _shear, _degrees, _enhancement, _dropped_bits = 0.99, 135.0, 0.99, 6

    def _largest_shift(self, extent: int) -> float:
        return 32

    def _draw(self, shape: Shape, rng: Rng) -> list[Op]:
        return self._draw_one(shape, rng.up_to(self.num_magnitude_bins - 1), rng)
