"""Datasets over a list of paths."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch

from imagedata import _opening
from imagedata._dataset import Adapter, Dataset, batch_getter, pipeline_of
from imagedata.transforms._containers import library_of

_ADAPTER = _opening.AdapterOptions(walk="if needed")


def translate(transform: Any) -> list[Any]:
    """Our steps for a transform of torchvision or timm, to pass as ``transform=`` of any dataset.

    Masks and objects follow them. A step without a translation runs as it is, with all that follow it. On a dataset
    with masks or objects, that is refused if one of those might move pixels.
    """
    from imagedata.torch._chains import translate_for_any_dataset  # only such transforms need torchvision

    return translate_for_any_dataset(transform)


def as_tensor(value: Any) -> Any:
    """Arrays and NumPy's numbers as tensors, without a copy. Anything else stays as it is."""
    if isinstance(value, list | tuple):  # such as polygons, or aligned images
        return type(value)(map(as_tensor, value))
    if isinstance(value, dict):  # a sample's objects
        return {name: as_tensor(each) for name, each in value.items()}
    return (
        torch.from_numpy(np.asarray(value)) if isinstance(value, np.ndarray | np.number | np.bool_) else value
    )


class TorchDataset(Adapter, torch.utils.data.Dataset):
    def __getitem__(self, i: SupportsIndex) -> Any:
        return self._fetch([i])[0]

    @batch_getter
    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        """Several samples, with their reads side by side."""
        return self._fetch(indices)

    def _translate(self, transform: Any, dataset: Dataset) -> Any:
        """torchvision's steps, which timm assigns, get a PIL image as they do in an ImageFolder."""
        if not any(library_of(cls) in ("torchvision", "timm") for cls in type(transform).__mro__):
            return transform
        has_targets = pipeline_of(dataset).samples.schema.targets
        return translate(transform) if has_targets else self._plan_chain(transform, dataset)

    def _plan_chain(self, transform: Any, dataset: Dataset) -> list[Any]:
        from imagedata.torch._chains import plan_chain  # only such transforms need torchvision

        plain = pipeline_of(dataset.with_transform(None)).decoder
        return plan_chain(transform, plain.mode, plain.dtype)

    def _fetch(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        raise NotImplementedError


class ImageDataset(TorchDataset):
    """Images as CHW tensors.

    Args:
        paths: A list file, a table, or a sequence of paths.
        root: Any source that `imagedata.open` takes.
        options: Those of `imagedata.open`.
    """

    def __init__(self, paths: Any, root: Any = ".", **options: Any) -> None:
        options.setdefault("label_field", [])
        self.dataset = _opening.open(root, paths, **options, _adapter=_ADAPTER)

    def _fetch(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        return [as_tensor(image) for image, _ in self.dataset.__getitems__(indices)]


class LabeledImageDataset(TorchDataset):
    """(image, label) as tensors.

    Args:
        pairs: A list file, a table, or a sequence of (path, label).
        root: Any source that `imagedata.open` takes.
        options: Those of `imagedata.open`.
    """

    def __init__(self, pairs: Any, root: Any = ".", **options: Any) -> None:
        self.dataset = _opening.open(root, pairs, **options, _adapter=_ADAPTER)
        self._require_labels()

    def _fetch(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        return [(as_tensor(image), as_tensor(label)) for image, label in self.dataset.__getitems__(indices)]
