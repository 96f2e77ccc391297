"""What torchvision would be holding at some point of a chain, and the steps that change only that."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from imagedata import transforms as T


class Form(NamedTuple):
    dtype: Any = None  # None for a PIL image, a tensor's dtype, or np.uint8 for an array
    scaled: bool = False  # divided by 255
    normalize: T.Normalize | None = None
    tv_image: bool = False
    in_floats: bool = False  # our steps have left bytes too, so that values mean the same on both sides

    def scaling(self) -> T.Normalize:
        """The step that takes our values to those of a float tensor."""
        return self.normalize or T.Normalize(0, 1, 255 if self.scaled else 1)


def timm_name(step: Any) -> str | None:
    """The name of a class of timm's own, which is told without importing timm."""
    return type(step).__name__ if type(step).__module__.startswith("timm.data.") else None


def convert(step: Any, form: Form) -> Form | None:
    """The form after a step that changes only type or scale, or None for any other."""
    kind, in_timm = type(step), timm_name(step)
    if form.dtype is np.uint8:
        return None
    if kind is v2.ToImage:
        return form._replace(dtype=form.dtype or torch.uint8, tv_image=True)
    if kind is v2.ToPureTensor:
        return form._replace(tv_image=False)
    if form.dtype is None:
        if kind in (v1.PILToTensor, v2.PILToTensor) or in_timm == "MaybePILToTensor":
            return Form(torch.uint8)
        to_floats = kind in (v1.ToTensor, v2.ToTensor) or in_timm == "MaybeToTensor"
        if to_floats and torch.get_default_dtype() == torch.float32:
            return Form(torch.float32, scaled=True)
        return Form(np.uint8) if in_timm == "ToNumpy" else None
    if in_timm in ("MaybeToTensor", "MaybePILToTensor"):
        return form
    if form.tv_image and not isinstance(step, v2.Transform):
        return None
    if kind in (v2.ToDtype, v1.ConvertImageDtype, v2.ConvertImageDtype):
        if step.dtype == form.dtype:
            return form
        if step.dtype == torch.float32:
            return form._replace(dtype=torch.float32, scaled=kind is not v2.ToDtype or step.scale)
    if kind in (v1.Normalize, v2.Normalize) and form.dtype == torch.float32 and not form.normalize:
        return form._replace(normalize=T.Normalize(step.mean, step.std, 255 if form.scaled else 1))
    return None
