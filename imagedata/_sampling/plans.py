"""What a schedule tells the Loader to deliver and to read."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class BatchPlan(NamedTuple):
    """One batch of one rank."""

    indices: np.ndarray
    seeds: np.ndarray
    numbers: np.ndarray | None = None  # of its samples in the order of reading, if they wait in a buffer


class RunPiece(NamedTuple):
    """Samples that are read together."""

    numbers: np.ndarray  # their positions in the order of reading
    indices: np.ndarray
    continues: bool  # whether they follow the last piece in the same run


class Plan(NamedTuple):
    """One rank's batches up to the epoch's end, and the order of reading if it differs from that of delivery."""

    batches: Iterator[BatchPlan]
    pieces: Iterator[RunPiece] | None = None
    buffer: int = 0  # about so many samples wait between reading and delivery
