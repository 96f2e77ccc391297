"""Steps for ``transform=``.

A step only describes what should happen. For each image it draws ops, which the kernel fuses and runs in C on
just the part of the file that they need. Steps are immutable and pickle. Those named as in torchvision take its
arguments and mean what it means on a PIL image.
"""

from imagedata.transforms._albumentations import Albumentations
from imagedata.transforms._blur import GaussianBlur
from imagedata.transforms._containers import Photometric, RandomApply, RandomChoice, Views
from imagedata.transforms._detection import RandomIoUCrop, SanitizeBoundingBoxes
from imagedata.transforms._distortions import RandomHSV, RandomPhotometricDistort
from imagedata.transforms._erasing import RandomErasing
from imagedata.transforms._fitting import (
    AspectBuckets,
    Letterbox,
    Pad,
    RandomShortestSize,
    RandomZoomOut,
    ScaleJitter,
)
from imagedata.transforms._geometry import (
    CenterCrop,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResize,
    RandomResizedCrop,
    RandomRotate90,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)
from imagedata.transforms._hooks import Pillow
from imagedata.transforms._mosaic import Mosaic
from imagedata.transforms._policies import RandAugment, TrivialAugmentWide
from imagedata.transforms._values import (
    ColorJitter,
    Grayscale,
    Normalize,
    RandomGamma,
    RandomGrayscale,
    RandomSolarize,
    Standardize,
)

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "Albumentations",
    "AspectBuckets",
    "CenterCrop",
    "ColorJitter",
    "GaussianBlur",
    "Grayscale",
    "Letterbox",
    "Mosaic",
    "Normalize",
    "Pad",
    "Photometric",
    "Pillow",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHSV",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomPhotometricDistort",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "Standardize",
    "TrivialAugmentWide",
    "Views",
]
