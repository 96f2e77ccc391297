"""The line in the stats that says where a sample's steps ran."""

import itertools
from collections.abc import Mapping, Sequence

from imagedata._images import kernel
from imagedata._images.header import Header

DECODING = -1  # in place of a step's number


def describe_route(
    names: Sequence[str], shared: int, outside: Mapping[int, str], header: Header | None
) -> str:
    """`outside` gives the place of each step that did not run in the kernel, by its number among `names`.

    The first `shared` names are always listed. The others are the steps of views, listed if they left the kernel.
    """
    decode = "decode"
    if header and DECODING in outside:
        decode += f" ({header.format}{' of more than 8 bits' if header.wide else ''})"
    numbers = sorted({DECODING, *range(shared), *outside})
    listed = [(outside.get(number, "kernel"), decode if number < 0 else names[number]) for number in numbers]
    groups = itertools.groupby(listed, lambda pair: pair[0])
    line = "; ".join(f"{place}: {', '.join(name for _, name in group)}" for place, group in groups)
    if not outside or not kernel.HAS_KERNEL:
        return line
    return f"{line}. First outside the kernel: {'decode' if DECODING in outside else names[min(outside)]}"
