"""One image's objects on their way through the steps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from imagedata._fields.outlines import Outlines, move_points
from imagedata._images import AllocateResult, Plan
from imagedata._images.moves import Move, merge_moves
from imagedata._limits import Limits
from imagedata.transforms import _ops as ops

# Three points that go through Albumentations with the key points, and show by their order whether it has mirrored.
_PROBE = np.array([(0.4, 0.4), (0.6, 0.4), (0.4, 0.6)])
_HALF = 0.5  # Albumentations counts points from the first pixel's centre, and we from its corner


class Polygons(NamedTuple):
    points: np.ndarray  # (n, 2)
    bounds: np.ndarray  # polygon i has the points from bounds[i] up to bounds[i + 1]
    owners: np.ndarray  # the object of each polygon


class Instances(NamedTuple):
    """Every array has a row for each stored object, and `is_kept` says which are still there."""

    corners: np.ndarray  # (n, 4): x0, y0, x1, y1, with the image's top left corner at zero
    is_kept: np.ndarray
    visible: np.ndarray  # the share of each box that clipping has left
    size: tuple[int, int]  # the image's height and width
    per_object: Mapping[str, np.ndarray]  # "labels", and other attributes
    per_image: Mapping[str, Any]
    wanted: Sequence[str] = ()  # which of "masks" and "polygons" are delivered
    outlines: Outlines | None = None
    polygons: Polygons | None = None
    keypoints: np.ndarray | None = None  # (n, k, 3): x, y, visibility
    mirrored: Sequence[int] | None = None  # for each key point, the one it becomes in a mirror
    was_warped: bool = False  # since then, an object that has an outline gets its box from it
    stored_shapes: tuple[Polygons, Sequence[bytes]] | None = None  # the polygons and RLEs before any step
    limits: Limits = Limits()

    def follow(self, plan: Plan) -> "Instances":
        return self.follow_ops(plan.drawn)

    def follow_ops(self, drawn: Iterable[Any]) -> "Instances":
        moved = self
        waiting: list[Any] = []
        for op in drawn:
            if type(op) is ops.FilterObjects:
                moved, waiting = moved._move_by(waiting)._filter(op), []
            else:
                waiting.append(op)
        return moved._move_by(waiting)

    def find_boxes(self, drawn: Sequence[Any]) -> np.ndarray:
        moved = self.follow_ops(drawn)
        return moved.corners[moved.is_kept]

    def join(self, others: Sequence["Instances"]) -> "Instances":
        pieces = [self, *others]
        firsts = np.cumsum([0, *(len(piece.corners) for piece in pieces)])

        def stack(name: str) -> Any:
            return (
                None
                if getattr(self, name) is None
                else np.concatenate([getattr(each, name) for each in pieces])
            )

        def renumber(name: str) -> list[Any]:
            shapes = [(getattr(piece, name), first) for piece, first in zip(pieces, firsts, strict=False)]
            return [each._replace(owners=each.owners + first) for each, first in shapes]

        return self._replace(
            **{name: stack(name) for name in ("corners", "is_kept", "visible", "keypoints")},
            per_object={
                name: np.concatenate([each.per_object[name] for each in pieces]) for name in self.per_object
            },
            outlines=self.outlines and Outlines.join(renumber("outlines")),
            polygons=self.polygons and _join_polygons(renumber("polygons")),
        )

    def to_albumentations(self) -> dict[str, Any]:
        kept = np.flatnonzero(self.is_kept)
        # Albumentations takes the first column after the corners for the class.
        columns = [self.corners[kept], self.per_object["labels"][kept], kept]
        inputs = {"bboxes": np.column_stack(columns).astype(np.float32)}
        if self.outlines and len(kept):
            inputs["masks"] = self._draw_masks(kept)
        if self.keypoints is not None or self.polygons:
            inputs["keypoints"] = (np.concatenate(self._list_points()) - _HALF).astype(np.float32)
        return inputs

    def from_albumentations(self, results: dict[str, Any]) -> "Instances":
        boxes = np.asarray(results["bboxes"], np.float64).reshape(-1, 6)
        corners, is_kept, kept = self.corners.copy(), np.zeros_like(self.is_kept), boxes[:, 5].astype(np.intp)
        # Mirrored padding repeats boxes, and each object keeps the first of its own.
        corners[kept[::-1]], is_kept[kept] = boxes[::-1, :4], True
        moved = self._replace(corners=corners, is_kept=is_kept, size=(size := results["size"]))
        if "masks" in results:
            masks = zip(
                np.asarray(results["masks"]).reshape(-1, *size), np.flatnonzero(self.is_kept), strict=True
            )
            moved = moved._replace(
                outlines=Outlines.join([Outlines.of_mask(each > 0, int(at)) for each, at in masks])
            )
        if "keypoints" not in results:
            return moved
        cuts = np.cumsum([len(each) for each in self._list_points()[:-1]])
        probe, points, vertices = np.split(np.asarray(results["keypoints"], np.float64) + _HALF, cuts)
        if self.polygons:
            moved = moved._replace(polygons=self.polygons._replace(points=vertices))
        is_mirrored = np.linalg.det(probe[1:] - probe[0]) < 0
        return moved._replace(keypoints=self._place_keypoints(points, (0, 0, size[1], size[0]), is_mirrored))

    def finish(self, allocate: AllocateResult) -> dict[str, Any]:
        kept = np.flatnonzero(self.is_kept)
        label: dict[str, Any] = {"boxes": self.corners[kept].astype(np.float32)}
        for name, values in self.per_object.items():
            label[name] = values[kept].tolist() if values.dtype == object else values[kept]
        if self.outlines and "masks" in self.wanted:
            label["masks"] = self._draw_masks(kept)
        if self.keypoints is not None:
            label["keypoints"] = self.keypoints[kept].astype(np.float32)
        if self.polygons:
            points, bounds, owners = self.polygons
            by_object: list[list[np.ndarray]] = [[] for _ in self.corners]
            for owner, polygon in zip(
                owners.tolist(), np.split(points.astype(np.float32), bounds[1:-1]), strict=False
            ):
                by_object[owner].append(polygon)
            label["polygons"] = [by_object[at] for at in kept]
        return label | dict(self.per_image)

    def _draw_masks(self, kept: np.ndarray) -> np.ndarray:
        assert self.outlines
        height, width = self.size
        found = f"the masks of its {len(kept):,} objects take {{:,}} bytes at {width} x {height} pixels"
        self.limits.check("member_bytes", len(kept) * height * width, found)
        return self.outlines.draw(kept, len(self.corners), height, width)

    def _move_by(self, drawn: list[Any]) -> "Instances":
        moved = self._replace(was_warped=True) if any(type(op) is ops.Warp for op in drawn) else self
        for move in merge_moves(drawn, self.size):
            moved = moved._move(move)
        if not (moved.was_warped and moved.outlines):
            return moved
        # A box is empty where a window has left nothing of its outline.
        boxes = np.nan_to_num(moved.outlines.find_boxes(len(self.corners)), posinf=0, neginf=0)
        has_outline = np.isin(np.arange(len(boxes)), moved.outlines.owners)
        return moved._with_corners(np.where(has_outline[:, None], boxes, moved.corners))

    def _move(self, move: Move) -> "Instances":
        (a, b, c, d, e, f), (left, top, right, bottom), size = move
        if b or d:
            points = move_points(self.corners[:, [[0, 1], [0, 3], [2, 1], [2, 3]]], move)
            whole = np.concatenate([points.min(1), points.max(1)], 1)
        else:
            whole = self.corners * (a, e, a, e) + (c, f, c, f)
            if a < 0 or e < 0:
                whole = whole[:, [2 * (a < 0), 1 + 2 * (e < 0), 2 * (a > 0), 1 + 2 * (e > 0)]]
        corners = np.minimum(np.maximum(whole, (left, top, left, top)), (right, bottom, right, bottom))
        visible = self.visible
        if (corners != whole).any():
            visible = visible * _measure_areas(corners) / np.maximum(_measure_areas(whole), 1e-12)
        moved = self._with_corners(corners, visible=visible, size=size)
        if self.keypoints is not None:
            points = move_points(self.keypoints[..., :2], move)
            moved = moved._replace(keypoints=self._place_keypoints(points, move.window, a * e - b * d < 0))
        if self.outlines:
            moved = moved._replace(outlines=self.outlines.move(move))
        if self.polygons:
            moved = moved._replace(
                polygons=self.polygons._replace(points=move_points(self.polygons.points, move))
            )
        return moved

    def _with_corners(self, corners: np.ndarray, **changes: Any) -> "Instances":
        """Drops what has no area left in float32, since detection models refuse such a box."""
        rounded = corners.astype(np.float32)
        has_area = (rounded[:, 2:] > rounded[:, :2]).all(1)
        return self._replace(corners=corners, is_kept=self.is_kept & has_area, **changes)

    def _place_keypoints(
        self, points: np.ndarray, window: Sequence[float], is_mirrored: bool
    ) -> np.ndarray | None:
        """The key points at these places. One outside the window gets zeros, as COCO gives one that is not labelled."""
        if self.keypoints is None:
            return None
        points, visibility = points.reshape(*self.keypoints.shape[:2], 2), self.keypoints[..., 2:]
        is_inside = ((points >= window[:2]) & (points <= window[2:])).all(-1, keepdims=True)
        placed = np.where(is_inside & (visibility > 0), np.concatenate([points, visibility], -1), 0)
        return placed[:, self.mirrored] if is_mirrored and self.mirrored else placed

    def _filter(self, op: ops.FilterObjects) -> "Instances":
        sides, centres = (
            self.corners[:, 2:] - self.corners[:, :2],
            (self.corners[:, 2:] + self.corners[:, :2]) / 2,
        )
        stays = (
            (sides >= op.min_size).all(1) & (sides.prod(1) >= op.min_area) & (self.visible >= op.min_visible)
        )
        if op.centre_within:
            stays &= ((centres > op.centre_within[:2]) & (centres < op.centre_within[2:])).all(1)
        return self._replace(is_kept=self.is_kept & stays)

    def _list_points(self) -> list[np.ndarray]:
        keypoints = np.empty((0, 2)) if self.keypoints is None else self.keypoints[..., :2].reshape(-1, 2)
        return [
            _PROBE * self.size[::-1],
            keypoints,
            self.polygons.points if self.polygons else np.empty((0, 2)),
        ]


def _measure_areas(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])


def _join_polygons(pieces: list[Polygons]) -> Polygons:
    points, bounds, owners = zip(*pieces, strict=True)
    sizes = np.concatenate([[0], *map(np.diff, bounds)])
    return Polygons(np.concatenate(points), np.cumsum(sizes), np.concatenate(owners))
