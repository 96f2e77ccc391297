"""Threads that fill batches."""

from imagedata._loader.loader import Loader
from imagedata._loader.mapping import mapped

__all__ = ["Loader", "mapped"]
