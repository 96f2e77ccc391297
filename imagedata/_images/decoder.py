"""The decoder: plan what happens to one sample, then render it."""

import operator
import time
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from imagedata._errors import ArgumentError, SampleError
from imagedata._images import chain, hooks, kernel, modes
from imagedata._images.exif import upright
from imagedata._images.fused import Pass
from imagedata._images.header import Header, Payload
from imagedata._images.planner import Operation, Planner
from imagedata._images.reading import read_header, read_pixels
from imagedata._limits import Limits
from imagedata.transforms import Pillow
from imagedata.transforms._hooks import Wrap

_DEFAULT_LIMITS = Limits()
_REMEMBERED_PLANS = 1024


class Plan(NamedTuple):
    """What happens to one sample, up to the first of the user's callables."""

    shape: tuple[int, int, int] | None  # of the result; None where a callable makes it unknown
    header: Header
    first: Pass
    later: list[Operation]
    seed: int  # for the steps after a callable


class Decoder:
    """Turns payloads into transformed CHW arrays. Immutable, thread-safe, and pickles if the steps do.

    `like_torchvision` reads as ImageFolder's loader does (no EXIF turn, alpha dropped), and leaves a PIL
    image from the last step as it is. A bad image raises SampleError with cause and remedy, but no name.
    """

    def __init__(
        self,
        steps: Any,
        *,
        mode: str | None = "RGB",
        dtype: Any = "float32",
        limits: Limits = _DEFAULT_LIMITS,
        like_torchvision: bool = False,
    ) -> None:
        self.steps = tuple(steps) if isinstance(steps, list | tuple) else () if steps is None else (steps,)
        if mode not in ("RGB", "L", None):
            raise ArgumentError(f"mode must be 'RGB', 'L' or None (as stored), not {mode!r}")
        self.mode = mode
        self.dtype = _read_dtype(dtype, any_number=mode is None and not self.steps)
        self._limits = limits
        self._like_torchvision = like_torchvision

        steps = self.steps
        self._wrap = None
        if steps and isinstance(steps[-1], Wrap):
            steps, self._wrap = steps[:-1], steps[-1].fn
        chain.validate(steps, mode, self.dtype)
        self._segments = chain.split(steps)
        self.random = any(isinstance(step, chain.RANDOM) for step in steps)
        self.summary = chain.summarize(steps)
        self._plans: dict[Header, Plan] = {}  # without random steps, a plan follows from the header
        kernel.advise_once()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plans": {}}

    def plan(self, payload: Payload, seed: int) -> Plan:
        """Read the image's size and make every random choice, from the 64-bit `seed` alone."""
        header = read_header(payload, self._limits)
        if self.random:
            return self._plan(header, operator.index(seed))
        plan = self._plans.get(header)
        if plan is None:
            if len(self._plans) >= _REMEMBERED_PLANS:
                self._plans.clear()
            plan = self._plans[header] = self._plan(header, 0)
        return plan

    def render(self, payload: Payload, plan: Plan, out: np.ndarray | None = None) -> tuple[Any, float]:
        """The result, and the seconds spent after the fused pass.

        `out` receives the result if given. It has the decoder's dtype and `plan.shape`, which is not None.
        """
        if plan.shape and not plan.later:
            result = np.empty(plan.shape, self.dtype) if out is None else out
            self._run_first(payload, plan, result)
            return self._wrap(result) if self._wrap else result, 0.0

        straight_to_pillow = not plan.later and isinstance(self._segments[0].hook, Pillow)
        shape = plan.first.shape
        image = hooks.interleaved_bytes(shape) if straight_to_pillow else np.empty(shape, np.float32)
        self._run_first(payload, plan, image)
        started = time.perf_counter()
        result = self._run_rest(image, plan, out)
        return self._wrap(result) if self._wrap else result, time.perf_counter() - started

    def _plan(self, header: Header, seed: int) -> Plan:
        mode = self.mode
        if mode and header.channels > 4:
            raise SampleError(
                f"the image has {header.channels} channels, so it has no {mode} form. Pass mode=None to get "
                "them all, or check that raw_shape is (height, width, channels)"
            )
        channels = len(mode) if mode else header.channels
        if self._orientation(header) > 4:
            planner = Planner((channels, header.width, header.height), seed, self._limits)
        else:
            planner = Planner((channels, header.height, header.width), seed, self._limits)
        planner.bounded = not header.wide
        if not mode:
            planner.wide, planner.indexed = header.wide, header.mode in ("P", "PA", "1")
        calls, hook = self._segments[0]
        for method, argument in calls:
            method(planner, argument)
        if isinstance(hook, Pillow):
            planner.require_byte_range("Pillow")
        shape = planner.shape if hook is None else None
        return Plan(shape, header, planner.first, planner.later, planner.draws.state)

    def _orientation(self, header: Header) -> int:
        return header.orientation if self.mode and not self._like_torchvision else 1

    def _run_first(self, payload: Payload, plan: Plan, out: np.ndarray) -> None:
        _, header, fused, _, _ = plan
        orientation = self._orientation(header)
        drop_alpha = self._like_torchvision
        fits_kernel = (
            kernel.HAS_KERNEL and fused.interpolation in kernel.FILTERS and out.dtype in kernel.DTYPES
        )
        # The kernel gives one channel or three, so alpha, CMYK and palettes come as stored only from Pillow.
        from_file = fits_kernel and header.native and (self.mode or header.mode in ("L", "RGB"))
        if from_file and kernel.render(payload, fused, orientation, drop_alpha, header, out):
            return
        pixels = read_pixels(payload, header, self.mode, self._like_torchvision)
        if fits_kernel and pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3):
            kernel.render(pixels, fused, orientation, drop_alpha, header, out)
            return
        if not self.mode and not fused.affine:
            modes.check_fits(pixels, out.dtype)
        fused.run(upright(pixels, orientation), out)

    def _run_rest(self, image: Any, plan: Plan, out: np.ndarray | None) -> Any:
        later, seed = plan.later, plan.seed
        for index, (calls, hook) in enumerate(self._segments):
            if index and calls:
                image = hooks.as_array(image)
                planner = Planner(image.shape, seed, self._limits)
                planner.bounded = isinstance(self._segments[index - 1].hook, Pillow)
                for method, argument in calls:
                    method(planner, argument)
                # The first pass copies, so no operation overwrites an array that the user's code keeps.
                later, seed = [planner.first, *planner.later], planner.draws.state
            for operation in later:
                image = operation(image)
            later = []
            if hook is not None:
                image = hooks.call(hook, image, last=index == len(self._segments) - 1)

        if isinstance(self._segments[-1].hook, Pillow):
            if self._like_torchvision or not isinstance(image, Image.Image):
                return image
            image = hooks.as_array(image)
        if plan.header.wide and not self.mode:
            modes.check_fits(image, self.dtype)
        out = np.empty(image.shape, self.dtype) if out is None else out
        modes.store(image, out)
        return out


def _read_dtype(dtype: Any, any_number: bool) -> np.dtype:
    try:
        found = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or not (found in kernel.DTYPES or (any_number and found.kind in "buifc")):
        raise ArgumentError(f"dtype must be 'float32', 'float16' or 'uint8', not {dtype!r}")
    return found
