"""The type and scale that torchvision's image would have at some point of a chain, and the steps that change only
those.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from imagedata import transforms as T


class ImageState(NamedTuple):
    dtype: Any = None  # None for a PIL image, a tensor's dtype, or np.uint8 for an array
    scaled: bool = False  # divided by 255
    normalize: T.Normalize | None = None
    tv_image: bool = False
    in_floats: bool = False  # whether our image is floats by now too, on the same scale as torchvision's

    @property
    def image_type(self) -> type:
        """As version 2 looks it up in a dict of fills or dtypes."""
        return tv_tensors.Image if self.tv_image else Image.Image if self.dtype is None else torch.Tensor

    def make_scaling_step(self) -> T.Normalize:
        """The step that takes our values to those of a float tensor."""
        return self.normalize or T.Normalize(0, 1, 255 if self.scaled else 1)


def timm_name(step: Any) -> str | None:
    """The name of a class of timm's own, which is told without importing timm."""
    return type(step).__name__ if type(step).__module__.startswith("timm.data.") else None


def convert(step: Any, state: ImageState) -> ImageState | None:
    """The state after a step that changes only type or scale, or None for any other step."""
    kind, in_timm = type(step), timm_name(step)
    if state.dtype is np.uint8:
        return None
    if kind is v2.ToImage:
        return state._replace(dtype=state.dtype or torch.uint8, tv_image=True)
    if kind is v2.ToPureTensor:
        return state._replace(tv_image=False)
    if state.dtype is None:
        if kind in (v1.PILToTensor, v2.PILToTensor) or in_timm == "MaybePILToTensor":
            return ImageState(torch.uint8)
        to_floats = kind in (v1.ToTensor, v2.ToTensor) or in_timm == "MaybeToTensor"
        if to_floats and torch.get_default_dtype() == torch.float32:
            return ImageState(torch.float32, scaled=True)
        return ImageState(np.uint8) if in_timm == "ToNumpy" else None
    if in_timm in ("MaybeToTensor", "MaybePILToTensor"):
        return state
    if state.tv_image and not isinstance(step, v2.Transform):
        return None
    if kind in (v2.ToDtype, v1.ConvertImageDtype, v2.ConvertImageDtype):
        dtype = step.dtype
        if isinstance(dtype, dict):
            if dtype.get(tv_tensors.Mask) not in (None, torch.int64):  # ours have the dataset's label_dtype
                return None
            dtype = dtype.get(state.image_type, dtype.get("others", "missing")) or state.dtype
        if dtype == state.dtype:
            return state
        if dtype == torch.float32:
            return state._replace(dtype=torch.float32, scaled=kind is not v2.ToDtype or step.scale)
    if kind in (v1.Normalize, v2.Normalize) and state.dtype == torch.float32 and not state.normalize:
        return state._replace(normalize=T.Normalize(step.mean, step.std, 255 if state.scaled else 1))
    return None
