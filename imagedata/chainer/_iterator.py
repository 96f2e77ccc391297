"""Chainer's iterator interface over our Loader."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from imagedata._dataset import unwrap_dataset
from imagedata._errors import ArgumentError, SampleError
from imagedata._loader import Loader
from imagedata._sampling import Cursor, Epochs
from imagedata.chainer._datasets import ChainerDataset
from imagedata.chainer._importing import chainer

_STATE_BYTES = {1: 256, 2: 1 << 14}  # by version: serializers restore an array only into one of the same size


class _Loader(Loader):
    @property
    def epochs(self) -> Epochs:
        return self._epochs

    @property
    def gives_pairs(self) -> bool:
        return self._fields == ("images", "labels")


class Iterator(chainer.dataset.Iterator):
    """In place of SerialIterator, with threads. No batch spans two epochs, so an epoch's last may be short.

    Args:
        dataset: One of ours, or a part of one from ``split_dataset`` or ``scatter_dataset``.
        batch_size: Examples per batch on this rank.
        repeat: Go on from epoch to epoch.
        shuffle: By default, yes.
        options: Those of `imagedata.Loader`, such as ``distributed=True`` under ChainerMN.
    """

    previous_epoch_detail: float | None

    def __init__(
        self, dataset: Any, batch_size: int, repeat: bool = True, shuffle: bool | None = None, **options: Any
    ) -> None:
        self._batches: Any = None
        self.dataset = dataset
        self.batch_size = batch_size
        self.repeat = repeat
        base, chosen = _unwrap_subsets(dataset)
        self._make_example: Callable[..., Any] = (
            base._make_example if isinstance(base, ChainerDataset) else _make_example
        )
        if chosen is not None:
            base = unwrap_dataset(base, "Iterator").subset(chosen)
            # A SubDataset may be this rank's share already, so do not warn that it is not sharded.
            if not options.keys() & {"distributed", "rank", "world_size"}:
                options |= {"rank": 0, "world_size": 1}
        self._loader = _Loader(base, batch_size, shuffle=shuffle is None or shuffle, **options)
        self._epochs = self._loader.epochs
        if repeat and not len(self._loader):
            raise ArgumentError("this rank has no batch to repeat. Pass even=True, or leave out drop_last.")
        self.reset()

    def __next__(self) -> list[Any]:
        if not self.repeat and self.epoch:
            raise StopIteration
        before, epoch = self.epoch_detail, self.epoch
        while (batch := self._next_in_epoch()) is None:
            if not self.repeat:
                raise StopIteration
            if self.epoch > epoch + 1:
                raise SampleError("every sample of an epoch was bad. Run imagedata verify for the causes.")
        self.previous_epoch_detail, self.is_new_epoch = before, self.epoch > epoch
        if isinstance(batch, dict):
            return [dict(zip(batch, each, strict=True)) for each in zip(*batch.values(), strict=True)]
        examples = zip(*batch, strict=True)
        return (
            [self._make_example(*each) for each in examples] if self._loader.gives_pairs else list(examples)
        )

    def _next_in_epoch(self) -> Any:
        """The next batch, or None. The epoch ends with its last batch, as Chainer expects, and not at the next call."""
        self._batches = self._batches or iter(self._loader)
        cursor = self._epochs.cursor
        try:
            batch = next(self._batches, None)
        except BaseException:
            self._batches, cursor.used = None, False  # so that another call goes on from the same place
            raise
        if batch is None or not self._epochs.samples(cursor.position):
            self._batches = None
            self._epochs.finish(cursor)
        return batch

    @property
    def epoch(self) -> int:
        return self._epochs.cursor.epoch

    @property
    def epoch_detail(self) -> float:
        return self.epoch + self._epochs.cursor.position / max(self._epochs.count, 1)

    def serialize(self, serializer: Any) -> None:
        """A snapshot from any rank resumes on any number of ranks."""
        state = self._loader.state_dict()
        text = json.dumps(state).encode().ljust(_STATE_BYTES[state["version"]])
        stored = serializer("state", np.frombuffer(text, np.uint8).copy()).tobytes()
        if isinstance(serializer, chainer.Deserializer):
            self._batches = None
            self._loader.load_state_dict(json.loads(stored))
        self.is_new_epoch = serializer("is_new_epoch", self.is_new_epoch)
        previous = -1.0 if self.previous_epoch_detail is None else self.previous_epoch_detail
        previous = serializer("previous_epoch_detail", previous)
        self.previous_epoch_detail = None if previous < 0 else previous

    def reset(self) -> None:
        self._batches = None
        self._epochs.cursor = Cursor()
        self.is_new_epoch = False
        self.previous_epoch_detail = None

    def finalize(self) -> None:
        if self._batches is not None:
            self._loader.close()
            self._batches, self._epochs.cursor.used = None, False


def _unwrap_subsets(dataset: Any) -> tuple[Any, np.ndarray | None]:
    """The dataset behind Chainer's SubDatasets, and the indices that they choose."""
    if type(dataset) is not chainer.datasets.SubDataset:
        return dataset, None
    base, outer = _unwrap_subsets(dataset._dataset)
    chosen = np.arange(dataset._start, dataset._finish)
    chosen = chosen if dataset._order is None else np.asarray(dataset._order)[chosen]
    return base, chosen if outer is None else outer[chosen]


def _make_example(image: Any, label: Any) -> Any:
    """Chainer's programs expect int32 labels."""
    if isinstance(label, dict | tuple):  # boxes, or a target for each view
        return image, label
    return image, np.array(label, np.int32 if getattr(label, "dtype", None) == np.int64 else None)
