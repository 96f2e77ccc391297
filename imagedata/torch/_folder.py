"""A drop-in for torchvision's ImageFolder."""

import copy
import functools
import operator
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch

from imagedata import _opening
from imagedata._dataset import Dataset, advise_on_dataset, overrides, pipeline_of, skipper_of
from imagedata._errors import ArgumentError, SourceNotFoundError, printable
from imagedata._formats.field_names import quote
from imagedata.torch._datasets import TorchDataset

SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_EDIT_SAMPLES = "Samples and their labels come from the list `samples`, so change that first."
_USERS_LOADER_ROUTE = "Python: loader, transform. First outside the kernel: loader"


def _seed_from_torch() -> int:
    return int(torch.randint(2**63 - 1, ()))


class ImageFolder(TorchDataset):
    """torchvision's arguments, attributes and results, for any `root` that `imagedata.open` takes.

    Its rules hold where they differ from ours: classes sort as text, EXIF and alpha are ignored, and
    random steps are seeded from torch. `options` are those of `imagedata.open`.
    """

    _targets: Any = None
    _unedited_targets: Any = None

    def __init__(
        self,
        root: Any,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        loader: Callable[[str], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
        **options: Any,
    ) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.extensions = None if is_valid_file else SUFFIXES
        self.target_transform = target_transform
        adapter = _opening.AdapterOptions(
            sort_as_text=True,
            subfolder_suffixes=self.extensions or (),
            decoder={"exif": False, "drop_alpha": True},
            draw_seed=_seed_from_torch,
        )
        self.dataset = _opening.open(root, **options, _adapter=adapter)
        if is_valid_file:
            self.dataset = self.dataset.subset([bool(is_valid_file(path)) for path in self._paths()])
        self._loader: Callable[[str], Any] | None = None
        self.loader = loader
        self.transform = transform
        self._label_classes(is_valid_file, allow_empty)

    def _label_classes(self, is_valid_file: Any, allow_empty: bool) -> None:
        samples = pipeline_of(self.dataset).samples
        labels, name = self.dataset.labels, samples.name
        if labels is None or labels.dtype.kind not in "iu" or labels.ndim > 1:
            raise SourceNotFoundError(
                f"{name} has no class folders or class labels. Use imagedata.open for it."
            )
        named = self.dataset.classes
        self.classes = named or [str(label) for label in range(int(labels.max(initial=-1)) + 1)]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self._found = self.classes
        if overrides(self, "find_classes", "make_dataset"):
            self.classes, self.class_to_idx = self.find_classes(self.root)
            choice = {
                "extensions": self.extensions,
                "is_valid_file": is_valid_file,
                "allow_empty": allow_empty,
            }
            self.samples = self.imgs = self.make_dataset(self.root, class_to_idx=self.class_to_idx, **choice)
            self.targets = [label for _, label in self.samples]
            return
        in_folders = named and not samples.summary.has_records
        empty = [self.classes[label] for label in np.setdiff1d(np.arange(len(self.classes)), labels)]
        if in_folders and empty and not allow_empty:
            raise SourceNotFoundError(
                f"{name}: found no valid file for the classes {quote(empty)}. Pass allow_empty=True to keep them."
            )

    def find_classes(self, directory: Any) -> tuple[list[str], dict[str, int]]:
        """Override this to drop or renumber classes, as with torchvision."""
        return list(self.classes), dict(self.class_to_idx)

    def make_dataset(
        self, directory: Any, class_to_idx: dict[str, int], *_: Any, **__: Any
    ) -> list[tuple[str, Any]]:
        """Override this to choose or relabel samples, as with torchvision."""
        named = ((path, self._found[label]) for path, label in self._list_samples())
        return [(path, class_to_idx[name]) for path, name in named if name in class_to_idx]

    @property
    def transforms(self) -> Any:
        from torchvision.datasets.vision import StandardTransform

        both = self.transform, self.target_transform
        return StandardTransform(*both) if any(both) else None

    @property
    def transform(self) -> Callable[[Any], Any] | None:
        """Assigning or editing it takes effect, also where a subclass reads it."""
        return vars(self)["transform"]

    @transform.setter
    def transform(self, transform: Callable[[Any], Any] | None) -> None:
        if self._dataset is not None:  # a subclass may assign it before it calls __init__
            self._set_steps(transform)
        self.__dict__["transform"] = transform

    def _translate(self, transform: Any, dataset: Dataset) -> Any:
        return self._plan_chain(transform, dataset)

    @property
    def loader(self) -> Any:
        """Gives the PIL image for a path in `samples`. One of the user's own takes the kernel's place."""
        return self._loader or self._load_pil_image

    @loader.setter
    def loader(self, loader: Callable[[str], Any] | None) -> None:
        from torchvision.datasets.folder import default_loader, pil_loader

        self._loader = None if loader in (default_loader, pil_loader) else loader
        if self._loader and len(self.dataset) and not os.path.isfile(self._path(0)):
            raise ArgumentError(
                "loader= opens local files, and this root has none. Do its work in transform=."
            )

    # These lists are made only for those who ask. Once `samples` exists it rules, since programs edit it.

    @functools.cached_property
    def samples(self) -> list[tuple[str, Any]]:
        return self._list_samples()

    @functools.cached_property
    def imgs(self) -> list[tuple[str, Any]]:
        return self.samples

    @property
    def targets(self) -> list[Any]:
        if self._targets is None:
            self._targets = np.asarray(self.dataset.labels).tolist()
            self._unedited_targets = list(self._targets)
        return self._targets

    @targets.setter
    def targets(self, targets: Any) -> None:
        self._targets, self._unedited_targets = targets, copy.deepcopy(targets)

    def __len__(self) -> int:
        return len(vars(self).get("samples", self.dataset))

    def __repr__(self) -> str:
        return f"<ImageFolder of {self.dataset!r}>"

    def _fetch(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        if self._loader:
            pairs = [
                (self._load_with_users_loader(path), target)
                for path, target in (self.samples[i] for i in indices)
            ]
        elif "samples" in vars(self):
            pairs = self._fetch_from_samples(list(map(operator.index, indices)))
        else:
            pairs = [(image, int(label)) for image, label in self.dataset.__getitems__(indices)]
        if self._targets is not None:
            self._refuse_edited_targets(indices)
        return [(image, (self.target_transform or _identity)(target)) for image, target in pairs]

    def _refuse_edited_targets(self, indices: Iterable[SupportsIndex]) -> None:
        """Raise if an item of `targets` was changed in place, and `samples` was not changed to match."""
        targets, unedited = self._targets, self._unedited_targets
        count = min(len(targets), len(unedited), len(self))
        for i in map(operator.index, indices):
            if (
                0 <= i < count
                and _differ(targets[i], unedited[i])
                and _differ(targets[i], self.samples[i][1])
            ):
                raise ArgumentError(f"targets[{i}] was changed, which changes no label. {_EDIT_SAMPLES}")

    def _load_with_users_loader(self, path: str) -> Any:
        pipeline, started = pipeline_of(self.dataset), time.perf_counter()
        image, loaded = self.loader(path), time.perf_counter()
        image = (self.transform or _identity)(image)
        detour = time.perf_counter() - loaded, _USERS_LOADER_ROUTE
        pipeline.counters.add_samples(0, [loaded - started], pipeline.decoder.signature, "", [detour])
        return image

    def _fetch_from_samples(self, indices: list[int]) -> list[tuple[Any, Any]]:
        """A skipped sample's substitute comes from `samples` too."""
        samples, is_random = self.samples, pipeline_of(self.dataset).random
        seeds = [_seed_from_torch() if is_random else 0 for _ in indices]
        decoded = skipper_of(self.dataset).fetch(
            indices, seeds, count=len(samples), index_of=lambda i: self._index_of(samples[i][0])
        )
        return [(views[0][0], samples[i][1]) for i, views in decoded]

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        if name not in ("labels", "targets", "imgs") or "class_to_idx" not in vars(self):
            return None
        if name == "imgs":
            is_same = value == self.samples
        else:
            is_same = not advise_on_dataset(self, name, value, lambda: [label for _, label in self.samples])
        return None if is_same else _EDIT_SAMPLES

    def _is_customised(self) -> bool:
        if self._targets is not None:
            self._refuse_edited_targets(range(len(self)))
        edited = "samples" in vars(self) and self.samples != self._list_samples()
        return bool(edited or self._loader or self.target_transform) or super()._is_customised()

    def _load_pil_image(self, path: str) -> Any:
        from imagedata.torch._chains import plan_chain

        return self.dataset.with_transform(plan_chain(None))[self._index_of(path)][0]

    def _path(self, i: int) -> str:
        key = self.dataset.key(i)
        return os.path.join(self.root, key) if isinstance(self.root, str | os.PathLike) else key

    def _paths(self) -> list[str]:
        return list(map(self._path, range(len(self.dataset))))

    def _list_samples(self) -> list[tuple[str, Any]]:
        return list(zip(self._paths(), np.asarray(self.dataset.labels).tolist(), strict=True))

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        return {path: i for i, path in enumerate(self._paths())}

    def _index_of(self, path: Any) -> int:
        if (i := self._indices.get(os.fspath(path))) is None:
            raise SourceNotFoundError(
                f"{printable(str(path))} is not under this root. Join datasets with torch's ConcatDataset."
            )
        return i


def _differ(first: Any, second: Any) -> bool:
    return first is not second and not np.array_equal(first, second)


def _identity(value: Any) -> Any:
    return value
