"""Which rank gets which sample when."""

from imagedata._sampling.choosing import make_schedule
from imagedata._sampling.cores import share_of_cores
from imagedata._sampling.options import EpochOptions
from imagedata._sampling.order import Order
from imagedata._sampling.permutation import PermutationSchedule
from imagedata._sampling.plans import BatchPlan, Plan, RunPiece
from imagedata._sampling.schedule import Cursor, Schedule
from imagedata._sampling.sharding import Sharding

__all__ = [
    "BatchPlan",
    "Cursor",
    "EpochOptions",
    "Order",
    "PermutationSchedule",
    "Plan",
    "RunPiece",
    "Schedule",
    "Sharding",
    "make_schedule",
    "share_of_cores",
]
