"""``decoded_cache=True``: the node's store keeps each image's pixels, after any leading steps that draw nothing."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from imagedata._images.exif import TURNS
from imagedata._images.header import Deferred, Header, Payload
from imagedata._images.narrowing import keeps_pixels_apart, narrow_crops
from imagedata._images.pixel_blob import PixelBlob, write_pixels
from imagedata._images.planning import Plan
from imagedata._images.reading import read_pixels
from imagedata._images.rendering import Renderer
from imagedata._images.source import Source
from imagedata._index import digest
from imagedata._store import BlobKey, Store
from imagedata.transforms import _ops as ops
from imagedata.transforms._hooks import Hook
from imagedata.transforms._step import Step

_PREFIX = "decoded1-"  # the number is the version of the blobs' format
_RETRY_SECONDS = 30.0  # after the store was found full, new images are decoded as usual for this long


class DecodedCache:
    """What one list of steps keeps. Thread-safe, fork-safe and picklable."""

    def __init__(self, store: Store, steps: Sequence[Step], settings: Any) -> None:
        """`settings` is JSON with all else that decides the pixels."""
        leading = list(itertools.takewhile(_is_fixed, steps))
        self.store, self.leading = store, len(leading)
        self.signature = digest(settings, [f"{type(step).__module__}.{step!r}" for step in leading])
        self.full_until = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"full_until": 0.0}

    def make_key(self, file: Any, member: Any) -> BlobKey:
        """`file` and `member` are JSON that names one version of an image. A file's images are evicted together."""
        return _PREFIX + digest(self.signature, file)[:32], digest(member)[:32]


def _is_fixed(step: Step) -> bool:
    """Whether it gives the same for an image each time, and on the same scale. A user's own step may not."""
    return not (step._random or step._scales or isinstance(step, Hook) or hasattr(step, "_hook"))


@dataclasses.dataclass
class KeptImage(Deferred):
    """An image that the cache has, or is to get."""

    cache: DecodedCache
    key: BlobKey
    blob: PixelBlob | None
    load_original: Callable[[], Payload]  # it reads the storage only if there is a `blob`

    def read_header(self, read: Callable[[Any], Header]) -> Header:
        self._header = Header(*self.blob.about) if self.blob else read(self.load_original())
        return self._header._replace(native=False)

    def render(self, renderer: Renderer, source: Source, plan: Plan, out: np.ndarray | None) -> np.ndarray:
        stored = dataclasses.replace(source, header=self._header)
        if not self.blob and time.monotonic() < self.cache.full_until:
            return renderer.render(self.load_original(), stored, [plan], [out])[0]
        done = sum(number < self.cache.leading for number in plan.numbers)
        shape = ops.shape_after(plan.drawn[:done], source.shape)
        # Without leading ops the image stays unturned, so that it is resampled in the same order as from its file.
        orientation = 1 if done else source.orientation
        rest = plan.after(done)
        start, stop, rest.drawn = _narrow_to_rows(rest.drawn, shape, orientation)
        pixels = self.blob and self.blob.read_rows(start, stop)
        if pixels is None:
            pixels = self._decode(renderer, stored, plan.drawn[:done])
            self.keep(pixels, self._header)
            pixels = pixels[start:stop]
        rows, columns, channels = pixels.shape
        header = source.header._replace(format="raw", channels=channels, width=columns, height=rows)
        shape = (shape[0], columns, rows) if orientation > 4 else (shape[0], rows, columns)
        kept = dataclasses.replace(source, header=header, shape=shape, orientation=orientation)
        return renderer.render(pixels, kept, [rest], [out])[0]

    def keep(self, pixels: np.ndarray, about: Any) -> None:
        if time.monotonic() >= self.cache.full_until:
            if write_pixels(self.cache.store, self.key, pixels, about):
                self.blob = PixelBlob.find(self.cache.store, self.key)
            else:
                self.cache.full_until = time.monotonic() + _RETRY_SECONDS

    def _decode(self, renderer: Renderer, source: Source, leading: list[Any]) -> np.ndarray:
        payload, header = self.load_original(), source.header
        if not (leading or source.is_native):
            return read_pixels(payload, header, source.mode, source.drop_alpha)
        if not leading:
            source = dataclasses.replace(
                source, shape=(source.shape[0], header.height, header.width), orientation=1
            )
        return renderer.render_ops(payload, source, leading, None).transpose(1, 2, 0)


def _narrow_to_rows(drawn: list[Any], shape: ops.Shape, orientation: int) -> tuple[int, int, list[Any]]:
    """The start and stop of the stored rows that the first crops keep, and the ops that give the same from those."""
    is_swapped, mirrors_x, mirrors_y = TURNS[orientation]
    leading, extent = list(itertools.takewhile(keeps_pixels_apart, drawn)), shape[2 if is_swapped else 1]
    start, stop, narrowed = narrow_crops(leading, shape, vertical=not is_swapped)
    if mirrors_x if is_swapped else mirrors_y:
        start, stop = extent - stop, extent - start
    return start, stop, narrowed + drawn[len(leading) :]


def read_through(
    payload: Payload, read: Callable[[Payload], tuple[np.ndarray, Header]]
) -> tuple[np.ndarray, Header]:
    """What `read` gives for the stored image: HWC pixels and its header. The cache keeps those of its payloads."""
    if not isinstance(payload, KeptImage):
        return read(payload)
    if payload.blob and (pixels := payload.blob.read_rows(0, payload.blob.shape[0])) is not None:
        return pixels, Header(*payload.blob.about)
    payload.keep(*(found := read(payload.load_original())))
    return found


def load_original(payload: Payload) -> Payload:
    """The image as it is stored."""
    return payload.load_original() if isinstance(payload, KeptImage) else payload


def is_kept_by(payload: Payload, cache: DecodedCache | None) -> bool:
    return isinstance(payload, KeptImage) and cache is not None and payload.cache.signature == cache.signature
