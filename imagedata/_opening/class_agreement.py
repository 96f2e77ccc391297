"""Refuses a dataset that numbers its classes otherwise than a related one that this process has opened.

Splits that are cheap to read are given the same classes beforehand. This catches the rest, such as two tars, two
folders of VOC files, or two folds of a DataFrame.
"""

from collections.abc import Sequence
from typing import NamedTuple

from imagedata._annotations import is_coco_url
from imagedata._errors import SourceError
from imagedata._formats.field_names import PANDAS_INDEX, is_label, quote
from imagedata._index import digest
from imagedata._labels import FOLDER
from imagedata._lists import Frame
from imagedata._opening.recipe import Recipe
from imagedata._source.splits import mask_splits
from imagedata._storage import Router, urls


class _Opened(NamedTuple):
    name: str
    classes: tuple[str, ...]


_families: dict[str, dict[str, _Opened]] = {}  # what was opened, by its family and then by its own arguments


def require_agreement(recipe: Recipe, storage: Router, name: str, classes: Sequence[str]) -> None:
    """Note a dataset's classes. Unless classes= stated them, they must fit those of the others in its family."""
    labels = recipe.labels.digest() if isinstance(recipe.labels, Frame) else recipe.labels
    own = digest(recipe.sources, labels, recipe.targets.masks, recipe.targets.to_json()["boxes"])
    family = _families.setdefault(_find_family(recipe, storage), {})
    # The same arguments gave other classes before, so the data has changed, and what was noted is out of date.
    if not recipe.rules.classes and own in family and family[own].classes != tuple(classes):
        family.clear()
    for other in () if recipe.rules.classes else list(family.values()):
        if conflict := _find_conflict(classes, other.classes):
            raise SourceError(
                f"{name}: {conflict} in {other.name} as this process opened it before. Pass classes= with the "
                "same list to both, such as classes=train.classes. If they are unrelated, pass it with this "
                f"one's own classes ({quote(classes, 5)})."
            )
    family[own] = _Opened(name, tuple(classes))


def _find_family(recipe: Recipe, storage: Router) -> str:
    """A key that is equal for datasets with the same kind of label, from one source or from its sibling splits."""
    fields = [name.casefold() for name in recipe.rules.label_names]
    unusual = [name for name in fields if not (is_label(name) or name.isdigit() or name == FOLDER)]
    # A COCO file states its own ids, so one of another name annotates the same images for another task.
    boxes = () if isinstance(recipe.targets.boxes, Frame) else recipe.targets.boxes
    coco = list(filter(is_coco_url, boxes)) if recipe.targets else None
    sources = {_describe_source(url, storage) for url in recipe.sources}
    return digest(sorted(sources), unusual, coco and list(map(mask_splits, coco)))


def _describe_source(url: str, storage: Router) -> str:
    """What a source's splits have in common. For a table in memory, that is its columns and any stated features."""
    if not url.startswith(urls.TABLE):
        return mask_splits(url)
    schema = storage.find_table(url).table.schema
    names = [name for name in schema.names if not PANDAS_INDEX.fullmatch(name)]
    return digest(names, (schema.metadata or {}).get(b"huggingface"))


def _find_conflict(mine: Sequence[str], theirs: Sequence[str]) -> str | None:
    """How two lists that share a class disagree about a number. A name that is just its own number fits any."""
    numbers = {name: number for number, name in enumerate(theirs)}
    if numbers.keys().isdisjoint(mine) or list(mine) == list(theirs):
        return None
    for number, name in enumerate(mine):
        if numbers.get(name, number) != number:
            return f"the class {quote([name])} is {number} here, but {numbers[name]}"
    for number, names in enumerate(zip(mine, theirs, strict=False)):
        if names[0] != names[1] and str(number) not in names:
            return f"the label {number} means {quote(names[:1])} here, but {quote(names[1:])}"
    return None
