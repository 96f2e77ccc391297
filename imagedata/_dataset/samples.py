"""The samples of a dataset: a selection among those of one or more sources, in order."""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._dataset import columns
from imagedata._dataset.indexed_source import IndexedSource, SourceSummary
from imagedata._errors import ArgumentError
from imagedata._fields import Schema, TargetField, join_schemas
from imagedata._fields.labels import name_label, to_stored_labels
from imagedata._index import digest, take
from imagedata._source import Locations
from imagedata._storage import urls

_KEYS_AT_ONCE, _HASHED_IMAGES = 1 << 18, 64  # saved states hold a hash that depends on them
_UNNAMED = f"{urls.for_display(urls.TABLE)}#"
_ADDRESSES = 1 << 60


class Part(NamedTuple):
    """The samples of one source that `picked` names, or all. ``open`` gives one part, and ``concat`` several."""

    source: IndexedSource
    picked: np.ndarray | None = None
    aligned: tuple[
        Callable[[], TargetField], ...
    ] = ()  # each makes the field of an image that ``align`` has added

    @property
    def schema(self) -> Schema:
        schema = self.source.schema
        return schema._replace(targets=(*schema.targets, *(make() for make in self.aligned)))

    @property
    def size(self) -> int:
        return self.source.count if self.picked is None else len(self.picked)


class Group(NamedTuple):
    """Those of some samples that belong to one part."""

    part: int
    positions: Sequence[int]  # among the samples that were asked for
    sample_ids: np.ndarray  # in the part's source


class Samples:
    """Says what each sample is, by its index, which is never negative. It reads no image.

    The parts lie end to end, and `picked` chooses among all their samples.
    """

    def __init__(self, parts: Sequence[Part], picked: np.ndarray | None = None) -> None:
        self.parts, self.picked = parts, picked
        self.sources = [part.source for part in parts]
        *self._starts, self.total = itertools.accumulate((part.size for part in parts), initial=0)
        self.count = self.total if picked is None else len(picked)
        self.name = " + ".join(dict.fromkeys(source.name for source in self.sources))
        self.limits = max((source.limits for source in self.sources), key=lambda limits: limits.pixels)

    def __reduce__(self) -> tuple[Any, ...]:
        return Samples, (self.parts, self.picked)

    @functools.cached_property
    def schemas(self) -> list[Schema]:
        """One for each part. They have the same kinds of fields, and the same classes."""
        return join_schemas([part.schema for part in self.parts], [source.name for source in self.sources])

    @property
    def schema(self) -> Schema:
        return self.schemas[0]

    @property
    def classes(self) -> list[str] | None:
        return self.schema.classes

    @property
    def summary(self) -> SourceSummary:
        return SourceSummary.join([source.summary for source in self.sources])

    @property
    def remote(self) -> bool:
        """Whether a read takes a round trip."""
        return any(reader.remote for schema in self.schemas for reader in schema.readers)

    @property
    def must_stream(self) -> bool:
        """Whether the samples can only be read in stored order, for want of room to unpack them."""
        return any(reader.must_stream for schema in self.schemas for reader in schema.readers)

    def require_random_access(self) -> None:
        for reader in (reader for schema in self.schemas for reader in schema.readers):
            reader.require_random_access()

    def require_readable_in_runs(self) -> None:
        for schema in self.schemas:
            schema.require_readable_in_runs()

    def subset(self, indices: np.ndarray) -> "Samples":
        return Samples(self.parts, self.to_positions(indices).astype(np.min_scalar_type(self.total)))

    def to_positions(self, indices: np.ndarray) -> np.ndarray:
        """Where these samples stand among all those of the parts."""
        return indices if self.picked is None else self.picked[indices]

    def find(self, i: int) -> tuple[int, int]:
        """A sample's part, and its id in that part's source."""
        position = i if self.picked is None else self.picked.item(i)
        part = bisect.bisect_right(self._starts, position) - 1
        position, picked = position - self._starts[part], self.parts[part].picked
        return part, position if picked is None else picked.item(position)

    def group(self, indices: Sequence[int] | np.ndarray) -> Iterator[Group]:
        """Sort samples by their part. There is always at least one group."""
        positions = self.to_positions(np.asarray(indices, np.int64))
        if len(self.parts) == 1:
            picked = self.parts[0].picked
            yield Group(0, range(len(positions)), positions if picked is None else picked[positions])
            return
        owners = np.searchsorted(self._starts, positions, side="right") - 1
        for part in sorted(set(owners.tolist())) or [0]:
            chosen, picked = np.flatnonzero(owners == part), self.parts[part].picked
            own = positions[chosen].astype(np.int64) - self._starts[part]
            yield Group(part, chosen.tolist(), own if picked is None else picked[own])

    def where(self, i: int) -> str:
        """The file and the member, for a message."""
        part, sample_id = self.find(i)
        images = self.schemas[part].images
        return images.reader.where(images.rows.item(sample_id))

    def key(self, i: int) -> str:
        part, sample_id = self.find(i)
        images = self.schemas[part].images
        return images.reader.catalog.key(images.rows.item(sample_id))

    def keys(self, indices: np.ndarray) -> pa.Array:
        def of_part(part: int, sample_ids: np.ndarray) -> pa.Array:
            images = self.schemas[part].images
            return images.reader.catalog.keys(images.rows[sample_ids])

        return self._gather(
            indices, of_part, lambda found: pa.concat_arrays([a.cast(found[0].type) for a in found])
        )

    @functools.cached_property
    def keys_hash(self) -> str:
        """A hash of the keys, by which a saved loader state recognises its dataset."""
        starts = range(0, self.count, _KEYS_AT_ONCE)
        keys = [digest(self.keys(np.arange(at, min(at + _KEYS_AT_ONCE, self.count)))) for at in starts]
        return digest(keys, *self._hash_unnamed_images())

    def _hash_unnamed_images(self) -> Iterator[str]:
        """Hashes of a few images that have only a row number in a table in memory, as any other table's have."""
        for i in range(0, self.count, self.count // _HASHED_IMAGES + 1):
            part, sample_id = self.find(i)
            images = self.schemas[part].images
            if images.reader.catalog.format.is_in_memory and self.key(i).startswith(_UNNAMED):
                (data,) = images.reader.fetch([images.rows.item(sample_id)])
                yield digest(None if isinstance(data, Exception) else bytes(data))

    def locate(self, indices: np.ndarray) -> Locations:
        """Where these samples are stored. Each part has its own range of addresses and groups."""

        def of_part(part: int, sample_ids: np.ndarray) -> Locations:
            images, start = self.schemas[part].images, part * (_ADDRESSES // len(self.parts))
            found = images.reader.locate(images.rows[sample_ids])
            return (
                found._replace(address=found.address + start, group=found.group + start) if start else found
            )

        groups = list(self.group(indices))
        found = [of_part(part, sample_ids) for part, _, sample_ids in groups]
        return Locations(*(_restore_order(groups, each, np.concatenate) for each in zip(*found, strict=True)))

    def label(self, i: int) -> Any:
        part, sample_id = self.find(i)
        return self.schemas[part].labels[sample_id]

    def labels(self, indices: np.ndarray | None = None) -> np.ndarray:
        """The plain labels of these samples, or of all. Text comes as objects."""
        if indices is None and self.picked is None and len(self.parts) == 1 and self.parts[0].picked is None:
            return self.schema.labels.take(range(self.count))  # without a copy
        indices = np.arange(self.count) if indices is None else indices
        labels = self._gather(indices, lambda part, ids: self.schemas[part].labels.take(ids), np.concatenate)
        return labels.astype(self._label_dtype, copy=False)

    def named_label(self, i: int) -> Any:
        return name_label(self.label(i), self.classes)

    def stored_labels(self, indices: np.ndarray) -> pa.Array | None:
        """The labels as a packed set holds them, if there are any."""
        return to_stored_labels(self.labels(indices), self.name) if self.schema.labels.exist else None

    @property
    def column_names(self) -> list[str]:
        """The columns that all parts have."""
        first, *others = (source.column_names for source in self.sources)
        return [name for name in first if all(name in names for names in others)]

    def column(self, name: str, indices: np.ndarray, option: str = "name") -> np.ndarray:
        """A column's values for these samples. `option` is the argument that named the column, for messages."""
        return columns.to_numpy(take(self.whole_column(name, option), self.to_positions(indices)))

    def whole_column(self, name: str, option: str) -> pa.Array:
        """A column for all samples of the parts, in one type. It is read on first use."""
        known = vars(self).setdefault("_columns", {})
        if name not in known:
            values = [(source.column(name, option), picked) for source, picked, _ in self.parts]
            pieces = [each if picked is None else take(each, picked) for each, picked in values]
            known[name] = pieces[0] if len(pieces) == 1 else _join_columns(pieces, name, self.name)
        return known[name]

    @functools.cached_property
    def _label_dtype(self) -> np.dtype:
        return np.result_type(*(schema.labels.take(range(0)) for schema in self.schemas))

    def _gather(self, indices: np.ndarray, of_part: Callable[[int, np.ndarray], Any], join: Any) -> Any:
        groups = list(self.group(indices))
        return _restore_order(groups, [of_part(part, sample_ids) for part, _, sample_ids in groups], join)


def _restore_order(groups: list[Group], found: Sequence[Any], join: Callable[[Any], Any]) -> Any:
    """Join the arrays that the groups gave, in the order in which their samples were asked for."""
    if len(groups) == 1:
        return found[0]
    order = np.argsort(np.concatenate([group.positions for group in groups]))
    return joined[order] if isinstance(joined := join(found), np.ndarray) else take(joined, order)


def _join_columns(pieces: list[pa.Array], name: str, where: str) -> pa.Array:
    try:
        joined = pa.concat_tables([pa.table({name: each}) for each in pieces], promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        kinds = " and ".join(dict.fromkeys(str(each.type) for each in pieces))
        raise ArgumentError(
            f"the column {name!r} holds {kinds} in the parts of {where}. Ask each part for its own."
        ) from None
    return columns.regularise(joined[name].combine_chunks())
