"""Chainer's iterator interface over our Loader."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from imagedata._dataset import FixedOptions, unwrap_dataset
from imagedata._errors import ArgumentError, SampleError
from imagedata._loader import Loader
from imagedata._sampling import Cursor
from imagedata.chainer._datasets import ChainerDataset
from imagedata.chainer._importing import chainer

# By version. Serializers restore an array only into one of the same size.
_STATE_BYTES = {1: 256, 2: 1 << 14, 3: 1 << 20}


class Iterator(FixedOptions, chainer.dataset.Iterator):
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
            options.setdefault("distributed", False)  # since a SubDataset may be this rank's share already
        self._loader = Loader(base, batch_size, shuffle=shuffle is None or shuffle, **options)
        self._schedule = self._loader._schedule
        self._fix_options(**self._loader._options, dataset=dataset)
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
        gives_pairs = self._loader._fields == ("images", "labels") and not self._loader._batch_transform
        return [self._make_example(*each) if gives_pairs else each for each in examples]

    def _next_in_epoch(self) -> Any:
        """The next batch, or None. The epoch ends with its last batch, as Chainer expects, and not at the next call."""
        self._batches = self._batches or iter(self._loader)
        try:
            batch = next(self._batches, None)
        except BaseException:
            self._pause()
            raise
        if batch is None:
            self._batches = None
        elif not self._schedule.count_steps_left():
            self._batches = None
            self._schedule.finish(self._schedule.cursor)
        return batch

    def _pause(self) -> None:
        """End the pass, so that the next one goes on from the same place."""
        self._batches, cursor = None, self._schedule.cursor
        self._schedule.start_at(cursor.restart(cursor.position))

    @property
    def epoch(self) -> int:
        return self._schedule.cursor.epoch

    @property
    def epoch_detail(self) -> float:
        return self.epoch + self._schedule.cursor.position / max(self._schedule.count, 1)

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
        self._schedule.start_at(Cursor())
        self.is_new_epoch = False
        self.previous_epoch_detail = None

    def finalize(self) -> None:
        if self._batches is not None:
            self._loader.close()
            self._pause()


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
