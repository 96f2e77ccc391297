"""What is known of an image that ops start from: a stored one, or what a user's step has returned."""

from dataclasses import dataclass, field

import numpy as np

from imagedata._errors import SampleError
from imagedata._images.header import Header
from imagedata.transforms._ops import Shape


@dataclass(slots=True, eq=False)
class Source:
    """It holds no pixels, so all images with one header share one, and it can be the key of their plans."""

    header: Header
    shape: Shape  # as the first op sees it
    mode: str | None = None  # what it is converted to; None leaves it as stored
    orientation: int = 1  # the EXIF turn to undo
    drop_alpha: bool = False
    indexed: bool = False  # its values are places in a palette, which must not be blended
    from_step: bool = False  # a user's step has made it
    scaled_by: str | None = None  # the step that has taken its values off the scale of 0 to 255
    exif: bool = False  # whether EXIF turns are applied, which goes for its mask's own turn too
    # Whether the kernel decodes its file. That gives one channel or three, and no palette's indices.
    is_native: bool = field(init=False)
    for_kernel: tuple[int, ...] = field(init=False)  # as `read_about` in csrc/module.c takes it

    def __post_init__(self) -> None:
        self.is_native = self.header.native and (self.mode is not None or self.header.mode in ("L", "RGB"))
        self.for_kernel = *self.shape, self.orientation, self.drop_alpha, self.indexed, 0

    @property
    def wide(self) -> bool:
        """Whether the first op gets values of more than 8 bits, as they are stored."""
        return self.header.wide and not self.mode


def stored_source(header: Header, mode: str | None, exif: bool, drop_alpha: bool) -> Source:
    _, stored_mode, channels, width, height, orientation, *_ = header
    if mode and channels > 4:
        raise SampleError(
            f"the image has {channels} channels, so it has no {mode} form. Pass mode=None to get "
            "them all, or check that raw_shape is (height, width, channels)"
        )
    channels, orientation = len(mode) if mode else channels, orientation if exif else 1
    shape = (channels, width, height) if orientation > 4 else (channels, height, width)
    return Source(
        header, shape, mode, orientation, drop_alpha, not mode and stored_mode in ("P", "PA", "1"), exif=exif
    )


def array_source(image: np.ndarray, wide: bool = False, scaled_by: str | None = None) -> Source:
    """Of a CHW array that a step has made."""
    channels, height, width = image.shape
    header = Header("raw", "", channels, width, height, 1, wide, False, image.dtype.kind == "f")
    return Source(header, (channels, height, width), from_step=True, scaled_by=scaled_by)


def check_stated_size(image: Source, width: int, height: int, claim: str, remedy: str) -> None:
    """Raises SampleError unless a mask or an annotation has the size that the image is delivered in."""
    _, own_height, own_width = image.shape
    if (width, height) == (own_width, own_height):
        return
    found = f"{claim} {width} x {height} pixels, and the image has {own_width} x {own_height}"
    if (width, height) != (own_height, own_width) or image.header.orientation <= 4:
        raise SampleError(f"{found}. {remedy}, or pass on_error='skip'")
    if image.orientation > 4:
        raise SampleError(f"{found} after its EXIF turn. Pass exif=False to leave images as they are stored")
    raise SampleError(f"{found} without its EXIF turn. Pass exif=True to turn images as a viewer does")
