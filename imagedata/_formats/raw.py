"""Pixels that are stored without an image format."""

import io
import math
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from imagedata._errors import SampleError, printable
from imagedata._formats import field_names, signatures
from imagedata._formats.base import ImageOptions, Payload
from imagedata._limits import Limits
from imagedata._storage import Bytes

NPY, NPZ = b"\x93NUMPY", b"PK\x03\x04"


class RawLayout(NamedTuple):
    shape: tuple[int, ...] | None  # may hold one -1
    dtype: np.dtype
    assumed: bool  # whether nothing stated the dtype
    stored: tuple[int, ...] | None  # the shape in the record's fields, which raw_shape= may contradict
    is_mask: bool = False

    def fits(self, size: int) -> bool:
        return self.shape is not None and _fits(size, self.shape, self.dtype.itemsize)


def find_layout(record: Mapping[str, Any], options: ImageOptions) -> RawLayout:
    """The shape and dtype of raw pixels, from the options or else from the record's fields."""

    def stated(words: tuple[str, ...]) -> Any:
        name = field_names.find_by_usual_name(record, words)
        return None if name is None else record[name]

    shape = stated(field_names.SHAPE)
    if shape is None and None not in (size := (stated(field_names.HEIGHT), stated(field_names.WIDTH))):
        shape = (*size, stated(field_names.CHANNELS) or -1)
    name = None if options.is_mask else options.raw_dtype or stated(field_names.DTYPE)
    try:
        dtype = np.dtype(name.decode() if isinstance(name, bytes) else name or "uint8")
    except (TypeError, ValueError, SyntaxError):
        raise SampleError("its dtype cannot be understood. Pass raw_dtype=.") from None
    try:
        shape = None if shape is None else tuple(int(side) for side in shape)
    except (TypeError, ValueError):
        if not options.raw_shape:
            raise SampleError("its shape cannot be understood. Pass raw_shape=.") from None
        shape = None
    if dtype.kind not in "uif":
        raise SampleError(f"pixels cannot be of dtype {printable(str(dtype))}. Pass raw_dtype=.")
    if options.is_mask and (image := shape or options.raw_shape):  # it has its image's height and width
        return RawLayout(image[1:] if is_channels_first(image) else image[:2], dtype, False, None, True)
    return RawLayout(options.raw_shape or shape, dtype, not name, shape)


def _fits(size: int, shape: tuple[int, ...], itemsize: int) -> bool:
    """Whether `size` bytes are exactly one image of this shape."""
    known = math.prod(side for side in shape if side != -1) * itemsize
    if min(shape) < -1 or shape.count(-1) > 1 or not known or not size:
        return False
    if -1 not in shape:
        return size == known
    return size % known == 0 and (len(shape) != 3 or shape[2] != -1 or size // known <= 4)


def reshape(values: Bytes | np.ndarray, layout: RawLayout) -> np.ndarray:
    """Flat bytes or numbers in their shape."""
    shape, dtype, assumed, stored, is_mask = layout
    if shape is None:
        raise SampleError(
            f"its {len(values):,} values are no encoded image, and no shape is stored for raw pixels. "
            "Pass raw_shape=(height, width, channels), and raw_dtype= unless that is uint8."
        )
    numbers = isinstance(values, np.ndarray)
    if not _fits(len(values), shape, 1 if numbers else dtype.itemsize):
        if is_mask:
            raise SampleError(
                f"it has the length {len(values)}, but a raw mask has one byte or number for each of its image's "
                f"{shape} pixels. Store it so, or as a PNG or .npy file."
            )
        wanted = abs(math.prod(shape)) * (1 if numbers else dtype.itemsize)
        raise SampleError(
            f"it holds {len(values)} {'values' if numbers else 'bytes'}, but raw {dtype} pixels of shape "
            f"{shape} take {wanted}. Mend the stored shape, or pass raw_shape= and raw_dtype=."
        )
    pixels = (values if isinstance(values, np.ndarray) else np.frombuffer(values, dtype)).reshape(shape)
    if assumed and not numbers and shape[2:] == (-1,) and pixels.shape[2] in (2, 4):
        raise SampleError(
            f"its {pixels.shape[2]} bytes a pixel may be as many channels, or one wider number. "
            'Pass raw_dtype= with "uint8", or with such as "uint16" or "float32".'
        )
    # raw_shape= may mend a stored shape that does not fit the pixels. One that fits is the writer's word.
    if stored and stored != shape and _fits(pixels.size, stored, 1):
        return pixels.reshape(stored)
    return pixels


def to_payload(data: bytes, layout: RawLayout) -> Payload:
    """Decide whether bytes are an encoded image or raw pixels.

    A stored shape proves nothing, since files have one too.
    """
    # Pixels may start like a file by chance, but a file will not also be of just their size. A shape with
    # an open side fits more easily, and a mask never starts so. There a long signature wins.
    if layout.shape and layout.fits(len(data)):
        is_file = (layout.is_mask or -1 in layout.shape) and data.startswith(
            (b"\xff\xd8\xff", b"\x89PNG", b"RIFF", b"GIF8", NPY)
        )
    else:
        is_file = not data or data.startswith(NPZ) or signatures.detect_suffix(data) is not None
    return data if is_file else reshape(data, layout)


def as_image(array: np.ndarray, options: ImageOptions | None = None) -> np.ndarray:
    """An array as HW or HWC. Unless its shape is stated, one that can only be CHW is turned."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "buif" or not array.size:
        raise SampleError(f"an array of shape {array.shape} and dtype {array.dtype} is not an image.")
    turned = array.transpose(1, 2, 0) if is_channels_first(array.shape) else array
    if options and not options.is_mask and (stated := options.raw_shape):
        wanted = (*stated[1:], stated[0]) if options.channels_first else stated
        fitting = [each for each in (array, turned) if _has_shape(each, wanted)]
        if not fitting:
            raise SampleError(
                f"its pixels are stored with the shape {array.shape}, which raw_shape={stated} contradicts. "
                "Leave raw_shape= out."
            )
        turned = fitting[0]
    return turned.astype(array.dtype.newbyteorder("="), copy=False)


def is_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether only the first axis is short enough for the channels of a picture."""
    return len(shape) == 3 and 0 < shape[0] <= 4 < shape[2]


def _has_shape(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    sides = zip((*shape, 1)[:3], (*array.shape, 1)[:3], strict=True)
    return all(wanted in (-1, found) for wanted, found in sides)


def load(data: Bytes, limits: Limits) -> np.ndarray:
    """The array in an .npy file, or the one array in an .npz file."""
    try:
        if data[:6] != NPY:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                (member,) = archive.infolist()
                limits.check("member_bytes", member.file_size, "it unpacks to {:,} bytes")
                data = archive.read(member)
        # Not numpy.load, which allocates whatever the header claims before it reads.
        file = io.BytesIO(data)
        first = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        return np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order="F" if fortran else "C")
    except SampleError:
        raise
    except Exception as error:  # zipfile, zlib and the header parser each have errors of their own
        raise SampleError(f"it is not one NumPy array of numbers ({printable(str(error))}).") from None


def as_npy(array: np.ndarray) -> bytes:
    out = io.BytesIO()
    np.save(out, array, allow_pickle=False)
    return out.getvalue()


def encode_losslessly(array: Payload) -> bytes:
    """A payload as a file that loses nothing: raw pixels become a PNG where that can hold them, else .npy."""
    if not isinstance(array, np.ndarray):
        return bytes(array)
    flat = array[:, :, 0] if array.shape[2:] == (1,) else array
    if not (flat.dtype == np.uint8 and flat.shape[2:] <= (4,)) and (flat.dtype, flat.ndim) != (np.uint16, 2):
        return as_npy(array)
    out = io.BytesIO()
    Image.fromarray(flat).save(out, "PNG", compress_level=3)
    return out.getvalue()
