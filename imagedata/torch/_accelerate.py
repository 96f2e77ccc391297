"""What Accelerate, and through it Hugging Face's Trainer, ask of a loader.

Accelerate has no interface for other loaders than a DataLoader, so this answers the attributes that it looks at.
"""

import sys
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import torch

from imagedata import _loader
from imagedata._call_stack import find_caller, module_of, warn_user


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
        asker = module_of(sys._getframe(1))
        return torch.utils.data.DataLoader if asker == "accelerate.accelerator" else type(self)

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
            warn_user(
                "A Loader's batch_size is for each rank, whatever split_batches says. Divide it yourself."
            )
        mesh = getattr(accelerator, "parallelism_config", None)
        if mesh and mesh.non_data_parallel_size > 1 and not self._epochs.stated_ranks:
            warn_user(
                "The Loader gives each process its own samples, also within a tensor or context parallel group. "
                "Pass the data parallel rank= and world_size=."
            )
        self._epochs.shard_for_gathering(
            accelerator.process_index, accelerator.num_processes, accelerator.even_batches
        )
        device = accelerator.device if accelerator.device_placement else None
        self._placement = _Placement(device, accelerator.non_blocking)

    def _replaces_bad_samples(self) -> bool:
        """Accelerate finds the last step, and where to resume, by counting."""
        return self._placement is not None or super()._replaces_bad_samples()

    def _run_pass(self) -> Generator[Any, None, None]:
        if self._placement is None:
            self._warn_if_gathering_fails()
            yield from super()._run_pass()
            return
        from accelerate.state import GradientState
        from accelerate.utils import send_to_device

        epochs, (device, non_blocking) = self._epochs, self._placement
        cursor, batches = epochs.begin(), super()._run_pass()
        step = epochs.batch_size * epochs.ranks()[1]
        self.remainder = -1 if epochs.drop_last else (epochs.count - cursor.position) % step
        self.end_of_dataloader = False
        GradientState()._add_dataloader(self)
        try:
            for batch in batches:
                self.end_of_dataloader = not epochs.samples(cursor.position)
                yield batch if device is None else send_to_device(batch, device, non_blocking=non_blocking)
                del batch
        finally:
            batches.close()
            GradientState()._remove_dataloader(self)

    def _warn_if_gathering_fails(self) -> None:
        epochs, state = self._epochs, sys.modules.get("accelerate.state")
        if not (state and state.AcceleratorState._shared_state) or self._warned_of_gathering:
            return
        if not epochs.shuffle and epochs.count % epochs.ranks()[1]:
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
            epochs = self.sampler._epochs
            cursor, position = epochs.begin(), epochs.position_after(0, self._offered)
            if cursor.start not in (0, position):
                warn_user(
                    f"Skipping {self._offered} batches leads to sample {position:,} of the epoch, but the Loader's "
                    f"loaded state is at {cursor.start:,}. Leave out skip_first_batches: the state alone resumes."
                )
            cursor.position = position
            self._batches = iter(self.sampler)
        return self._batches
