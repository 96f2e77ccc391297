"""What Accelerate, and through it Hugging Face's Trainer, ask of a loader.

Accelerate has no interface for other loaders than a DataLoader, so this answers the attributes that it looks at. It
also does not tell a loader or a sampler that it has taken charge of it, so the stack must show that.
"""

import importlib.metadata
import sys
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import torch

from imagedata import _loader
from imagedata._call_stack import find_caller, module_of, warn_user
from imagedata._errors import ArgumentError
from imagedata._sampling import Cursor, Sharding
from imagedata.torch import _lightning_callers


def is_sharding() -> bool:
    """Whether the calling sampler's batches are being shared out by Accelerate, which does so to every DataLoader."""
    return find_caller("accelerate.", "BatchSamplerShard", "DataLoaderDispatcher") is not None


def find_epoch() -> int | None:
    """The epoch of the prepared DataLoader that is skipping batches of the calling sampler, if one is.

    Its own ``set_epoch`` does not reach a sampler from behind ``skip_first_batches``.
    """
    loader = find_caller("accelerate.", "DataLoaderShard", "DataLoaderDispatcher")
    if loader is None or find_caller("accelerate.", "SkipBatchSampler") is None:
        return None
    version = importlib.metadata.version("accelerate")
    if tuple(map(int, version.split(".")[:2])) < (1, 15):
        raise ArgumentError(
            f"skip_first_batches of Accelerate {version} forgets the epoch, so a Sampler would repeat earlier epochs. "
            'Run: pip install "accelerate>=1.15"'
        )
    return loader.iteration or None


class _Placement(NamedTuple):
    device: Any  # None leaves batches where they are
    non_blocking: bool


class AcceleratedLoader(_loader.Loader):
    """``accelerator.prepare`` returns this same object, sharded, and it then acts as a prepared DataLoader does."""

    _placement: _Placement | None = None  # set by ``prepare``
    _warned_of_gathering = False

    use_stateful_dataloader = True  # so ``save_state`` and ``load_state`` include it
    end_of_dataloader = False  # ``accumulate`` steps at the last batch
    remainder = -1  # the samples of the last step that are no padding, for ``gather_for_metrics``
    prefetch_factor = None  # ``skip_first_batches`` hands this to a DataLoader

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """``prepare`` passes over all but DataLoaders. Nobody else is told so, since Lightning would rebuild one."""
        asker = sys._getframe(1)
        _lightning_callers.explain_refusal(asker)
        return torch.utils.data.DataLoader if module_of(asker) == "accelerate.accelerator" else type(self)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """``prepare`` asks this first, and on a yes registers the loader without rebuilding it."""
        if accelerator := find_caller("accelerate.", "Accelerator"):
            self._prepare(accelerator)
        return self._placement is not None

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        pass

    def _prepare(self, accelerator: Any) -> None:
        if accelerator.split_batches and accelerator.num_processes > 1:
            raise ArgumentError(
                "a Loader's batch_size is for each rank, so split_batches cannot take effect. Leave it out, and "
                "divide batch_size by the number of ranks."
            )
        mesh = getattr(accelerator, "parallelism_config", None)
        if mesh and mesh.non_data_parallel_size > 1 and self._schedule.options.rank is None:
            raise ArgumentError(
                "the processes of a tensor or context parallel group need the same samples. Pass the Loader the data "
                "parallel rank= and world_size=."
            )
        self._schedule.shard_for_gathering(
            accelerator.process_index, accelerator.num_processes, accelerator.even_batches
        )
        device = accelerator.device if accelerator.device_placement else None
        self._placement = _Placement(device, accelerator.non_blocking)

    def _replaces_bad_samples(self, sharding: Sharding) -> bool:
        """Accelerate finds the last step, and where to resume, by counting."""
        return self._placement is not None or super()._replaces_bad_samples(sharding)

    def _run_pass(self) -> Generator[Any, None, None]:
        if self._placement is None:
            self._warn_if_gathering_fails()
            yield from super()._run_pass()
            return
        from accelerate.state import GradientState
        from accelerate.utils import send_to_device

        schedule, (device, non_blocking) = self._schedule, self._placement
        cursor, sharding, batches = schedule.begin(), schedule.find_sharding(), super()._run_pass()
        steps = schedule.count_steps(cursor, sharding)
        step_size, position = sharding.batch_size * sharding.world, cursor.start
        self.end_of_dataloader = False
        GradientState()._add_dataloader(self)
        try:
            for batch in batches:
                taken, position = cursor.position - position, cursor.position
                self.remainder = -1 if sharding.drop_last else taken % step_size
                # Accelerate cuts off padding only at a loader's end, and each group of a validation set has its own.
                is_padded = sharding.even and taken % sharding.world > 0 and not schedule.options.shuffles
                self.end_of_dataloader = cursor.steps == steps or is_padded
                yield batch if device is None else send_to_device(batch, device, non_blocking=non_blocking)
                del batch
        finally:
            batches.close()
            GradientState()._remove_dataloader(self)

    def _warn_if_gathering_fails(self) -> None:
        schedule, state = self._schedule, sys.modules.get("accelerate.state")
        if not (state and state.AcceleratorState._shared_state) or self._warned_of_gathering:
            return
        if not schedule.options.shuffles and schedule.count % schedule.find_sharding().world:
            self._warned_of_gathering = True
            warn_user(
                "The ranks' shares of this Loader differ, so Accelerate's gather_for_metrics would fail or count "
                "padding. Pass the Loader through accelerator.prepare()."
            )

    # ``skip_first_batches`` builds a stock DataLoader from the dataset and the next two attributes.

    _forwarder: "_ForwardingBatchSampler | None" = None  # while such a DataLoader is under way

    @property
    def batch_sampler(self) -> "_ForwardingBatchSampler":
        return _ForwardingBatchSampler(self)

    def collate_fn(self, samples: list[Any]) -> Any:
        assert self._forwarder is not None
        return self._forwarder.next_batch()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_forwarder": None}


class _ForwardingBatchSampler:
    """A batch sampler through which a stock DataLoader gives the Loader's own batches, from its own threads.

    It yields no indices, so the DataLoader reads nothing and just calls `collate_fn`. The batches for which that is
    not called are those that were skipped.
    """

    def __init__(self, loader: AcceleratedLoader) -> None:
        self.sampler = loader
        self._offered = 0
        self._batches: Any = None

    def __len__(self) -> int:
        return len(self.sampler)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[list[int]]:
        self.sampler._forwarder, self._batches, self._offered = self, None, 0
        try:
            while self._offered < len(self):
                yield []
                self._offered += 1
            next(self._start(), None)  # which ends the epoch
        finally:
            self.sampler._forwarder = self._batches = None

    def next_batch(self) -> Any:
        return next(self._start())

    def _start(self) -> Iterator[Any]:
        if self._batches is None:
            self._skip(self._offered)
            self._batches = iter(self.sampler)
        return self._batches

    def _skip(self, batches: int) -> None:
        schedule = self.sampler._schedule
        if batches and not schedule.cursor.steps:  # a state from the last batch then means its own epoch
            schedule.set_epoch(schedule.cursor.epoch)
        schedule.close_last_pass(was_peek=schedule.cursor.delivered == 1)
        cursor = schedule.begin()
        position = schedule.position_after(Cursor(cursor.epoch), schedule.find_sharding(), batches)
        if cursor.start not in (0, position):
            raise ArgumentError(
                f"skipping {batches} batches leads to sample {position:,} of the epoch, but the Loader's loaded "
                f"state is at {cursor.start:,}. Leave out skip_first_batches: the state alone resumes."
            )
        schedule.start_at(cursor.restart(position, is_stated=True))
