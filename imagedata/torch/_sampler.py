"""The Loader's order and sharding, for a stock DataLoader."""

import functools
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import torch

from imagedata._call_stack import find_caller, find_in_lightning
from imagedata._dataset import Adapter, Dataset, WarnsOfAssignments, advise_on_option, pipeline_of
from imagedata._index import digest
from imagedata._sampling import Cursor, Epochs
from imagedata.torch import _lightning


class Sampler(WarnsOfAssignments, torch.utils.data.Sampler):
    """The Loader's order and sharding, for ``DataLoader(dataset, batch_size, sampler=...)``.

    The arguments mean what they do for `imagedata.Loader`. Each pass is a new epoch, unless `set_epoch` is called.
    One that shards passes for a DistributedSampler, and no trainer shards it a second time.
    """

    def __init__(
        self,
        dataset: Sized,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        distributed: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool | None = None,
        weights: Any = None,
        repeats: int = 1,
    ) -> None:
        order: dict[str, Any] = {"shuffle": shuffle, "seed": seed, "weights": weights, "repeats": repeats}
        order |= {"distributed": distributed, "rank": rank, "world_size": world_size}
        order |= {"even": even, "drop_last": drop_last}
        self._epochs = Epochs(len(dataset), 1, **order)
        self._dataset = dataset
        self._drawing: Cursor | None = None  # of the pass under way, which `set_epoch` does not end
        self._stated_epoch: int | None = None  # since the last pass began
        self._options = order

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for a DistributedSampler in ``isinstance`` if sharded. With that as a base class, trainers would
        never shard it.
        """
        is_sharded = "_epochs" in vars(self) and self._epochs.is_sharded
        return _ShardedSampler if is_sharded else type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the real type. The default would use `__class__`."""
        return object.__new__, (type(self),), vars(self)

    def __getattr__(self, name: str) -> Any:
        """What trainers read from a DistributedSampler."""
        if name not in ("dataset", "rank", "num_replicas", "num_samples", "shuffle", "seed", "drop_last"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        rank, world = self._epochs.ranks()
        known = {"dataset": self._dataset, "rank": rank, "num_replicas": world, "num_samples": len(self)}
        return known[name] if name in known else getattr(self._epochs, name)

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        if "_options" in vars(self) and name in ("dataset", "num_replicas"):
            old = getattr(self, name)
            return None if value is old else "Make a new one."
        return advise_on_option(self, name, value)

    def __len__(self) -> int:
        return self._choose_share().samples()

    def __iter__(self) -> Iterator[int]:
        cursor, self._drawing = self._epochs.begin(), None
        # After loading the state of a finished pass, torchdata drops the first iterator unused and asks for another.
        cursor.used = bool(cursor.position) and not self._epochs.samples(cursor.position)
        return self._draw(cursor)

    def _draw(self, cursor: Cursor) -> Iterator[int]:
        # Accelerate's own set_epoch does not reach a sampler behind skip_first_batches.
        if (loader := find_caller("accelerate.", "DataLoaderShard")) is not None and loader.iteration:
            self.set_epoch(loader.iteration)
        if cursor is not self._epochs.cursor:
            cursor = self._epochs.begin()
        share = self._choose_share()
        if not find_in_lightning("_DatasetSamplerWrapper"):
            share.warn_if_unsharded()
        self._stated_epoch = None
        for plan in share.batches(cursor.epoch, cursor.position):
            cursor.position, cursor.used, self._drawing = plan.position, True, cursor
            if plan.position == share.count:
                _lightning.warn_of_rounded_means(share)
            yield plan.indices.item()
        cursor.start, cursor.used, self._drawing = 0, True, None

    def _choose_share(self) -> Epochs:
        """The epochs to draw from. Accelerate shards every DataLoader itself, so it is given the unsharded order."""
        is_sharded_outside = (
            find_caller("accelerate.", "BatchSamplerShard", "DataLoaderDispatcher") is not None
        )
        return self._epochs.without_sharding() if is_sharded_outside else self._epochs

    @property
    def epoch(self) -> int:
        """That of the pass under way, or else of the next."""
        cursor = self._epochs.cursor
        return cursor.epoch + (cursor.used and not self._epochs.samples(cursor.position))

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. After `load_state_dict`, the loaded epoch keeps its position."""
        if "_epochs" in vars(self):  # a subclass may assign `epoch` before it calls __init__
            self._stated_epoch = epoch
            if self._drawing and self._drawing.epoch != epoch:
                self._drawing = None
            _lightning.set_epoch(self._epochs, epoch)

    def state_dict(self) -> dict[str, Any]:
        """Counts the indices that were drawn. A DataLoader's workers draw ahead, which torchdata's allows for."""
        state = self._epochs.state(self._keys_hash)
        return state | {"position": self._drawing.position} if self._drawing else state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass finish the saved epoch."""
        epochs, stated, self._drawing = self._epochs, self._stated_epoch, None
        epochs.restore(state, self._keys_hash)
        # torchdata loads a state only when the next pass begins, and so after the user's set_epoch for that pass.
        if (loader := find_caller("torchdata.", "StatefulDataLoader")) is None:
            return
        if (loader.next_iter_state or {}).get("_iterator_finished"):
            epochs.cursor.next_epoch = stated
        elif _lightning.is_resuming_after_epoch():
            epochs.finish(epochs.cursor)
        elif stated not in (None, epochs.cursor.epoch) and not epochs.samples(epochs.cursor.position):
            epochs.set_epoch(stated)

    @functools.cached_property
    def _keys_hash(self) -> str:
        dataset: Any = self._dataset
        if isinstance(dataset, Adapter) and len(dataset) == len(dataset.dataset):
            dataset = dataset.dataset
        return (
            pipeline_of(dataset).samples.keys_hash
            if isinstance(dataset, Dataset)
            else digest(self._epochs.count)
        )


class _ShardedSampler(Sampler, torch.utils.data.DistributedSampler):
    """What a Sampler that shards gives as its class."""
