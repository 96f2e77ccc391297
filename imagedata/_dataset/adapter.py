"""What the frameworks' dataset classes have in common."""

from typing import Any

from imagedata._call_stack import warn_user
from imagedata._dataset.customising import GuardedAttributes, advise_on_dataset, overrides, subclass_reads
from imagedata._dataset.dataset import Dataset, pipeline_of
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._stats import Stats


class Adapter(GuardedAttributes):
    """A framework's view of `dataset`."""

    dataset: Dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def stats(self) -> Stats:
        """Where the time went, in all workers. It unpacks as (mean seconds, count)."""
        return self.dataset.stats()

    @property
    def transform(self) -> Any:
        """Assigning replaces the steps, unless a subclass reads this attribute in order to apply it itself."""
        if "transform" in vars(self):
            return vars(self)["transform"]
        return self.dataset.transform or None

    @transform.setter
    def transform(self, transform: Any) -> None:
        vars(self)["transform"] = transform
        if subclass_reads(self, "transform"):
            return
        if "dataset" in vars(self):
            self.dataset = self.dataset.with_transform(self._translate(transform))
        elif transform is not None:
            warn_user("A transform that is assigned before __init__ has no effect. Pass it as transform=.")

    def _translate(self, transform: Any) -> Any:
        """Our steps for what was assigned to `transform`."""
        return transform

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        if "dataset" not in vars(self):
            return None
        return advise_on_dataset(self, name, value, lambda: self.dataset.labels)

    def _require_labels(self) -> None:
        if self.dataset.labels is None and not pipeline_of(self.dataset).samples.schema.targets:
            raise ArgumentError("pairs holds paths without labels. Add them, or use ImageDataset.")

    def _is_customised(self) -> bool:
        """Whether the samples differ from those of `dataset`, so that they must not be fetched past this."""
        return overrides(self, "__getitem__", "__getitems__", "get_example", "__len__")


def unwrap_dataset(dataset: Any, taker: str) -> Dataset:
    """The Dataset behind what a user hands to `taker`."""
    bypass = (
        f"{taker} takes a dataset of imagedata, whose samples it reads itself. It would bypass the code that "
        f"this {type(dataset).__name__} adds. Use subset() and with_transform(), or the framework's own loader."
    )
    if isinstance(dataset, Dataset):
        if overrides(dataset, "__getitem__", "__getitems__", "__len__"):
            warn_user(bypass.replace("would bypass", "bypasses"))
        return dataset
    if isinstance(dataset, Adapter) and not dataset._is_customised():
        return dataset.dataset
    raise ArgumentTypeError(bypass)
