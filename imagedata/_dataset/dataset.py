"""The dataset that ``imagedata.open`` gives."""

import functools
import operator
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
from PIL import Image

from imagedata._dataset import contact_sheet, splitting
from imagedata._dataset.annotations import find_objects
from imagedata._dataset.buffers import Buffers
from imagedata._dataset.customising import GuardedAttributes, advise_on_dataset, batch_getter
from imagedata._dataset.pipeline import Pipeline
from imagedata._dataset.sizes import find_sizes
from imagedata._dataset.skipping import Skipper
from imagedata._errors import ArgumentError, ArgumentTypeError, SampleIndexError
from imagedata._formats import raw
from imagedata._images import Slot
from imagedata._stats import Stats


def draw_seed() -> int:
    """A seed for one sample's random steps. It comes from Python's `random`, which ``fork`` and torch's workers
    reseed.
    """
    return random.getrandbits(64)


class Dataset(GuardedAttributes):
    """Images with their labels, by index. Made by `imagedata.open`.

    Thread-safe and fork-safe, and it pickles small enough to send to another host.
    """

    def __init__(self, pipeline: Pipeline, seed: Callable[[], int] = draw_seed) -> None:
        self._pipeline, self._samples = pipeline, pipeline.samples
        self._seed = seed
        self._buffers = Buffers()
        self._skipper = Skipper(pipeline)

    def __len__(self) -> int:
        return self._pipeline.count

    def __getitem__(self, i: SupportsIndex) -> tuple[Any, Any]:
        """The image as a CHW array, and its label, which is -1 where there is none."""
        return self._fetch_samples([i])[0]

    @batch_getter
    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[tuple[Any, Any]]:
        """Several samples, with their reads side by side. PyTorch's DataLoader calls this."""
        return self._fetch_samples(indices)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        # Without this, an IndexError from a user's step would end a loop in silence.
        return (self[i] for i in range(len(self)))

    def _fetch_samples(self, indices: Sequence[SupportsIndex]) -> list[tuple[Any, Any]]:
        pipeline = self._pipeline
        asked = [self._check_index(i) for i in indices]
        seeds = [self._seed() for _ in asked] if pipeline.random else [0] * len(asked)
        decoded = self._skipper.fetch(asked, seeds, self._allocate_images if len(asked) > 1 else None)
        return list(map(pipeline.make_pair, decoded))

    def _allocate_images(
        self, numbers: Sequence[int], slot: Slot, shape: tuple[int, ...] | None, dtype: np.dtype
    ) -> list[np.ndarray] | None:
        return None if shape is None else [self._buffers.take_image(shape, dtype) for _ in numbers]

    def _check_index(self, i: SupportsIndex) -> int:
        try:
            number = operator.index(i)
        except TypeError:
            raise ArgumentTypeError(
                f"a dataset takes an integer index, not {type(i).__name__}. For several samples, call subset()."
            ) from None
        count = self._pipeline.count
        if not -count <= number < count:
            raise SampleIndexError(f"{self._samples.name} has {count:,} samples, so none at {number}.")
        return number % count

    @property
    def classes(self) -> list[str] | None:
        """The class names in index order, if the labels have names."""
        classes = self._samples.classes
        return classes and list(classes)

    @functools.cached_property
    def labels(self) -> np.ndarray | None:
        """All labels as a read-only array, or None if there are none. No image is read."""
        if not self._samples.schema.labels.exist:
            return None
        labels = self._samples.labels()
        labels.flags.writeable = False
        return labels

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Each image's height and width before any step, as a read-only array. No image is decoded.

        They come from the annotations or the columns "height" and "width", or else from the images' headers.
        """
        sizes = find_sizes(self._pipeline)
        sizes.flags.writeable = False
        return sizes

    @property
    def columns(self) -> list[str]:
        """The names of the other columns of the list, the records, or the files beside the images."""
        return self._samples.column_names

    def column(self, name: str | int) -> np.ndarray:
        """One column, in this dataset's order. It is read on first use. A gap is NaN among numbers, else None."""
        return self._samples.column(str(name), np.arange(len(self)))

    @property
    def indices(self) -> np.ndarray:
        """Where these samples stand in the dataset that ``open`` gave."""
        return self._samples.to_positions(np.arange(len(self))).astype(np.int64)

    @property
    def transform(self) -> tuple[Any, ...]:
        """The steps. To change them, call `with_transform`."""
        return self._pipeline.steps

    @transform.setter
    def transform(self, steps: Any) -> None:
        raise AttributeError(
            "a Dataset's transform cannot be assigned. Call with_transform(steps), which gives a new dataset. For code "
            "that assigns it, such as timm's create_loader, use imagedata.torch.ImageFolder(source)."
        )

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        return advise_on_dataset(self, name, value, lambda: self.labels)

    def key(self, i: SupportsIndex) -> str:
        """The sample's path inside the source."""
        return self._samples.key(self._check_index(i))

    def annotations(self, i: SupportsIndex) -> dict[str, Any]:
        """The sample's objects before any step, as its label holds them. The image is not decoded."""
        return find_objects(self._pipeline, self._check_index(i))

    def read_bytes(self, i: SupportsIndex) -> bytes:
        """The encoded image as stored. Raw pixels come as a PNG, or as .npy where a PNG cannot hold them."""
        return raw.encode_losslessly(self._pipeline.payload(self._check_index(i)))

    def subset(self, indices: Iterable[SupportsIndex] | slice) -> "Dataset":
        """A dataset of these samples, in this order. A mask of booleans works too."""
        count = len(self)
        if isinstance(indices, slice):
            indices = range(count)[indices]
        chosen = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
        if chosen.dtype == bool and chosen.shape == (count,):
            chosen = np.flatnonzero(chosen)
        if chosen.ndim != 1 or (len(chosen) and chosen.dtype.kind not in "iu"):
            raise ArgumentTypeError(f"subset takes a sequence of integers, or a mask of {count:,} booleans.")
        for extreme in (chosen.min(), chosen.max()) if len(chosen) else ():
            self._check_index(extreme)
        return Dataset(self._pipeline.subset(chosen.astype(np.int64) % max(count, 1)), self._seed)

    def split(self, fraction: float, seed: int = 0, *, groups: Any = None) -> tuple["Dataset", "Dataset"]:
        """Two subsets without a sample in common. The first gets `fraction` of each class.

        `groups` is a column's name, or a value for each sample. Samples with the same value stay on one side.
        """
        if not 0 < fraction < 1:
            raise ArgumentError(f"fraction must lie between 0 and 1, not {fraction!r}")
        if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
            raise ArgumentError(f"seed must be an integer from 0 to 2**32 - 1, not {seed!r}")
        if groups is None:
            first = splitting.split_stratified(self.labels, len(self), fraction, seed)
        else:
            if isinstance(groups, str | int):
                groups = self._samples.column(str(groups), np.arange(len(self)), "groups")
            groups = splitting.check_groups(np.asarray(groups), len(self))
            first = splitting.split_by_groups(self.labels, groups, fraction, seed)
        return self.subset(first), self.subset(~first)

    def with_transform(self, steps: Any) -> "Dataset":
        """A dataset of the same samples with these steps in place of the present ones."""
        return Dataset(self._pipeline.with_steps(steps), self._seed)

    def preview(self, count: int = 24, *, seed: int = 0) -> Image.Image:
        """A contact sheet of `count` random samples after the transform, with their labels and keys."""
        if count < 1 or not len(self):
            raise ArgumentError("a preview needs at least one sample")
        return contact_sheet.draw_contact_sheet(self._pipeline, count, seed)

    def stats(self) -> Stats:
        """Where the time went, over all datasets made from this ``open``, and their copies on this host."""
        return self._pipeline.stats()

    def close(self) -> None:
        """End the connections and client processes of this ``open``. Reading again starts new ones."""
        for source in self._samples.sources:
            source.close()
        self._buffers.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("labels", "sizes")}

    def __repr__(self) -> str:
        samples = self._samples
        labels = samples.schema.label_name
        steps = f", transform={list(self.transform)}" if self.transform else ""
        return f"<Dataset {samples.name}: {samples.summary.format}, {len(self):,} samples, {labels}{steps}>"


def pipeline_of(dataset: Dataset) -> Pipeline:
    """The pipeline behind a Dataset. It is the rest of the library's interface to it, and is not shown to users."""
    return dataset._pipeline


def skipper_of(dataset: Dataset) -> Skipper:
    """The dataset's own Skipper, for an adapter that picks its samples itself."""
    return dataset._skipper
