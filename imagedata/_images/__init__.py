"""From a sample's payload to CHW pixels.

`reading` finds an image's size, `planning` has the steps draw their ops, and `fusing` merges those. `rendering`
runs them in the C `kernel`, straight from a JPEG or PNG file or on pixels that `pillow` has decoded, and in
`reference` where the kernel cannot. A `job` lets the sample's `targets` follow, and `decoder` ties it all together.
"""

from imagedata._images.decoded_cache import DecodedCache, load_original
from imagedata._images.decoder import Decoder
from imagedata._images.header import Payload
from imagedata._images.job import OutputAllocator, Slot, View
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
