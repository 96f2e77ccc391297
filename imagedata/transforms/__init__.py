"""Steps for ``transform=``.

A step only describes what should happen. The decoder reads the whole list and runs crop, resize, flip and
normalisation as one pass over just the part of the file that they need. Steps are immutable and pickle.
Those named as in torchvision take its arguments and mean what it means on a PIL image.
"""

from imagedata.transforms._geometry import (
    CenterCrop,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    Resize,
)
from imagedata.transforms._hooks import Pillow
from imagedata.transforms._values import ColorJitter, Grayscale, Normalize, RandomGamma, Standardize

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "CenterCrop",
    "ColorJitter",
    "Grayscale",
    "Normalize",
    "Pillow",
    "RandomCrop",
    "RandomGamma",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "Resize",
    "Standardize",
]
