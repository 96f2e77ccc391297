"""Look at a dataset before training on it. Each function gives plain values that JSON takes."""

from imagedata._inspection.bench import STEPS, bench
from imagedata._inspection.describe import describe
from imagedata._inspection.verify import verify

__all__ = ["STEPS", "bench", "describe", "verify"]
