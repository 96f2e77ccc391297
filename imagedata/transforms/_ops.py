"""Ops: what is done to one image, as plain values with every random choice made.

Steps draw them. The kernel fuses and runs the first ones, as far as it knows them, and `_images/reference.py` runs the
rest. The kernel finds these classes by name and reads their fields by position, in `csrc/module_ops.c`.

An op that moves pixels has two methods, which take the image's height and width. `size_after` gives those of the
result, and `forward` the matrix from the image's coordinates to the result's. Masks and objects follow by these.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias, get_args

from imagedata.transforms._traits import Effect, traits

Shape: TypeAlias = tuple[int, int, int]  # channels, height, width
Colour: TypeAlias = tuple[float, ...]  # one value for all channels, or one for each
Matrix: TypeAlias = tuple[float, float, float, float, float, float]  # the two rows of an affine map

BLACK: Colour = (0.0,)


def fits_bytes(colour: Colour) -> bool:
    return colour is BLACK or (min(colour) >= 0 and max(colour) <= 255)


def is_inside(op: Any, shape: Shape) -> bool:
    """Whether it is a crop that needs no fill."""
    return type(op) is Crop and 0 <= op.top <= shape[1] - op.height and 0 <= op.left <= shape[2] - op.width


@traits(Effect.MOVES, colour_field="fill")
class Crop(NamedTuple):
    """Whatever the box covers outside the image is `fill`."""

    top: int
    left: int
    height: int
    width: int
    fill: Colour = BLACK

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        return self.height, self.width

    def forward(self, height: int, width: int) -> Matrix:
        return 1, 0, -self.left, 0, 1, -self.top


@traits(Effect.MOVES, colour_field=None)
class Resize(NamedTuple):
    height: int
    width: int
    interpolation: str

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        return self.height, self.width

    def forward(self, height: int, width: int) -> Matrix:
        return self.width / width, 0, 0, 0, self.height / height, 0


@traits(Effect.MOVES, colour_field=None)
class Flip(NamedTuple):
    vertical: bool

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        return height, width

    def forward(self, height: int, width: int) -> Matrix:
        return (1, 0, 0, 0, -1, height) if self.vertical else (-1, 0, width, 0, 1, 0)


@traits(Effect.MOVES, colour_field=None)
class Pad(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    border: str  # "edge", "reflect" or "symmetric"

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        return self.top + height + self.bottom, self.left + width + self.right

    def forward(self, height: int, width: int) -> Matrix:
        return 1, 0, self.left, 0, 1, self.top


@traits(Effect.MOVES, colour_field="fill")
class Warp(NamedTuple):
    matrix: Matrix  # from the result's coordinates to the source's, with pixel centres at halves
    height: int
    width: int
    interpolation: str
    fill: Colour
    truncates: bool = True  # blended bytes lose their fraction, as in Pillow, and are not rounded

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        return self.height, self.width

    def forward(self, height: int, width: int) -> Matrix:
        return invert(self.matrix)


@traits(Effect.POINTWISE, colour_field=None)
class Table(NamedTuple):
    """Replaces each byte by its entry."""

    values: bytes


@traits(Effect.POINTWISE, colour_field=None)
class Brightness(NamedTuple):
    """As Pillow's ImageEnhance gives it, like the next three. A factor of 1 changes nothing."""

    factor: float


@traits(Effect.IN_PLACE, colour_field=None)
class Contrast(NamedTuple):
    factor: float


@traits(Effect.POINTWISE, colour_field=None)
class Saturation(NamedTuple):
    factor: float


@traits(Effect.IN_PLACE, colour_field=None)
class Sharpness(NamedTuple):
    factor: float


@traits(Effect.POINTWISE, colour_field=None)
class Hue(NamedTuple):
    """Turns the hue by a share of the circle, in Pillow's HSV of bytes."""

    shift: float


@traits(Effect.IN_PLACE, colour_field=None)
class Jitter(NamedTuple):
    """Several changes of colour in floats, so that nothing is rounded between them."""

    changes: tuple[Brightness | Contrast | Saturation | Hue, ...]


@traits(Effect.POINTWISE, colour_field=None)
class HsvGain(NamedTuple):
    """Turns the hue by a share of the circle and multiplies the other two, in floats. Both stop at their maximum."""

    shift: float
    saturation: float
    value: float


@traits(Effect.POINTWISE, colour_field=None)
class PermuteChannels(NamedTuple):
    """Names the channel of an RGB image that each of the result's is taken from. A grey image stays as it is."""

    red: int
    green: int
    blue: int


@traits(Effect.POINTWISE, colour_field=None)
class Gamma(NamedTuple):
    exponent: float


@traits(Effect.IN_PLACE, colour_field=None)
class AutoContrast(NamedTuple):
    """Stretches each channel over the whole range."""


@traits(Effect.IN_PLACE, colour_field=None)
class Equalize(NamedTuple):
    """Flattens each channel's histogram."""


@traits(Effect.POINTWISE, colour_field=None)
class Grayscale(NamedTuple):
    channels: int


@traits(Effect.IN_PLACE, colour_field=None)
class Blur(NamedTuple):
    """A separable filter, with an odd number of weights in each direction. They need not add up to 1."""

    across: tuple[float, ...]
    down: tuple[float, ...]
    border: str


@traits(Effect.IN_PLACE, colour_field="values")
class Erase(NamedTuple):
    """Fills a rectangle with `values`, plus normal noise where `deviations` are not zero."""

    top: int
    left: int
    height: int
    width: int
    values: Colour
    deviations: Colour = BLACK
    seed: int = 0  # 32 bits


@traits(Effect.POINTWISE, colour_field="scale")
class Normalize(NamedTuple):
    """``x * scale + bias``."""

    scale: Colour
    bias: Colour


@traits(Effect.IN_PLACE, colour_field=None)
class Standardize(NamedTuple):
    """Gives the whole image zero mean and unit variance."""


@traits(Effect.IN_PLACE, colour_field=None)
class RequireScale(NamedTuple):
    """Checks that an image which is not held in bytes is on their scale, as `step` assumes."""

    step: str
    remedy: str
    may_be_fractions: bool = False  # whether values that all lie within 0 and 1 count as a dark image
    may_exceed: bool = False  # whether values outside 0..255 pass


@traits(Effect.NONE, colour_field=None)
class FilterObjects(NamedTuple):
    """Drops the objects whose boxes are smaller or more clipped than this, or have their centres elsewhere."""

    min_size: float = 0
    min_area: float = 0
    min_visible: float = 0
    centre_within: tuple[int, int, int, int] | None = None  # left, top, right, bottom


@traits(Effect.NONE, colour_field=None)
class Branch(NamedTuple):
    """Ends the ops that aligned images share. Their own steps draw from `seed`."""

    seed: int


@traits(Effect.STOPS, colour_field=None)
class Call(NamedTuple):
    """Hands the image to a `Hook`. The size of its result is unknown, so later steps draw only after it."""

    hook: Any
    seed: int = 0
    is_photometric: bool = False  # the user has declared that it leaves every pixel in its place


@traits(Effect.STOPS, colour_field=None)
class Fork(NamedTuple):
    """Ends the shared steps. Each view goes on with steps of its own, which draw from its seed."""

    seeds: tuple[int, ...]


Op: TypeAlias = (
    Crop
    | Resize
    | Flip
    | Pad
    | Warp
    | Table
    | Brightness
    | Contrast
    | Saturation
    | Sharpness
    | Hue
    | Jitter
    | HsvGain
    | PermuteChannels
    | Gamma
    | AutoContrast
    | Equalize
    | Grayscale
    | Blur
    | Erase
    | Normalize
    | Standardize
    | RequireScale
    | FilterObjects
    | Branch
    | Call
    | Fork
)

UPRIGHT = (Crop, Resize, Flip)  # they move rows and columns as wholes

assert all(hasattr(kind, "effect") for kind in get_args(Op)), "every op must state its traits"


def shape_after(drawn: Iterable[Any], shape: Shape) -> Shape:
    channels, height, width = shape
    for op in drawn:
        if op.effect is Effect.MOVES:
            height, width = op.size_after(height, width)
        elif type(op) is Grayscale:
            channels = op.channels
    return channels, height, width


def invert(matrix: Matrix) -> Matrix:
    a, b, c, d, e, f = matrix
    det = a * e - b * d
    return e / det, -b / det, (b * f - c * e) / det, -d / det, a / det, (c * d - a * f) / det
