"""Threads that fill batches."""

from imagedata._loader.loader import Loader
from imagedata._loader.payload_map import map_payloads

__all__ = ["Loader", "map_payloads"]
