"""What the frameworks' dataset classes have in common."""

from typing import Any

from imagedata._dataset.dataset import Dataset
from imagedata._errors import ArgumentTypeError
from imagedata._stats import Stats


class Adapter:
    """A framework's view of `dataset`."""

    dataset: Dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def stats(self) -> Stats:
        """Where the time went, in all workers. It unpacks as (mean seconds, count)."""
        return self.dataset.stats()

    def _overrides(self, *methods: str) -> bool:
        """Whether a user's subclass has its own version of one of these."""
        ours = ("imagedata.", "chainer.", "torch.")
        users = [cls for cls in type(self).__mro__ if not cls.__module__.startswith(ours)]
        return any(name in vars(cls) for cls in users for name in methods)

    def _is_customised(self) -> bool:
        """Whether the samples differ from those of `dataset`, so that they must not be fetched past this."""
        return self._overrides("__getitem__", "get_example", "__len__")


def unwrapped(dataset: Any, taker: str) -> Dataset:
    """The Dataset behind what a user hands to `taker`."""
    if isinstance(dataset, Dataset):
        return dataset
    if isinstance(dataset, Adapter) and not dataset._is_customised():
        return dataset.dataset
    raise ArgumentTypeError(
        f"{taker} takes a dataset of imagedata, whose samples it reads itself. It would bypass the code that "
        f"this {type(dataset).__name__} adds. Use subset() and with_transform(), or the framework's own loader."
    )
