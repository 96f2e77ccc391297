"""Which rows of a catalog are the samples, in which order, and with which labels."""

from imagedata._labels.classes import Labelled, Rules, encoded
from imagedata._labels.finder import Finder
from imagedata._labels.listing import Listing
from imagedata._labels.stated import from_source

__all__ = ["Finder", "Labelled", "Listing", "Rules", "encoded", "from_source"]
