"""From a sample's payload to CHW pixels.

`decoder` gives a chunk of samples to the C `kernel`, which takes most JPEGs and PNGs through their steps by itself. For
any other sample, `reading` finds the image's size and `planning` has the steps draw their ops. `rendering` runs those
in the kernel, from the file or on pixels that `pillow` has decoded, and in `reference` where the kernel cannot. A `job`
lets the sample's `targets` follow.
"""

from imagedata._images.chunks import OutputAllocator
from imagedata._images.decoded_cache import DecodedCache, load_original
from imagedata._images.decoder import Decoder
from imagedata._images.header import Payload
from imagedata._images.job import Slot, View
from imagedata._images.kernel import HAS_KERNEL
from imagedata._images.mask_files import read_mask
from imagedata._images.mosaic import TileError
from imagedata._images.planning import Plan
from imagedata._images.reading import ImageInfo, check, probe
from imagedata._images.seek_index import SeekIndex
from imagedata._images.source import Source, check_stated_size
from imagedata._images.targets import AllocateResult, LoadTarget, Target

__all__ = [
    "HAS_KERNEL",
    "AllocateResult",
    "DecodedCache",
    "Decoder",
    "ImageInfo",
    "LoadTarget",
    "OutputAllocator",
    "Payload",
    "Plan",
    "SeekIndex",
    "Slot",
    "Source",
    "Target",
    "TileError",
    "View",
    "check",
    "check_stated_size",
    "load_original",
    "probe",
    "read_mask",
]
