"""The decoder: a list of steps, checked once, which then plans and runs each sample."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from imagedata._errors import ArgumentError, SampleError
from imagedata._images import kernel
from imagedata._images.header import Header, Payload
from imagedata._images.job import Job, OutputAllocator, Settings, View
from imagedata._images.planning import Pending, Plan, plan_view
from imagedata._images.reading import read_header
from imagedata._images.rendering import Trace
from imagedata._images.routes import DECODING, describe_route
from imagedata._images.seek_index import SeekIndex
from imagedata._images.source import Source, array_source, stored_source
from imagedata._images.targets import LoadTarget
from imagedata._limits import Limits
from imagedata.transforms import Views
from imagedata.transforms._containers import as_step, as_tuple, check_all
from imagedata.transforms._hooks import Hook, Wrap
from imagedata.transforms._ops import Shape
from imagedata.transforms._random import Rng
from imagedata.transforms._step import Form, Step

# The sample's number for the allocator, its seed, its image, and what loads its targets.
Request: TypeAlias = tuple[int, int, Payload, Sequence[LoadTarget]]
_Started: TypeAlias = tuple[
    int, Job, float
]  # with its place among the requests, and the seconds that planning took

_DEFAULT_LIMITS = Limits()
_REMEMBERED_PLANS = 1024
_TYPICAL_JPEG = Header("JPEG", "RGB", 3, 4000, 3000, 1, wide=False, native=True)


class Decoded(NamedTuple):
    views: list[View]  # one, unless the steps end in `Views`
    decode_seconds: float
    transform_seconds: float  # in steps outside the kernel
    route: str  # where each step ran


class Decoder:
    """Turns payloads into transformed CHW arrays. Immutable, thread-safe, and pickles if the steps do.

    `exif` says whether the EXIF turn is applied; by default it is, unless `mode` is None. `drop_alpha` converts
    as Pillow's ``convert("RGB")`` does, which drops alpha and clips 16 bits. A bad image raises SampleError with
    cause and remedy, but no name.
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
    ) -> None:
        self._options = {
            "mode": mode,
            "dtype": dtype,
            "limits": limits,
            "exif": exif,
            "drop_alpha": drop_alpha,
        }
        given = self.steps = as_tuple(steps)
        if mode not in ("RGB", "L", None):
            raise ArgumentError(f"mode must be 'RGB', 'L' or None (as stored), not {mode!r}")
        self._wrap = None
        if given and isinstance(given[-1], Wrap):
            given, self._wrap, dtype = given[:-1], given[-1].fn, given[-1].dtype or dtype
        self.mode = mode
        self.dtype = _read_dtype(dtype, any_number=mode is None and not self.steps)
        self.exif = mode is not None if exif is None else exif
        self._limits = limits
        self._drop_alpha = drop_alpha
        self._seek_index = seek_index

        shared = list(map(as_step, given))
        views = shared[-1]._chains if shared and isinstance(shared[-1], Views) else []
        form = Form(len(mode) if mode else None, self.dtype == np.uint8, holds_bytes=bool(mode))
        form = check_all(shared[:-1] if views else shared, form)
        self._names: list[str] = []
        self._shared = self._number(shared, "")
        self._views = [self._number(chain, f" in view {number}") for number, chain in enumerate(views)]
        for chain in views:
            check_all(chain, form)
        self.view_count = len(views)
        self.random = any(step._random for step in shared)
        self.signature = ", ".join(self._names)  # tells this decoder's routes from others' in shared stats
        self._plans: dict[Header, Plan] = {}  # without random steps, a plan follows from the header
        self._kernel_route = describe_route(self._names, len(shared), {}, None)
        self._routes: dict[tuple[Any, ...], str] = {}
        kernel.advise_once()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plans": {}, "_routes": {}}

    def with_steps(self, steps: Any, **changes: Any) -> "Decoder":
        return Decoder(steps, seek_index=self._seek_index, **self._options | changes)

    def deliver_views(self, values: tuple[Any, ...]) -> Any:
        """What users get for one value from each view."""
        return values if self.view_count else values[0]

    def describe_source(self, payload: Payload) -> Source:
        """The image as the first step sees it. Only its header is read."""
        header = read_header(payload, self._limits, not self.mode)
        return stored_source(payload, header, self.mode, self.exif, self._drop_alpha)

    def decode(self, payload: Payload, seed: int = 0, targets: Sequence[LoadTarget] = ()) -> Decoded:
        """Every random choice follows from the 64-bit `seed` alone."""
        (result,) = self.decode_all([(0, seed, payload, targets)])
        if isinstance(result, SampleError):
            raise result
        return result

    def decode_all(
        self, requests: Sequence[Request], allocate: OutputAllocator | None = None
    ) -> list[Decoded | SampleError]:
        """Plans all the samples, and then gives those that need nothing else to the kernel in one call.

        That keeps Python's code and the kernel's in the processor's caches, and takes the GIL back only once.
        """
        settings = Settings(self._views, self._limits, self.dtype, allocate or (lambda *_: None))
        results: list[Any] = [None] * len(requests)
        waiting: list[_Started] = []
        for place, request in enumerate(requests):
            started = perf_counter()
            try:
                job = self._start(settings, *request)
            except SampleError as error:
                results[place] = error
                continue
            if job.ends_in_kernel:
                waiting.append((place, job, perf_counter() - started))
            else:
                self._finish([(place, job, perf_counter() - started)], results)
        self._finish(waiting, results)
        return results

    def planned_shape(self, shape: Shape, seed: int = 0) -> Shape | None:
        """Of the result for an image of this shape, or None where it is bad or cannot be known beforehand."""
        try:
            plan = plan_view(
                array_source(np.broadcast_to(np.uint8(0), shape)), self._shared, Rng(seed), self._limits
            )
        except SampleError:
            return None
        return None if plan.stop else plan.shape

    def planned_route(self) -> str:
        """For a large JPEG, as far as that can be known without one: up to the first of the user's steps."""
        source = stored_source(b"", _TYPICAL_JPEG, self.mode, self.exif, self._drop_alpha)
        places = {} if kernel.HAS_KERNEL else dict.fromkeys(range(DECODING, len(self._shared)), "Pillow")
        for steps in (self._shared, *self._views):
            places |= {number: "Python" for number, step in steps if isinstance(step, Hook)}
        try:
            plan = plan_view(source, self._shared, Rng(0), self._limits)
        except SampleError:
            plan = None
        if plan and plan.fused.first_outside is not None:
            places = (
                dict.fromkeys(range(plan.numbers[plan.fused.first_outside], plan.stopped_at + 1), "NumPy")
                | places
            )
        return describe_route(self._names, len(self._shared), places, None)

    def _start(
        self, settings: Settings, number: int, seed: int, payload: Payload, targets: Sequence[LoadTarget]
    ) -> Job:
        source = self.describe_source(payload)
        header = source.header
        plan = None if self.random else self._plans.get(header)
        if plan is None:
            plan = plan_view(source, self._shared, Rng(int(seed)), self._limits)
            if not self.random:
                if len(self._plans) >= _REMEMBERED_PLANS:
                    self._plans.clear()
                self._plans[header] = plan
        return Job(settings, number, Trace(), source, plan, [load(source) for load in targets])

    def _finish(self, jobs: list[_Started], results: list[Any]) -> None:
        tasks = [job.rendering.task for _, job, _ in jobs if job.rendering.task]
        render_all = self._seek_index.render if self._seek_index else kernel.render_all
        outcomes = render_all(tasks) if tasks else [kernel.NOT_TRIED] * len(jobs)
        for (place, job, planning), (failure, in_kernel, _) in zip(jobs, outcomes, strict=True):
            started, trace = perf_counter(), job.trace
            try:
                views = job.finish(failure is None or kernel.check_outcome(failure))
            except SampleError as error:
                results[place] = error
                continue
            route = (
                self._route(trace.places, job.rendering.source.header) if trace.places else self._kernel_route
            )
            decoding = planning + in_kernel + perf_counter() - started - trace.seconds
            if self._wrap:
                views = [(self._wrap(image), *targets) for image, *targets in views]
            results[place] = Decoded(views, decoding, trace.seconds, route)

    def _number(self, steps: list[Step], where: str) -> Pending:
        numbered = list(enumerate(steps, len(self._names)))
        self._names += [step._name() + where for step in steps]
        return numbered[::-1]

    def _route(self, places: dict[int, str], header: Header) -> str:
        key = (header.format, header.wide, *places.items())
        if (route := self._routes.get(key)) is None:
            route = self._routes[key] = describe_route(self._names, len(self._shared), places, header)
        return route


def _read_dtype(dtype: Any, any_number: bool) -> np.dtype:
    try:
        found = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or not (found in kernel.DTYPES or (any_number and found.kind in "buifc")):
        raise ArgumentError(f"dtype must be 'float32', 'float16' or 'uint8', not {dtype!r}")
    return found
