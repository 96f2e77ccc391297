"""Train from images where they lie."""

from imagedata._errors import Error, SampleError, SourceError, StorageError

__all__ = ["Error", "SampleError", "SourceError", "StorageError"]
