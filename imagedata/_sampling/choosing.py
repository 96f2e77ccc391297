"""The schedule that a Loader's options ask for."""

from imagedata._dataset import Samples
from imagedata._sampling.buffered import BufferedSchedule
from imagedata._sampling.grouped import GroupedSchedule
from imagedata._sampling.grouped_buffered import GroupedBufferedSchedule
from imagedata._sampling.groups import Groups
from imagedata._sampling.options import EpochOptions
from imagedata._sampling.permutation import PermutationSchedule
from imagedata._sampling.runs import StoredOrder
from imagedata._sampling.schedule import Schedule


def make_schedule(samples: Samples, options: EpochOptions) -> Schedule:
    stored = None if options.shuffle_buffer is None else StoredOrder(samples, options.shuffle_buffer)
    if options.groups is None:
        return BufferedSchedule(stored, options) if stored else PermutationSchedule(samples.count, options)
    groups = Groups(options.groups, samples)
    return GroupedBufferedSchedule(groups, stored, options) if stored else GroupedSchedule(groups, options)
