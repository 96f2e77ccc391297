"""Threads that fill batches."""

from imagedata._loader.loader import Loader

__all__ = ["Loader"]
