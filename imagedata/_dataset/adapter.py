"""What the frameworks' dataset classes have in common."""

from typing import Any

from imagedata._dataset.customising import GuardedAttributes, advise_on_dataset, overrides, subclass_reads
from imagedata._dataset.dataset import Dataset, pipeline_of
from imagedata._dataset.edits import Snapshot
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._stats import Stats


class Adapter(GuardedAttributes):
    """Presents `dataset` as a framework expects it."""

    _dataset: Dataset | None = None  # until __init__ has opened it
    _snapshot: Snapshot | None = None  # of the assigned transform

    @property
    def dataset(self) -> Dataset:
        """The underlying Dataset, with the steps of `transform` as it stands now."""
        if self._snapshot and self._snapshot.is_outdated():
            self._set_steps(vars(self)["transform"])
        if self._dataset is None:
            raise AttributeError(f"this {type(self).__name__} has no dataset until its __init__ has run")
        return self._dataset

    @dataset.setter
    def dataset(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def stats(self) -> Stats:
        """Where the time went, in all workers. It unpacks as (mean seconds, count)."""
        return self.dataset.stats()

    @property
    def transform(self) -> Any:
        """Assigning or editing it replaces the steps, unless a subclass applies this attribute itself."""
        if "transform" in vars(self):
            return vars(self)["transform"]
        return self.dataset.transform or None

    @transform.setter
    def transform(self, transform: Any) -> None:
        if transform is not None and self._dataset is None and not subclass_reads(self, "transform"):
            raise AttributeError("a transform cannot be assigned before __init__. Pass it as transform=.")
        if self._dataset is not None and not subclass_reads(self, "transform"):
            self._set_steps(transform)
        vars(self)["transform"] = transform

    def _set_steps(self, transform: Any) -> None:
        assert self._dataset is not None
        self._dataset = self._dataset.with_transform(self._translate(transform, self._dataset))
        self._snapshot = Snapshot(transform)

    def _translate(self, transform: Any, dataset: Dataset) -> Any:
        """Our steps for what was assigned to `transform`."""
        return transform

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        if self._dataset is None:
            return None
        return advise_on_dataset(self, name, value, lambda: self.dataset.labels)

    def _require_labels(self) -> None:
        if self.dataset.labels is None and not pipeline_of(self.dataset).samples.schema.annotations:
            raise ArgumentError("pairs holds paths without labels. Add them, or use ImageDataset.")

    def _is_customised(self) -> bool:
        """Whether the samples differ from those of `dataset`, so that they must not be fetched past this."""
        return overrides(self, "__getitem__", "__getitems__", "get_example", "__len__")


def unwrap_dataset(dataset: Any, taker: str) -> Dataset:
    """The Dataset behind what a user hands to `taker`."""
    if isinstance(dataset, Dataset) and not overrides(dataset, "__getitem__", "__getitems__", "__len__"):
        return dataset
    if isinstance(dataset, Adapter) and not dataset._is_customised():
        return dataset.dataset
    raise ArgumentTypeError(
        f"{taker} takes a dataset of imagedata, whose samples it reads itself. It would bypass the code that "
        f"this {type(dataset).__name__} adds. Use subset() and with_transform(), or the framework's own loader."
    )
