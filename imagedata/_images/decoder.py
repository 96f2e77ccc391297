"""The decoder: a list of steps, checked once, which then takes chunks of samples to their pixels."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from imagedata._errors import ArgumentError, SampleError
from imagedata._images import kernel
from imagedata._images.chunks import (
    Chunk,
    Decoded,
    OutputAllocator,
    Result,
    allocate_all,
    allocate_nothing,
    allocate_one,
)
from imagedata._images.decoded_cache import DecodedCache, is_kept_by, load_original
from imagedata._images.header import Header, Payload
from imagedata._images.job import Job, View
from imagedata._images.mosaic import compose
from imagedata._images.planning import Pending, Planner
from imagedata._images.reading import read_header
from imagedata._images.rendering import Renderer
from imagedata._images.routes import DECODING, describe_route
from imagedata._images.seek_index import SeekIndex
from imagedata._images.source import Source, array_source, stored_source
from imagedata._images.targets import AllocateResult, LoadTarget
from imagedata._limits import Limits
from imagedata._store import Store
from imagedata.transforms import Mosaic, Photometric, Views
from imagedata.transforms._containers import as_step, as_tuple, check_all
from imagedata.transforms._hooks import Hook, Wrap
from imagedata.transforms._ops import Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._sharing import Replay, add_own_steps
from imagedata.transforms._step import Form, Step, TargetTraits

_DEFAULT_LIMITS = Limits()
_REMEMBERED_SOURCES = 4096
_TYPICAL_JPEG = Header("JPEG", "RGB", 3, 4000, 3000, 1, wide=False, native=True)


class Decoder:
    """Turns payloads into transformed CHW arrays. Immutable, thread-safe, and pickles if the steps do.

    `exif` says whether the EXIF turn is applied; by default it is, unless `mode` is None. `drop_alpha` converts
    as Pillow's ``convert("RGB")`` does, which drops alpha and clips 16 bits. A bad image raises SampleError with
    cause and remedy, but no name.

    `cache_store` keeps decoded pixels. With `own_steps`, other images share the `steps`, and those follow for this one.
    """

    def __init__(
        self,
        steps: Any,
        *,
        mode: str | None = "RGB",
        dtype: Any = "float32",
        limits: Limits = _DEFAULT_LIMITS,
        exif: bool | None = None,
        drop_alpha: bool = False,
        seek_index: SeekIndex | None = None,
        cache_store: Store | None = None,
        caches_after_steps: bool = True,
        own_steps: tuple[Any, ...] | None = None,
    ) -> None:
        self._options: dict[str, Any] = {
            "mode": mode,
            "dtype": dtype,
            "limits": limits,
            "exif": exif,
            "drop_alpha": drop_alpha,
            "seek_index": seek_index,
            "cache_store": cache_store,
            "caches_after_steps": caches_after_steps,
            "own_steps": own_steps,
        }
        given = self.steps = as_tuple(steps)
        if mode not in ("RGB", "L", None):
            raise ArgumentError(f"mode must be 'RGB', 'L' or None (as stored), not {mode!r}")
        given = given if own_steps is None else add_own_steps(given, own_steps)
        self._wrap = None
        if given and isinstance(given[-1], Wrap):
            given, self._wrap, dtype = given[:-1], given[-1].fn, given[-1].dtype or dtype
        self.mode = mode
        self.dtype = _read_dtype(dtype, any_number=mode is None and not given)
        self.exif = mode is not None if exif is None else exif
        self._limits = limits
        self._drop_alpha = drop_alpha
        self._seek_index = seek_index
        self._sources: dict[Header, Source] = {}

        shared = list(map(as_step, given))
        views = shared[-1]._chains if shared and isinstance(shared[-1], Views) else []
        self.mosaic = shared[0] if shared and isinstance(shared[0], Mosaic) else None
        if self.mosaic and not mode:
            raise ArgumentError("Mosaic needs images of one kind. Pass mode='RGB' or 'L'")
        self._chains = shared[bool(self.mosaic) : -1 if views else None], views
        self.check_steps(None)
        self._names: list[str] = []
        self._planner = Planner(
            self._number(shared, ""),
            [self._number(chain, f" in view {number}") for number, chain in enumerate(views)],
            limits,
        )
        self.view_count = len(views)
        channels = tuple(self._count_channels(stored_mode) for _, stored_mode, _ in kernel.KINDS)
        rules = kernel.ChunkRules(
            tuple(shared), channels, self.exif, drop_alpha, min(limits.pixels, sys.maxsize)
        )
        self._chunk_rules = rules if self.dtype in kernel.DTYPES and not views else None
        settings = mode, self.exif, drop_alpha
        leading = shared if caches_after_steps else []
        self.cache = DecodedCache(cache_store, leading, settings) if cache_store else None
        self.random = self._planner.random
        self.signature = ", ".join(self._names)  # tells this decoder's routes from others' in shared stats
        self.kernel_route = describe_route(self._names, len(shared), {}, None)
        self._routes: dict[tuple[Any, ...], str] = {}
        kernel.advise_once()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sources": {}, "_routes": {}}

    def check_steps(self, targets: TargetTraits | None) -> None:
        """Refuse steps that could never work, or would give wrong results in silence."""
        (shared, views), mode = self._chains, self.mode
        form = check_all(
            shared, Form(len(mode) if mode else None, self.dtype == np.uint8, None, bool(mode), targets)
        )
        for chain in views:
            check_all(chain, form)

    def with_steps(self, steps: Any, **changes: Any) -> "Decoder":
        return Decoder(steps, **self._options | changes)

    def describe_source(self, payload: Payload) -> Source:
        """The image as the first step sees it. Only its header is read."""
        header = read_header(payload, self._limits, not self.mode)
        if (source := self._sources.get(header)) is None:
            if len(self._sources) >= _REMEMBERED_SOURCES:
                self._sources.clear()
            source = self._sources[header] = stored_source(header, self.mode, self.exif, self._drop_alpha)
        return source

    def compose(
        self, seed: int, tiles: Sequence[tuple[Payload, Sequence[LoadTarget]]]
    ) -> tuple[Any, list[LoadTarget]]:
        """A mosaic of these samples, as one image with its targets. Raises TileError."""
        assert self.mosaic
        # Another part of a dataset may keep its images after other steps.
        own = [
            (each if is_kept_by(each, self.cache) else load_original(each), loaders)
            for each, loaders in tiles
        ]
        return compose(self.mosaic, seed, own, self.describe_source)

    def decode_after(
        self, drawn: list[Any], payload: Payload, source: Source, seed: int, allocate: AllocateResult
    ) -> Any:
        """An image after these ops, and then its own steps."""
        planner = self._planner
        plan = planner.plan_steps(source, [*planner.shared, (0, Replay(drawn))], Rng(seed))
        job = Job(planner, Renderer(self._seek_index), self.dtype, lambda _, *wanted: allocate(*wanted))
        ((image,),) = job.run(payload, source, [plan], ())
        return self._wrap(image) if self._wrap else image

    def draw_examples(self) -> list[list[Any]]:
        """The ops that the steps draw for a large image, from some seeds. A step of the user's own ends a list."""
        planner, source = self._planner, stored_source(_TYPICAL_JPEG, self.mode or "RGB", False, False)
        examples = []
        for steps, seed in itertools.product((planner.shared, *planner.views), range(16)):
            with contextlib.suppress(SampleError):
                plan = planner.plan_steps(source, steps, Rng(seed))
                examples.append([*plan.drawn, plan.stop.op] if plan.stop else plan.drawn)
        return examples

    def decode(self, payload: Payload, seed: int = 0, targets: Sequence[LoadTarget] = ()) -> Sequence[View]:
        """Every random choice follows from the 64-bit `seed` alone."""
        (result,) = self.decode_all(Chunk([0], [seed], [payload], [targets])).results
        if isinstance(result, SampleError):
            raise result
        return result

    def decode_all(self, chunk: Chunk, allocate: OutputAllocator | None = None) -> Decoded:
        """The kernel gets all samples in one call. Those that it cannot finish are then taken one by one."""
        allocate = allocate or allocate_nothing
        images: list[Any] = [None] * len(chunk.numbers)
        seconds: list[float] = []
        if self._chunk_rules and not any(chunk.loaders):
            for_shapes = functools.partial(allocate_all, allocate, chunk.numbers, self.dtype)
            images, seconds = kernel.render_chunk(
                chunk.payloads, chunk.seeds, self._chunk_rules, for_shapes, self._seek_index
            )
        if wrap := self._wrap:
            images = [None if image is None else wrap(image) for image in images]
        decoded = Decoded([*zip(zip(images))], seconds, [])  # each has one view, which is only an image
        if len(seconds) < len(images):
            for n, sample in enumerate(zip(*chunk, strict=True)):
                if images[n] is None:
                    decoded.results[n] = self._run_job(decoded, allocate, *sample)
        return decoded

    def planned_shape(self, shape: Shape, seed: int = 0) -> Shape | None:
        """Of the result for an image of this shape, or None where it is bad or cannot be known beforehand."""
        planner, source = self._planner, array_source(np.broadcast_to(np.uint8(0), shape))
        try:
            plan = planner.plan_steps(source, planner.shared, Rng(seed))
        except SampleError:
            return None
        return None if plan.stop else plan.shape

    def planned_route(self) -> str:
        """For a large JPEG, as far as that can be known without one: up to the first of the user's steps."""
        planner, source = self._planner, stored_source(_TYPICAL_JPEG, self.mode, self.exif, self._drop_alpha)
        places = {} if kernel.HAS_KERNEL else dict.fromkeys(range(DECODING, len(planner.shared)), "Pillow")
        for steps in (planner.shared, *planner.views):
            places |= {number: "Python" for number, step in steps if isinstance(step, Hook | Photometric)}
        with contextlib.suppress(SampleError):
            plan = planner.plan_steps(source, planner.shared, Rng(0))
            if kernel.HAS_KERNEL and (first := kernel.count_ops(source, plan.drawn)) < len(plan.drawn):
                places = dict.fromkeys(range(plan.numbers[first], plan.last_number + 1), "NumPy") | places
        return describe_route(self._names, len(planner.shared), places, None)

    def _count_channels(self, stored_mode: str) -> int:
        """What the kernel gives the steps for such a file, or 0 if it cannot or if they may refuse it."""
        if self.mode or stored_mode not in ("L", "RGB"):
            return len(self.mode or "")
        try:
            check_all(self._chains[0], Form(len(stored_mode), False, holds_bytes=True))
        except ArgumentError:
            return 0
        return len(stored_mode)

    def _run_job(
        self,
        decoded: Decoded,
        allocate: OutputAllocator,
        number: int,
        seed: int,
        payload: Payload,
        loaders: Sequence[LoadTarget],
    ) -> Result:
        """Plan and decode one sample, and add its time to `decoded`."""
        if isinstance(payload, SampleError):
            return payload
        started, renderer = perf_counter(), Renderer(self._seek_index)
        try:
            source = self.describe_source(payload)
            targets = [load(source) for load in loaders]
            job = Job(self._planner, renderer, self.dtype, functools.partial(allocate_one, allocate, number))
            views = job.run(payload, source, self._planner.plan(source, seed, targets), targets)
        except SampleError as error:
            return error
        if renderer.places:
            decoded.detours.append((renderer.seconds, self._route(renderer.places, source.header)))
        decoded.seconds.append(perf_counter() - started - renderer.seconds)
        return [(self._wrap(image), *rest) for image, *rest in views] if self._wrap else views

    def _number(self, steps: list[Step], where: str) -> Pending:
        numbered = list(enumerate(steps, len(self._names)))
        self._names += [step._name() + where for step in steps]
        return numbered[::-1]

    def _route(self, places: dict[int, str], header: Header) -> str:
        key = (header.format, header.wide, *places.items())
        if (route := self._routes.get(key)) is None:
            route = self._routes[key] = describe_route(self._names, len(self._planner.shared), places, header)
        return route


def _read_dtype(dtype: Any, any_number: bool) -> np.dtype:
    try:
        found = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or not (found in kernel.DTYPES or (any_number and found.kind in "buifc")):
        raise ArgumentError(f"dtype must be 'float32', 'float16' or 'uint8', not {dtype!r}")
    return found
