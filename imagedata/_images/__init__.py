"""From a sample's payload to CHW pixels.

`reading` finds an image's size, `planning` has the steps draw their ops, and `fusing` merges those. `rendering`
runs them in the C `kernel`, straight from a JPEG or PNG file or on pixels that `pillow` has decoded, and in
`reference` where the kernel cannot. `masks` and `boxes` follow the geometric ops, and `decoder` ties it all together.
"""

from imagedata._images.boxes import StoredBoxes
from imagedata._images.decoder import Decoder, Request, StoredTarget
from imagedata._images.header import Payload
from imagedata._images.job import Part
from imagedata._images.kernel import HAS_KERNEL
from imagedata._images.masks import StoredMask
from imagedata._images.reading import ImageInfo, check, probe
from imagedata._images.seek_index import SeekIndex

__all__ = [
    "HAS_KERNEL",
    "Decoder",
    "ImageInfo",
    "Part",
    "Payload",
    "Request",
    "SeekIndex",
    "StoredBoxes",
    "StoredMask",
    "StoredTarget",
    "check",
    "probe",
]
