"""Merges a view's ops, and finds how many of them the kernel can run."""

from typing import Any, NamedTuple

from imagedata._images.header import check_size
from imagedata._limits import Limits
from imagedata.transforms import _ops as ops
from imagedata.transforms._ops import BLACK, Axis, Colour, Resample, Shape
from imagedata.transforms._traits import Effect

_FOLDABLE = frozenset((ops.Crop, ops.Resize, ops.Flip))


class Fused(NamedTuple):
    ops: list[Any]  # the first is a Resample, and none is a Crop, Resize or Flip
    shape: Shape  # of the result
    in_kernel: int  # how many of them the kernel runs, given an image of bytes
    kernel_shape: Shape  # of the image after those
    first_outside: int | None  # the place among the drawn ops of the first that it does not run


def fuse(drawn: list[Any], shape: Shape, limits: Limits, turned: bool = False) -> Fused:
    """Folds each crop, resize and flip into the latest Resample where that gives the same pixels.

    `turned` says that the first Resample will also undo an EXIF turn.
    """
    fused: list[Any] = [_make_identity(shape)]
    latest: int | None = 0  # where the Resample stands that only pointwise ops follow
    in_kernel, kernel_shape, first_outside, scaled = 0, shape, None, False
    for place, op in enumerate(drawn):
        if op.effect is Effect.NONE:
            continue
        kind, before, shape = type(op), shape, ops.shape_after(op, shape)
        if kind is ops.Crop and type(fused[-1]) is ops.Pad and first_outside is None:
            fused[-1], op, before = _trim_pad(fused[-1], op, before)
        if kind is ops.Resize or kind is ops.Pad:
            if shape == before:
                continue
            # A long, thin image can grow without bound when its shorter side is resized.
            check_size(shape[2], max(before[1], shape[1]), limits, "the transformed image")
        elif kind is ops.Warp:
            check_size(shape[2], shape[1], limits, "the transformed image")

        if kind in _FOLDABLE:
            if latest is not None:
                follows_directly = latest == len(fused) - 1
                folded: Any = _fold(fused[latest], op, follows_directly, turned and not latest)
                # What would take a Resample out of the kernel starts a new one, so that the kernel still crops.
                if folded and (kind is ops.Flip or first_outside is not None or folded.in_kernel()):
                    fused[latest] = folded
                    if first_outside is not None and latest < in_kernel:
                        kernel_shape = kernel_shape[0], shape[1], shape[2]
                    continue
            is_next = latest == len(fused) - 1 and first_outside is None
            if kind is ops.Crop and is_next and (nothing := _fold_to_padding(fused[-1], op)):
                (fused[-1], op), before = nothing, (shape[0], 1, 1)
            else:
                op = _fold(_make_identity(before), op, True, False) or _crop_as_shift(op)
        elif kind is ops.Normalize and scaled and first_outside is None:
            _scale_again(fused, op)
            continue

        # The kernel works on bytes until it normalises, and after that can only erase.
        if first_outside is None and not (kind is ops.Erase if scaled else op.in_kernel()):
            in_kernel, kernel_shape, first_outside = len(fused), before, place
        latest = len(fused) if type(op) is Resample else latest if op.effect is Effect.POINTWISE else None
        scaled = scaled or kind is ops.Normalize
        fused.append(op)
    if first_outside is None:
        return Fused(fused, shape, len(fused), shape, None)
    return Fused(fused, shape, in_kernel, kernel_shape, first_outside)


def mirror_axis(axis: Axis, extent: int) -> Axis:
    """The axis that gives the same as `axis` from a mirror image, `extent` pixels long."""
    start, length, size, offset, count, flipped = axis
    return extent - start - length, length, size, size - offset - count, count, not flipped


def _make_identity(shape: Shape) -> Resample:
    _, height, width = shape
    x, y = (0, width, width, 0, width, False), (0, height, height, 0, height, False)
    return Resample(x, y, None, 0, 0, height, width, BLACK)


def _fold(into: Resample, op: Any, follows_directly: bool, turned: bool) -> Resample | None:
    """The Resample that also does `op`, or None if there is none."""
    x, y, interpolation, top, left, height, width, fill = into
    kind = type(op)
    if kind is ops.Flip:
        if op.vertical:
            return Resample(
                x, (*y[:5], not y[5]), interpolation, height - top - y[4], left, height, width, fill
            )
        return Resample((*x[:5], not x[5]), y, interpolation, top, width - left - x[4], height, width, fill)
    was_padded = y[4] < height or x[4] < width
    if kind is ops.Resize:
        # Nearest and box break ties towards one side, so a mirroring cannot be moved behind them.
        lopsided = op.interpolation in ("nearest", "box") and (x[5] or y[5] or turned)
        if was_padded or interpolation or lopsided or not follows_directly:
            return None
        x, y = _resize_axis(x, op.width), _resize_axis(y, op.height)
        return Resample(x, y, op.interpolation, 0, 0, op.height, op.width, BLACK)

    if was_padded:  # then the crop is counted from the picture's corner, and may show only this one fill
        adds_padding = not is_inside(op, (0, height, width))
        if adds_padding and (op.fill != fill or not follows_directly):
            return None
        op, height, width = ops.Crop(op.top - top, op.left - left, op.height, op.width, fill), y[4], x[4]
        follows_directly = True
    top, left, rows, columns, fill = op
    first_row, first_column = top if top > 0 else 0, left if left > 0 else 0
    inner_rows, inner_columns = min(top + rows, height) - first_row, min(left + columns, width) - first_column
    padded = inner_rows < rows or inner_columns < columns
    if padded and (inner_rows < 1 or inner_columns < 1 or not follows_directly):
        return None
    x, y = _crop_axis(x, first_column, inner_columns), _crop_axis(y, first_row, inner_rows)
    top, left = first_row - top, first_column - left
    return Resample(x, y, interpolation, top, left, rows, columns, fill if padded else BLACK)


def is_inside(op: Any, shape: Shape) -> bool:
    """Whether it is a crop that needs no fill."""
    return (
        type(op) is ops.Crop and 0 <= op.top <= shape[1] - op.height and 0 <= op.left <= shape[2] - op.width
    )


def _trim_pad(pad: ops.Pad, crop: ops.Crop, padded: Shape) -> tuple[ops.Pad, ops.Crop, Shape]:
    """The same two ops without the margins that the crop cuts off again, and the shape between them."""
    channels, height, width = padded
    spare = crop.left, crop.top, width - crop.left - crop.width, height - crop.top - crop.height
    left, top, right, bottom = (min(max(cut, 0), margin) for cut, margin in zip(spare, pad[:4], strict=True))
    trimmed = ops.Pad(pad.left - left, pad.top - top, pad.right - right, pad.bottom - bottom, pad.border)
    crop = crop._replace(top=crop.top - top, left=crop.left - left)
    return trimmed, crop, (channels, height - top - bottom, width - left - right)


def _crop_axis(axis: Axis, first: int, count: int) -> Axis:
    """The axis that gives only `count` pixels of what `axis` gives, from `first`."""
    start, length, size, offset, given, flipped = axis
    return start, length, size, offset + (given - first - count if flipped else first), count, flipped


def _resize_axis(axis: Axis, size: int) -> Axis:
    """The axis that resizes what `axis` gives. That must not have been resized already."""
    start, _, _, offset, count, flipped = axis
    return start + offset, count, size, 0, size, flipped


def _fold_to_padding(padded: Resample, crop: ops.Crop) -> tuple[Resample, ops.Warp] | None:
    """The ops for a crop that lies wholly in a Resample's padding, which then need not be made. Otherwise None."""
    x, y, interpolation, top, left, height, width, fill = padded
    overlaps = -crop.height < crop.top - top < y[4] and -crop.width < crop.left - left < x[4]
    if overlaps or not is_inside(crop, (0, height, width)):
        return None
    one_pixel = Resample(_crop_axis(x, 0, 1), _crop_axis(y, 0, 1), interpolation, 0, 0, 1, 1, BLACK)
    return one_pixel, _crop_as_shift(ops.Crop(1, 1, crop.height, crop.width, fill))


def _crop_as_shift(crop: ops.Crop) -> ops.Warp:
    """A Resample needs at least one pixel, so a crop that holds nothing but padding becomes a shift."""
    return ops.Warp((1, 0, crop.left, 0, 1, crop.top), crop.height, crop.width, "nearest", crop.fill)


def _scale_again(fused: list[Any], op: ops.Normalize) -> None:
    """Applies `op` to the numbers of the Normalize and the Erases that end `fused`."""

    def scale(values: Colour, bias: Colour = BLACK) -> Colour:
        channels = range(max(len(values), len(op.scale), len(bias)))
        return tuple(
            values[i % len(values)] * op.scale[i % len(op.scale)] + bias[i % len(bias)] for i in channels
        )

    place = len(fused) - 1
    while type(earlier := fused[place]) is ops.Erase:
        fused[place] = earlier._replace(
            values=scale(earlier.values, op.bias), deviations=scale(earlier.deviations)
        )
        place -= 1
    fused[place] = ops.Normalize(scale(earlier.scale), scale(earlier.bias, op.bias))
