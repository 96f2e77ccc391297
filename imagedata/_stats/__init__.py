"""Counters that all workers add to, and the report made from them."""

from imagedata._stats.counters import Count, Counters
from imagedata._stats.report import Stats

__all__ = ["Count", "Counters", "Stats"]
