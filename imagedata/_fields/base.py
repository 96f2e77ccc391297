"""What a kind of field must say and do."""

import abc
import collections
import colorsys
import copy
from typing import Any, Self

import numpy as np
from PIL import Image

from imagedata._fields.collating import Collator
from imagedata._images import DecodedCache, Source, Target
from imagedata._source import CatalogReader, Fetched

Counts = collections.Counter[float]  # by class


class Field(abc.ABC):
    """One field of all samples of a source. It is immutable, and holds no Python object for a sample."""

    name: str  # for people, such as "masks"
    key = ""  # in a label that is a dict, unless its value is that dict
    classes: list[str] | None = None
    _new_numbers: np.ndarray | None = None  # for each stored class, its number among `classes`

    @property
    @abc.abstractmethod
    def form(self) -> str:
        """What it holds, in words. ``concat`` joins fields whose forms are equal."""

    def with_classes(self, classes: list[str]) -> Self:
        """The same field with its classes numbered as in this list, which has all of them."""
        numbers = {name: number for number, name in enumerate(classes)}
        renumbered = copy.copy(self)
        renumbered.classes = classes
        renumbered._new_numbers = np.array([numbers[name] for name in self.classes or ()])
        return renumbered

    def _renumber(self, stored: np.ndarray) -> np.ndarray:
        if (numbers := self._new_numbers) is None:
            return stored
        is_narrow = stored.dtype.kind in "iu" and len(self.classes or ()) > np.iinfo(stored.dtype).max + 1
        labels = np.array(stored, np.int64 if is_narrow else None)
        is_class = (labels >= 0) & (labels < len(numbers))  # the number put in for a missing label stays
        labels[is_class] = numbers[labels[is_class].astype(np.int64)]
        return labels


class TargetField(Field):
    """A field that shares the image's geometry, and so follows it through the steps."""

    reader: CatalogReader | None = None  # of its stored bytes, unless all of it is in the index
    # The batch field that it goes into. Several in "images" make a tuple, and several in "labels" one dict.
    delivered_as = "labels"
    follows_steps = True  # so a step that might move pixels without it is refused
    has_boxes = False
    can_mirror = True
    packed_as = ""  # the name of its field in a packed set, if `pack` can store it
    fill: float | None = None  # what it holds where the image is padded

    def find_sizes(self, sample_ids: np.ndarray) -> np.ndarray | None:
        """The images' heights and widths as the field states them, or zeros."""
        return None

    def choose_cache(self, cache: DecodedCache | None) -> DecodedCache | None:
        """What keeps its decoded pixels, given what keeps the image's."""
        return cache and DecodedCache(cache.store, (), self.name)

    def find_rows(self, sample_ids: np.ndarray) -> np.ndarray:
        """The rows that `reader` fetches for these samples."""
        raise NotImplementedError

    @abc.abstractmethod
    def load(self, sample_id: int, stored: Fetched | None, image: Source) -> Target:
        """One sample's value before any step. A SampleError gives only the cause and the remedy."""

    @abc.abstractmethod
    def collate(self, values: list[Any], collator: Collator) -> Any:
        """A batch of finished values."""

    def describe_packed(self) -> dict[str, Any]:
        """JSON for a packed set's header: the "options" of ``open`` that read the field again, and its "classes"."""
        raise NotImplementedError

    def pack(self, target: Any, size: tuple[int, int]) -> bytes | str:
        """A loaded value as a packed set holds it, beside an image that was resized to this height and width."""
        raise NotImplementedError

    def inspect(self, target: Any) -> tuple[bytes, str | None]:
        """For ``verify``: bytes that are equal for equal targets, and any flaw that does not stop it from loading."""
        return b"", None

    def count_classes(self, value: Any) -> Counts:
        """How much of each class a finished value holds."""
        return Counts()

    def count_all_classes(self, sample_ids: np.ndarray) -> Counts | None:
        """As `count_classes` over these samples, or None if that would take reading them."""
        return None

    def draw(self, value: Any, picture: Image.Image, scale: float) -> Image.Image:
        """A finished value over a picture that is `scale` times as large as its image."""
        return picture


def count_values(values: np.ndarray) -> Counts:
    distinct, counts = np.unique(values, return_counts=True)
    return collections.Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def name_class(classes: list[str] | None, label: float) -> str:
    return classes[int(label)] if classes and label in range(len(classes)) else f"{label:g}"


def colour_class(label: float) -> tuple[int, ...]:
    """Steps of the golden ratio keep the hues of neighbouring classes apart."""
    hue = float(np.nan_to_num(label)) * 0.618034 % 1
    return tuple(round(255 * share) for share in colorsys.hsv_to_rgb(hue, 0.9, 1))
