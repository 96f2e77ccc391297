"""A mosaic as one image. Its canvas is never made: each tile is resampled once, into its place in the result."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from imagedata._errors import SampleError
from imagedata._images.header import Deferred, Header, Payload
from imagedata._images.moves import Move, merge_moves
from imagedata._images.planning import Plan
from imagedata._images.rendering import Renderer
from imagedata._images.source import Source, array_source
from imagedata._images.targets import LoadTarget
from imagedata.transforms import Mosaic
from imagedata.transforms import _ops as ops
from imagedata.transforms._arrays import empty_interleaved
from imagedata.transforms._traits import Effect


class TileError(SampleError):
    """One of a mosaic's images is bad: the sample itself if `tile` is 0, and otherwise that partner."""

    def __init__(self, tile: int, cause: SampleError) -> None:
        super().__init__(str(cause))
        self.tile, self.cause = tile, cause


class Tile(NamedTuple):
    payload: Payload
    source: Source
    place: tuple[int, int, int, int]  # top, left, height and width on the canvas


def compose(
    step: Mosaic,
    seed: int,
    samples: Sequence[tuple[Payload, Sequence[LoadTarget]]],
    describe: Callable[[Payload], Source],
) -> tuple["Canvas", list[LoadTarget]]:
    """The canvas, and what gives its targets."""
    height, width = 2 * step.size[0], 2 * step.size[1]
    sources, loaded = [], []
    for number, (payload, loaders) in enumerate(samples):
        try:
            sources.append(source := describe(payload))
            loaded.append([load(source) for load in loaders])
        except SampleError as error:
            raise TileError(number, error) from None
    places, placed = step._place([source.shape for source in sources], seed), []
    for source, targets, (top, left, rows, columns) in zip(sources, loaded, places, strict=True):
        drawn = [ops.Resize(rows, columns, "bilinear"), ops.Crop(-top, -left, height, width)]
        plan = Plan.of_ops(source, drawn)
        placed.append([target.follow(plan) for target in targets])
    joined = [first.join(others) for first, *others in zip(*placed, strict=True)]
    tiles = list(map(Tile, (payload for payload, _ in samples), sources, places))
    header = Header("mosaic", "", sources[0].shape[0], width, height, 1, wide=False, native=False)
    return Canvas(header, tiles, step.fill), [lambda _, target=target: target for target in joined]  # type: ignore[misc]


@dataclass
class Canvas(Deferred):
    header: Header
    tiles: list[Tile]
    fill: ops.Colour

    def read_header(self, read: Callable[[Any], Header]) -> Header:
        return self.header

    def render(self, renderer: Renderer, source: Source, plan: Plan, out: np.ndarray | None) -> np.ndarray:
        """The first ops that keep the axes upright only decide where each tile lands."""
        placing = list(itertools.takewhile(_keeps_axes, plan.drawn))
        rest = [op for op in plan.drawn[len(placing) :] if op.effect is not Effect.NONE]
        if out is not None and all(op.effect is Effect.POINTWISE for op in rest):
            self._draw(renderer, source, placing, rest, out)
            return out
        (move,) = merge_moves(placing, source.shape[1:])
        self._draw(renderer, source, placing, [], placed := empty_interleaved((source.shape[0], *move.size)))
        return renderer.render(
            placed.transpose(1, 2, 0), array_source(placed), [plan.after(len(placing))], [out]
        )[0]

    def _draw(
        self, renderer: Renderer, source: Source, placing: list[Any], then: list[Any], out: np.ndarray
    ) -> None:
        """`then` are pointwise ops, which each tile and each fill can go through by itself."""
        painted = None
        for fill, window in _list_fills(self.fill, placing, source.shape):
            if fill != painted:
                pixel = np.broadcast_to(
                    np.rint(fill[: source.shape[0]]).astype(np.uint8), (1, 1, source.shape[0])
                )
                colour = np.empty((len(out), 1, 1), out.dtype)
                renderer.render_ops(pixel, array_source(pixel.transpose(2, 0, 1)), then, colour)
                left, top, right, bottom = map(round, window)
                out[:, top:bottom, left:right], painted = colour, fill
        (move,) = merge_moves(placing, source.shape[1:])
        smooth = [op.interpolation for op in placing if getattr(op, "interpolation", "nearest") != "nearest"]
        for number, tile in enumerate(self.tiles):
            if found := _place_tile(tile.place, move, smooth[-1] if smooth else "bilinear"):
                drawn, rows, columns = found
                try:
                    renderer.render_ops(tile.payload, tile.source, [*drawn, *then], out[:, rows, columns])
                except SampleError as error:
                    raise TileError(number, error) from None


def _keeps_axes(op: Any) -> bool:
    if type(op) is ops.Warp:
        return not (op.matrix[1] or op.matrix[3]) and ops.fits_bytes(op.fill)
    return (
        op.effect is Effect.NONE
        or type(op) in (ops.Resize, ops.Flip)
        or (type(op) is ops.Crop and ops.fits_bytes(op.fill))
    )


def _list_fills(own: ops.Colour, placing: list[Any], shape: ops.Shape) -> list[tuple[ops.Colour, Any]]:
    """Each fill that may show, with the window of the result that it covers. Later ones cover earlier ones."""
    fills = [(own, merge_moves(placing, shape[1:])[0].window)]
    for done, op in enumerate(placing, 1):
        before, shape = shape, ops.shape_after([op], shape)
        if op.colour_field and not ops.is_inside(op, before):
            fills.append((op.fill, merge_moves(placing[done:], shape[1:])[0].window))
    return fills[::-1]


def _place_tile(
    place: tuple[int, int, int, int], move: Move, interpolation: str
) -> tuple[list[Any], slice, slice] | None:
    """The ops that give what shows of a tile, and the rows and columns that they go to. Its edges land on the
    nearest whole pixels.
    """
    (top, left, height, width), (a, _, c, _, e, f) = place, move.matrix
    x0, x1 = sorted((round(a * left + c), round(a * (left + width) + c)))
    y0, y1 = sorted((round(e * top + f), round(e * (top + height) + f)))
    window = list(map(round, move.window))
    left, top, right, bottom = max(x0, window[0]), max(y0, window[1]), min(x1, window[2]), min(y1, window[3])
    if right <= left or bottom <= top:
        return None
    flips = [ops.Flip(vertical) for vertical, scale in ((False, a), (True, e)) if scale < 0]
    crop = ops.Crop(top - y0, left - x0, bottom - top, right - left)
    return [ops.Resize(y1 - y0, x1 - x0, interpolation), *flips, crop], slice(top, bottom), slice(left, right)
