"""The schedule that a Loader's options ask for."""

from imagedata._dataset import Samples
from imagedata._sampling.buffered import BufferedSchedule
from imagedata._sampling.options import EpochOptions
from imagedata._sampling.permutation import PermutationSchedule
from imagedata._sampling.runs import StoredOrder
from imagedata._sampling.schedule import Schedule


def make_schedule(samples: Samples, options: EpochOptions) -> Schedule:
    if options.shuffle_buffer is None:
        return PermutationSchedule(samples.count, options)
    return BufferedSchedule(StoredOrder(samples, options.shuffle_buffer), options)
