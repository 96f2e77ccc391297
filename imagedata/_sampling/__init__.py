"""Which rank gets which sample when."""

from imagedata._sampling.buffered_epochs import BufferedEpochs, plan_in_order
from imagedata._sampling.buffered_order import RunPiece
from imagedata._sampling.cores import share_of_cores
from imagedata._sampling.epochs import BatchPlan, Cursor, Epochs
from imagedata._sampling.order import Order

__all__ = [
    "BatchPlan",
    "BufferedEpochs",
    "Cursor",
    "Epochs",
    "Order",
    "RunPiece",
    "plan_in_order",
    "share_of_cores",
]
