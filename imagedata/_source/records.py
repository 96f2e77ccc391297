"""The fields of a source's records, across all its shards. The image and the key are chosen here, once."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, printable
from imagedata._formats import Field, Format, column_types, field_names
from imagedata._formats.field_names import quote
from imagedata._index import as_array, as_arrow, as_scalar
from imagedata._source.context import SourceOptions
from imagedata._source.keys import DistinctKeys
from imagedata._source.scanning import Scanner, map_files
from imagedata._storage import Entry, urls


class CatalogFile(NamedTuple):
    """One container of a source, or one folder of loose files."""

    entry: Entry
    rows: int
    path: str  # inside the source; empty if it is the whole source
    schema: int  # the position of its fields among the source's distinct lists of fields
    unpacked_bytes: int
    compressed: bool


class FieldRoles(NamedTuple):
    image: str
    key: str | None
    image_stored_as: str


class FieldValues(NamedTuple):
    values: pa.Array  # a value or null for each row
    classes: list[str] | None  # the names that its integers stand for
    categories: list[str] | None  # all values that it may have, in their stated order


class Records:
    def __init__(
        self,
        name: str,
        format: Format,
        shards: Sequence[CatalogFile],
        schemas: Sequence[Sequence[Field]],
        scanner: Scanner,
    ) -> None:
        self._name, self._scanner = name, scanner
        self._schemas = [{field.name: field for field in schema} for schema in schemas]
        self._shards = [shard for shard in shards if shard.rows]
        self.fields: dict[str, Field] = {}  # of all shards, each as the first that has it describes it
        for shard in self._shards:
            self.fields |= self._schemas[shard.schema] | self.fields
        self.partitions: set[str] = set()  # the fields that are folders' names, and so are written as text
        for shard in self._shards if format.forms_tables else ():
            for name in _parse_partitions(shard.entry.url):
                # A folder that was opened, or one above it, has one value for all, which is no label.
                kind = "value" if name in _parse_partitions(shard.path) else "other"
                if name not in self.fields:
                    self.fields[name] = Field(name, kind)  # type: ignore[arg-type]
                    self.partitions.add(name)

    def choose_roles(self, options: SourceOptions) -> FieldRoles:
        """Choose the image and key fields: those that the user named, the only candidates, or the usual names."""
        image = self._choose_image(options.image_field, options.mask_field)
        if lacking := self.shard_without(image):
            raise SourceError(
                f"{lacking} has no image field '{printable(image)}', though other shards have. "
                "Open the shards apart, each kind with a pattern."
            )
        if options.key_field is not None:
            key: str | None = field_names.find(self._name, self.fields, options.key_field, "key_field")
        else:
            texts = [name for name in self._of_kind("text") if name != image]
            inner = (
                name for column in field_names.IMAGE_PATHS if (name := f"{image}.{column}") in self.fields
            )
            key = field_names.find_by_usual_name(texts, field_names.KEY) or next(inner, None)
        return FieldRoles(image, key, self.fields[image].stored_as or image)

    def shard_without(self, name: str) -> str | None:
        """The first shard that lacks a field, for a message."""
        lacking = (shard for shard in self._shards if self._schemas[shard.schema].get(name) is None)
        return (
            None if name in self.partitions else next((urls.for_display(s.entry.url) for s in lacking), None)
        )

    def lies_apart(self, name: str) -> bool:
        """Whether every shard says where the values of this field lie."""
        found = (self._schemas[schema].get(name) for schema in {shard.schema for shard in self._shards})
        return all(field and field.lies_apart for field in found)

    def current_name(self, name: str) -> str:
        """The name of the field that is stored as `name`, which differs if a sidecar file has renamed it."""
        return next((field.name for field in self.fields.values() if field.stored_as == name), name)

    def warnings(self, name: str) -> list[str]:
        found = (self._schemas[shard.schema].get(name) for shard in self._shards)
        return list({field.warning for field in found if field and field.warning})

    def read(self, name: str) -> FieldValues:
        columns = map_files(lambda shard: self._read_shard(shard, name), self._shards)
        # Categories count only if all shards state the same ones.
        categories, *others = map(column_types.categories_of, columns)
        categories = categories if all(each == categories for each in others) else None
        columns = list(map(column_types.simplify, columns))
        stated = [
            field.classes if (field := self._schemas[shard.schema].get(name)) else None
            for shard in self._shards
        ]
        filled = [i for i, column in enumerate(columns) if column.null_count < len(column)] or [0]
        if all(stated[i] for i in filled) and any(stated[i] != stated[filled[0]] for i in filled):
            # The shards were made apart, so their class names hold and their numbers do not.
            columns = [
                column_types.to_names(column, classes or [], self._name)
                for column, classes in zip(columns, stated, strict=True)
            ]
            stated = [None] * len(columns)
        first = filled[0]
        kinds = {i: (_type_family(columns[i].type), stated[i]) for i in filled}
        if other := next((i for i in filled if kinds[i] != kinds[first]), None):
            shards = quote([urls.for_display(self._shards[i].entry.url) for i in (first, other)])
            raise SourceError(
                f"{self._name}: {shards} differ in their kind of labels or values in '{printable(name)}'. Open them "
                "apart, or pass label_field= with a field that is alike in all, or [] for no labels."
            )
        if len({columns[i].type for i in filled}) > 1:
            columns = [column_types.as_labels(column, self._name) for column in columns]
        kind = columns[first].type
        columns = [column if column.type == kind else pa.nulls(len(column), kind) for column in columns]
        return FieldValues(as_array(pa.chunked_array(columns)), stated[first], categories)

    def keys(self, name: str | None) -> Iterable[pa.Array]:
        """For each shard, a distinct key for each row: its field's value, or else ``shard#number``."""
        shards = self._shards
        stated = map_files(
            lambda shard: self._read_shard(shard, name) if name else pa.nulls(shard.rows), shards
        )
        return DistinctKeys(lambda number: _make_keys(shards[number], stated[number]), list(map(len, stated)))

    def _of_kind(self, kind: str) -> list[str]:
        return [name for name, field in self.fields.items() if field.kind == kind]

    def _choose_image(self, wanted: str | None, mask: str | None) -> str:
        if wanted is not None:
            return field_names.find(self._name, self.fields, self.current_name(wanted), "image_field")
        masks = field_names.match(self.fields, self.current_name(mask)) if mask else []
        candidates = [name for name in self._of_kind("image") if name not in masks] or masks
        chosen = [
            name for name in candidates if field_names.normalise(name) in field_names.IMAGE
        ] or candidates
        if len(chosen) != 1:
            cause = f"{quote(chosen)} could each be the image" if chosen else "no field holds images"
            raise SourceError(
                f"{self._name}: {cause}. Pass image_field= with one of {quote(self.fields)}."
                + " If it lists paths, read it with pandas and open the DataFrame, or pass that as labels=."
                * (not chosen)
            )
        return chosen[0]

    def _read_shard(self, shard: CatalogFile, name: str) -> pa.Array:
        if field := self._schemas[shard.schema].get(name):
            return self._scanner.read_field(shard.entry, field)
        value = _parse_partitions(shard.entry.url).get(name)
        return pa.nulls(shard.rows) if value is None else pa.repeat(as_scalar(value), shard.rows)


def _make_keys(shard: CatalogFile, stated: pa.Array) -> pa.Array:
    try:
        stated = stated.cast(pa.large_string())
    except pa.ArrowException:  # bytes that are not UTF-8, or lists
        stated = pa.array(map(_as_key, stated.to_pylist()), pa.large_string())
    if not stated.null_count:
        return stated
    numbers = as_arrow(np.arange(shard.rows)).cast(pa.large_string())
    path = shard.path or urls.split(shown := urls.for_display(shard.entry.url))[1] or shown
    made_up = pc.binary_join_element_wise(as_scalar(path), numbers, as_scalar("#"))
    return pc.coalesce(pc.if_else(pc.equal(stated, as_scalar("")), made_up, stated), made_up)


def _type_family(kind: pa.DataType) -> str:
    """A name that is equal for types that differ only in their width."""
    if column_types.is_list(kind):
        return f"list of {_type_family(kind.value_type)}"
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return "integer"
    if column_types.is_text(kind) or column_types.is_binary(kind):
        return "text"
    return "float" if pa.types.is_floating(kind) else str(kind)


def _parse_partitions(path: str) -> dict[str, str | None]:
    """The columns that Spark moved into the names of a file's folders, such as ``label=3``."""
    found: dict[str, str | None] = {}
    for folder in reversed(path.split("/")[:-1]):
        if not (match := re.fullmatch(r"([^=]+)=(.*)", folder)):
            break
        found[unquote(match[1])] = None if match[2] == "__HIVE_DEFAULT_PARTITION__" else unquote(match[2])
    return found


def _as_key(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)
