"""Which rank gets which sample when."""

from imagedata._sampling.cores import share_of_cores
from imagedata._sampling.epochs import BatchPlan, Cursor, Epochs
from imagedata._sampling.order import Order

__all__ = ["BatchPlan", "Cursor", "Epochs", "Order", "share_of_cores"]
