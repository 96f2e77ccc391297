"""The Loader's order and sharding, for a stock DataLoader."""

import functools
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import torch

from imagedata._dataset import Adapter, Dataset, FixedOptions, pipeline_of
from imagedata._index import digest
from imagedata._sampling import Cursor, EpochOptions, PermutationSchedule, Sharding
from imagedata.torch import _accelerate, _lightning_callers, _torchdata


class Sampler(FixedOptions, torch.utils.data.Sampler):
    """The Loader's order and sharding, for ``DataLoader(dataset, batch_size, sampler=...)``.

    The arguments mean what they do for `imagedata.Loader`. Each pass is a new epoch, unless `set_epoch` is called.
    One that shards passes for a DistributedSampler, and no trainer shards it a second time.
    """

    def __init__(
        self,
        dataset: Sized,
        *,
        shuffle: bool | None = None,
        seed: int = 0,
        drop_last: bool = False,
        distributed: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool | None = None,
        weights: Any = None,
        repeats: int = 1,
    ) -> None:
        options = EpochOptions(
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            distributed=distributed,
            rank=rank,
            world_size=world_size,
            even=even,
            weights=weights,
            repeats=repeats,
        )
        self._schedule = PermutationSchedule(len(dataset), options)
        self._dataset = dataset
        self._drawing: Cursor | None = None  # of the pass under way, which `set_epoch` does not end
        self._stated_epoch: int | None = None  # since the last pass began
        self._owes_empty_pass = False
        self._fix_options(**vars(options))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for a DistributedSampler in ``isinstance`` if sharded, which is all that Lightning looks at. With that
        as a base class, it would never shard a Sampler.
        """
        options = vars(self).get("_options", {})
        is_sharded = options["world_size"] > 1 if options.get("world_size") else options.get("distributed")
        return _ShardedSampler if is_sharded else type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the real type. The default would use `__class__`."""
        return object.__new__, (type(self),), vars(self)

    def __getattr__(self, name: str) -> Any:
        """What trainers read from a DistributedSampler."""
        if name not in ("dataset", "rank", "num_replicas", "num_samples", "shuffle", "seed", "drop_last"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        schedule, sharding = self._schedule, self._schedule.find_sharding()
        ranks = {"rank": sharding.rank, "num_replicas": sharding.world, "num_samples": len(self)}
        order = {"shuffle": schedule.options.shuffles, "seed": schedule.seed, "drop_last": sharding.drop_last}
        return {"dataset": self._dataset, **ranks, **order}[name]

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        if "_options" in vars(self) and name in ("dataset", "rank", "num_replicas", "shuffle"):
            return None if value is getattr(self, name) else f"Make a new one with another {name}."
        return super()._advise_on_assignment(name, value)

    def __len__(self) -> int:
        return self._find_sharding().count_samples(self._schedule.count)

    def __iter__(self) -> Iterator[int]:
        schedule, self._drawing = self._schedule, None
        if self._owes_empty_pass:
            self._owes_empty_pass = False
            return iter(())
        # How much a DataLoader draws for one batch is unknown. So where other ranks count on this one to stay in
        # their epoch, every pass that was left unfinished is taken for a peek.
        is_sharded = schedule.find_sharding().world > 1
        schedule.close_last_pass(was_peek=is_sharded and schedule.count_steps_left() > 0)
        return self._draw()

    def _draw(self) -> Iterator[int]:
        schedule, sharding = self._schedule, self._find_sharding()
        if (epoch := _accelerate.find_epoch()) is not None:
            self.set_epoch(epoch)
        if not (_accelerate.is_sharding() or _lightning_callers.is_sharding()):
            schedule.require_stated_sharding()
        cursor, self._stated_epoch = schedule.begin(), None
        for plan in schedule.plan_pass(cursor, sharding):
            for batch in plan.batches:
                schedule.advance(cursor, sharding)
                self._drawing = cursor
                yield batch.indices.item()
        # The state stays at this epoch's end, but the loaded position is used up and the next pass moves on.
        cursor.start, cursor.steps, self._drawing = 0, max(cursor.steps, 1), None

    def _find_sharding(self) -> Sharding:
        """Accelerate shards every DataLoader itself, so it is given the unsharded order."""
        sharding = self._schedule.find_sharding()
        return sharding._replace(rank=0, world=1) if _accelerate.is_sharding() else sharding

    @property
    def epoch(self) -> int:
        """That of the pass under way, or else of the next."""
        cursor = self._schedule.cursor
        return cursor.epoch + bool(cursor.steps and not self._schedule.count_steps_left())

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. After `load_state_dict`, the loaded epoch keeps its position."""
        if "_schedule" in vars(self):  # a subclass may assign `epoch` before it calls __init__
            self._stated_epoch = epoch
            if self._drawing and self._drawing.epoch != epoch:
                self._drawing = None
            self._schedule.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Counts the indices that were drawn. A DataLoader's workers draw ahead, which torchdata's allows for."""
        state = self._schedule.state(self._keys_hash)
        return state | {"position": self._drawing.position} if self._drawing else state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass finish the saved epoch."""
        self._schedule.restore(state, self._keys_hash)
        self._drawing = None
        self._owes_empty_pass = _torchdata.follow_loading(self._schedule, self._stated_epoch)

    @functools.cached_property
    def _keys_hash(self) -> str:
        dataset: Any = self._dataset
        if isinstance(dataset, Adapter) and len(dataset) == len(dataset.dataset):
            dataset = dataset.dataset
        return (
            pipeline_of(dataset).samples.keys_hash
            if isinstance(dataset, Dataset)
            else digest(self._schedule.count)
        )


class _ShardedSampler(Sampler, torch.utils.data.DistributedSampler):
    """What a Sampler that shards gives as its class."""
