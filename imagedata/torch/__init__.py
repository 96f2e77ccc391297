"""Datasets and loaders that give PyTorch's tensors."""

from imagedata.torch._datasets import ImageDataset, LabeledImageDataset, translate
from imagedata.torch._folder import ImageFolder
from imagedata.torch._loader import Loader
from imagedata.torch._sampler import Sampler

__all__ = ["ImageDataset", "ImageFolder", "LabeledImageDataset", "Loader", "Sampler", "translate"]
