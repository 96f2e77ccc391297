"""From a sample's payload to CHW pixels.

`header` reads an image's size and `planner` turns it and the steps into a `fused` pass and what follows.
`kernel` runs that pass in C, straight from a JPEG or PNG file or on pixels that `pillow` has decoded.
`decoder` ties them together.
"""

from imagedata._images.decoder import Decoder, Plan
from imagedata._images.header import Payload
from imagedata._images.kernel import HAS_KERNEL
from imagedata._images.reading import ImageInfo, check, probe

__all__ = ["HAS_KERNEL", "Decoder", "ImageInfo", "Payload", "Plan", "check", "probe"]
