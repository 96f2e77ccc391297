"""Which rank gets which sample when."""

from imagedata._sampling.buffered import Piece
from imagedata._sampling.cores import share_of_cores
from imagedata._sampling.epochs import BatchPlan, Cursor, Epochs
from imagedata._sampling.order import Order
from imagedata._sampling.streaming import BufferedEpochs, plan_in_order

__all__ = [
    "BatchPlan",
    "BufferedEpochs",
    "Cursor",
    "Epochs",
    "Order",
    "Piece",
    "plan_in_order",
    "share_of_cores",
]
