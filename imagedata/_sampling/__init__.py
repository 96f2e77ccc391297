"""Which rank gets which sample when."""

from imagedata._sampling.epochs import Cursor, Epochs, Step
from imagedata._sampling.ranks import share_of_cores

__all__ = ["Cursor", "Epochs", "Step", "share_of_cores"]
