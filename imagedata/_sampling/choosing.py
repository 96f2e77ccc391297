"""The schedule that a Loader's options ask for."""

import dataclasses

import numpy as np

from imagedata._dataset import Samples
from imagedata._sampling.buffered import BufferedSchedule
from imagedata._sampling.grouped import GroupedSchedule
from imagedata._sampling.grouped_buffered import GroupedBufferedSchedule
from imagedata._sampling.groups import Groups
from imagedata._sampling.options import EpochOptions
from imagedata._sampling.permutation import PermutationSchedule
from imagedata._sampling.runs import StoredOrder
from imagedata._sampling.schedule import Schedule


def make_schedule(samples: Samples, options: EpochOptions, buckets: np.ndarray | None = None) -> Schedule:
    """`buckets` are further groups, by the size that the steps give each sample."""
    if buckets is not None:
        own = 0 if options.groups is None else Groups(options.groups, samples).numbers.astype(np.int64) << 16
        options = dataclasses.replace(options, groups=buckets + own)
    stored = None if options.shuffle_buffer is None else StoredOrder(samples, options.shuffle_buffer)
    if options.groups is None:
        return BufferedSchedule(stored, options) if stored else PermutationSchedule(samples.count, options)
    groups = Groups(options.groups, samples)
    return GroupedBufferedSchedule(groups, stored, options) if stored else GroupedSchedule(groups, options)
