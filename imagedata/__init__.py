"""Train from images where they lie: in HDFS, on disk or at any fsspec URL, packed or not."""

from imagedata import transforms
from imagedata._dataset import Dataset, align, concat
from imagedata._errors import Error, SampleError, SourceError, StorageError
from imagedata._loader import Loader
from imagedata._opening import open
from imagedata._packing import pack

__version__ = "0.2.0"

__all__ = [
    "Dataset",
    "Error",
    "Loader",
    "SampleError",
    "SourceError",
    "StorageError",
    "align",
    "concat",
    "open",
    "pack",
    "transforms",
]
