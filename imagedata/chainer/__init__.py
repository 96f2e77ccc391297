"""The classes of the ``hdfs_image_dataset`` script, and an iterator over our Loader.

Import this before ``chainer``, which cannot be imported by itself on NumPy 2.
"""

from imagedata.chainer._datasets import (
    ImageDataset,
    LabeledImageDataset,
    ZippedImageDataset,
    ZippedLabeledImageDataset,
    ZippedLabeledImageDataset2,
)
from imagedata.chainer._hdfs import setup_hdfs
from imagedata.chainer._iterator import Iterator

__all__ = [
    "ImageDataset",
    "Iterator",
    "LabeledImageDataset",
    "ZippedImageDataset",
    "ZippedLabeledImageDataset",
    "ZippedLabeledImageDataset2",
    "setup_hdfs",
]
