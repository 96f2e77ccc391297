"""What a batch holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from imagedata._dataset import Pipeline
from imagedata._errors import ArgumentError
from imagedata._fields import GEOMETRY_FIELDS, TargetField
from imagedata._labels.table import NoSuchColumnError
from imagedata._loader.batch import Collated

_FIELDS = ("images", "labels", "indices", "keys", "sizes", *GEOMETRY_FIELDS)


def check_fields(fields: Any, pipeline: Pipeline) -> tuple[str, ...]:
    """Check `fields` and return their names. Columns are read now, so that a wrong one fails before the first batch."""
    names = tuple(fields.values() if isinstance(fields, Mapping) else fields or ())
    if isinstance(fields, str) or not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError(
            f"fields must be a tuple of some of {_FIELDS} and of columns, or a mapping to such, not {fields!r}"
        )
    for name in names:
        try:
            if name not in _FIELDS:
                pipeline.samples.whole_column(name, "fields")
        except NoSuchColumnError as error:
            raise ArgumentError(f"{error} Besides those, fields may hold {_FIELDS}.") from None
    return names


def add_fields(pipeline: Pipeline, names: tuple[str, ...], checks: Sequence[TargetField] = ()) -> Pipeline:
    """The pipeline that also makes those of these fields which follow the image. Any `checks` are one for each part."""
    wanted = [field for name, field in GEOMETRY_FIELDS.items() if name in names]
    return pipeline.with_extras([(*wanted, *checks[part : part + 1]) for part in range(pipeline.part_count)])


def make_fields(names: tuple[str, ...], collated: Collated, pipeline: Pipeline) -> Iterator[Any]:
    (indices, views, sizes), samples = collated, pipeline.samples
    decoded = pipeline.name_values(views)
    makers: dict[str, Callable[[], Any]] = {
        "labels": lambda: _as_field(samples.labels(indices)),
        "indices": lambda: indices,
        "keys": lambda: [samples.key(i) for i in indices.tolist()],
        "sizes": sizes,
    }
    for name in names:
        if name in decoded:
            yield decoded[name]
        else:
            yield makers[name]() if name in makers else _as_field(samples.column(name, indices))


def _as_field(values: np.ndarray) -> np.ndarray | list[Any]:
    """Numbers as an array, and anything else as a list, like the keys."""
    return values if values.dtype.kind in "buif" else list(values)
