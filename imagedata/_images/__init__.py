"""From a sample's payload to CHW pixels.

`reading` finds an image's size, `planning` has the steps draw their ops, and `fusing` merges those. `rendering`
runs them in the C `kernel`, straight from a JPEG or PNG file or on pixels that `pillow` has decoded, and in
`reference` where the kernel cannot. `decoder` ties them together.
"""

from imagedata._images.decoder import Decoder
from imagedata._images.header import Payload
from imagedata._images.kernel import HAS_KERNEL
from imagedata._images.reading import ImageInfo, check, probe

__all__ = ["HAS_KERNEL", "Decoder", "ImageInfo", "Payload", "check", "probe"]
