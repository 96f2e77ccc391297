"""Ops: what is done to one image, as plain values with every random choice made.

Steps draw them, `_images/fusing.py` merges them, and the kernel or `_images/reference.py` runs them. The kernel
finds these classes by name and reads their fields by position, in `csrc/module_ops.c`.
"""

from typing import Any, NamedTuple, TypeAlias

Shape: TypeAlias = tuple[int, int, int]  # channels, height, width
Colour: TypeAlias = tuple[float, ...]  # one value for all channels, or one for each
Matrix: TypeAlias = tuple[float, float, float, float, float, float]  # the two rows of an affine map

# One axis of a Resample, as (start, length, size, offset, count, flipped): take `length` pixels from `start`,
# resize them to `size`, keep `count` of those from `offset`, and reverse them if `flipped`.
# It is a plain tuple because several are made for every sample.
Axis: TypeAlias = tuple[int, int, int, int, int, bool]

BLACK: Colour = (0.0,)


class Crop(NamedTuple):
    """Whatever the box covers outside the image is `fill`."""

    top: int
    left: int
    height: int
    width: int
    fill: Colour = BLACK


class Resize(NamedTuple):
    height: int
    width: int
    interpolation: str


class Flip(NamedTuple):
    vertical: bool


class Resample(NamedTuple):
    """Crops, flips and at most one resize, fused. The picture lies at (top, left) in a result of this size."""

    x: Axis
    y: Axis
    interpolation: str | None  # None if nothing is resized
    top: int
    left: int
    height: int
    width: int
    fill: Colour


class Pad(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    border: str  # "edge", "reflect" or "symmetric"


class Warp(NamedTuple):
    matrix: Matrix  # from the result's coordinates to the source's, with pixel centres at halves
    height: int
    width: int
    interpolation: str
    fill: Colour
    truncates: bool = True  # blended bytes lose their fraction, as in Pillow, and are not rounded


class Table(NamedTuple):
    """Replaces each byte by its entry."""

    values: bytes


class Brightness(NamedTuple):
    """As Pillow's ImageEnhance gives it, like the next three. A factor of 1 changes nothing."""

    factor: float


class Contrast(NamedTuple):
    factor: float


class Saturation(NamedTuple):
    factor: float


class Sharpness(NamedTuple):
    factor: float


class Hue(NamedTuple):
    """Turns the hue by a share of the circle, in Pillow's HSV of bytes."""

    shift: float


class Jitter(NamedTuple):
    """Several changes of colour in floats, so that nothing is rounded between them."""

    changes: tuple[Brightness | Contrast | Saturation | Hue, ...]


class Gamma(NamedTuple):
    exponent: float


class AutoContrast(NamedTuple):
    """Stretches each channel over the whole range."""


class Equalize(NamedTuple):
    """Flattens each channel's histogram."""


class Grayscale(NamedTuple):
    channels: int


class Blur(NamedTuple):
    """A separable filter, with an odd number of weights in each direction. They need not add up to 1."""

    across: tuple[float, ...]
    down: tuple[float, ...]
    border: str


class Erase(NamedTuple):
    """Fills a rectangle with `values`, plus normal noise where `deviations` are not zero."""

    top: int
    left: int
    height: int
    width: int
    values: Colour
    deviations: Colour = BLACK
    seed: int = 0  # 32 bits


class Normalize(NamedTuple):
    """``x * scale + bias``."""

    scale: Colour
    bias: Colour


class Standardize(NamedTuple):
    """Gives the whole image zero mean and unit variance."""


class RequireScale(NamedTuple):
    """Checks that an image which is not held in bytes is on their scale, as `step` assumes."""

    step: str
    remedy: str
    may_be_fractions: bool = False  # whether values that all lie within 0 and 1 count as a dark image
    may_exceed: bool = False  # whether values outside 0..255 pass


class Call(NamedTuple):
    """Hands the image to a `Hook`. The size of its result is unknown, so later steps draw only after it."""

    hook: Any
    seed: int = 0


class Fork(NamedTuple):
    """Ends the shared steps. Each view goes on with steps of its own, which draw from its seed."""

    seeds: tuple[int, ...]


Op: TypeAlias = (
    Crop
    | Resize
    | Flip
    | Resample
    | Pad
    | Warp
    | Table
    | Brightness
    | Contrast
    | Saturation
    | Sharpness
    | Hue
    | Jitter
    | Gamma
    | AutoContrast
    | Equalize
    | Grayscale
    | Blur
    | Erase
    | Normalize
    | Standardize
    | RequireScale
    | Call
    | Fork
)

_SIZED = frozenset((Crop, Resize, Resample, Warp))


def shape_after(op: Any, shape: Shape) -> Shape:
    kind = type(op)
    if kind in _SIZED:
        return shape[0], op.height, op.width
    if kind is Pad:
        return shape[0], op.top + shape[1] + op.bottom, op.left + shape[2] + op.right
    return (op.channels, shape[1], shape[2]) if kind is Grayscale else shape


def fits_bytes(colour: Colour) -> bool:
    return min(colour) >= 0 and max(colour) <= 255
