"""Lookup tables that several steps draw."""

import functools

from imagedata.transforms._ops import Table


@functools.lru_cache(maxsize=512)
def solarize(threshold: float) -> Table:
    """Inverts the values from `threshold` up."""
    return Table(bytes(value if value < threshold else 255 - value for value in range(256)))


@functools.cache
def posterize(bits: int) -> Table:
    """Keeps the highest `bits` of each value."""
    dropped = min(max(8 - bits, 0), 8)
    return Table(bytes(value >> dropped << dropped for value in range(256)))
