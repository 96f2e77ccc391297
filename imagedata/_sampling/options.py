"""The arguments of a Loader or a Sampler that decide its epochs."""

import dataclasses
import operator
from typing import Any

import numpy as np

from imagedata._errors import ArgumentError, ArgumentTypeError

_LARGEST_BUFFER = 10**12  # so that the delays within it can be computed in 64 bits


@dataclasses.dataclass(frozen=True)
class EpochOptions:
    """They are held as the user gave them, and `imagedata.Loader` describes them."""

    batch_size: int = 1
    shuffle: bool | None = None
    seed: int = 0
    drop_last: bool = False
    distributed: bool | None = None
    rank: int | None = None
    world_size: int | None = None
    even: bool | None = None
    weights: Any = None
    repeats: int = 1
    shuffle_buffer: int | None = None
    groups: Any = None

    def __post_init__(self) -> None:
        require_integer("seed", self.seed)
        for name in ("batch_size", "repeats"):
            if require_integer(name, value := getattr(self, name)) < 1:
                raise ArgumentError(f"{name} must be positive, not {value}")
        self._check_ranks()
        self._check_buffer()
        if self.shuffle is not None and not self.shuffle and (option := self._find_shuffling_option()):
            raise ArgumentError(f"{option}= shuffles, so it cannot go with shuffle=False. Leave one out.")

    @property
    def shuffles(self) -> bool:
        return bool(self.shuffle or self._find_shuffling_option())

    def _find_shuffling_option(self) -> str | None:
        """The name of a given option that makes sense only in random order."""
        if self.repeats > 1:
            return "repeats"
        return next((name for name in ("weights", "shuffle_buffer") if getattr(self, name) is not None), None)

    def _check_ranks(self) -> None:
        rank, world = self.rank, self.world_size
        if (rank is None) != (world is None):
            raise ArgumentError(
                "pass rank and world_size together, or distributed=True to take them from the job"
            )
        if rank is not None and not 0 <= require_integer("rank", rank) < require_integer("world_size", world):
            raise ArgumentError(f"rank must be from 0 to world_size - 1, not {rank} of {world}")

    def _check_buffer(self) -> None:
        if (buffer := self.shuffle_buffer) is None:
            return
        if not 1 <= require_integer("shuffle_buffer", buffer) <= _LARGEST_BUFFER:
            raise ArgumentError(f"shuffle_buffer must be from 1 to {_LARGEST_BUFFER:,} samples, not {buffer}")
        if self.repeats != 1:
            raise ArgumentError(
                "repeats= gives each sample to several ranks, and with shuffle_buffer= each rank reads only its own. "
                "Leave one out."
            )


def require_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)


def accumulate_weights(weights: Any, count: int) -> np.ndarray:
    """Check `weights`, and return their running sums, scaled to end in 1."""
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.shape != (count,):
        raise ArgumentError(
            f"weights needs one number for each of the {count:,} samples, not the shape {values.shape}. "
            "To balance the classes, pass 1 / numpy.bincount(dataset.labels)[dataset.labels]."
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ArgumentError("weights must be finite, not negative, and not all zero")
    sums = np.cumsum(values)
    return sums / sums[-1]
