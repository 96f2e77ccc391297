"""Lists whose columns have types, as Arrow tables: DataFrames, other tables and pairs."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import ArgumentError, SampleError, SourceError
from imagedata._formats import column_types, field_names
from imagedata._index import as_array, as_numpy, digest
from imagedata._index.paths import is_image
from imagedata._labels.numbers import blanks_as_nulls
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import Column, ColumnValues
from imagedata._lists.image_list import ImageList, make_distinct
from imagedata._lists.path_column import MOST_COLUMNS, SNIFFED_ROWS, PathScore, choose_path_column
from imagedata._lists.path_matcher import PathMatcher

_HASHED_AT_ONCE = 1 << 13  # rows


@dataclasses.dataclass(frozen=True)
class Frame:
    table: pa.Table
    name: str = "labels"  # or the file that it was read from
    is_pairs: bool = False

    @classmethod
    def of(cls, labels: Any) -> "Frame":
        """Make a frame from a table, from paths, from (path, label) pairs, or from a mapping of paths to labels."""
        if hasattr(labels, "reset_index") and len(labels):
            _check_index(labels)
        if hasattr(labels, "itertuples"):  # pandas, whose own conversion fails on paths and keeps the index
            columns = [_from_pandas(column) for _, column in labels.items()]
            frame = cls(_simplify(pa.table(columns, names=list(map(str, labels.columns)))))
        elif (table := _from_stream(labels)) is not None:
            frame = cls(table)
        else:
            frame = cls(_from_pairs(labels.items() if isinstance(labels, Mapping) else labels), is_pairs=True)
        if not len(frame.table):
            raise ArgumentError("labels is empty. Pass paths, (path, label) pairs, a table, or a list file.")
        return frame

    def digest(self) -> str:
        """A hash of the content. It is taken batch by batch, so that no second copy of the table is made."""
        batches = self.table.to_batches(_HASHED_AT_ONCE)
        parts = [digest(memoryview(batch.serialize())) for batch in batches]
        categories = [column_types.categories_of(column.chunk(0)) for column in self.table.columns]
        return digest(memoryview(self.table.schema.serialize()), parts, categories, self.is_pairs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the table compressed, since a dataset carries it to other hosts."""
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, self.table.schema, options=options) as writer:
            writer.write_table(self.table.combine_chunks())  # each chunk is compressed by itself
        return _deserialise, (sink.getvalue().to_pybytes(), self.name, self.is_pairs)

    def to_image_list(
        self, matcher: PathMatcher | None, rules: LabelRules, image_field: str | None
    ) -> ImageList:
        table, names = self.table, make_distinct(self.table.column_names)
        image = 0 if self.is_pairs else self._choose_path_column(names, matcher, rules, image_field)

        def where(i: int) -> str:
            return f"{self.name}[{i}]" if self.name in ("labels", "boxes") else f"{self.name}, row {i + 1}"

        @functools.cache
        def read(position: int) -> ColumnValues:
            values = column_types.simplify(stored := as_array(table.column(position)))
            return ColumnValues(
                values if self.is_pairs else blanks_as_nulls(values),
                categories=column_types.categories_of(stored),
            )

        paths = read(image).values
        if column_types.is_list(paths.type) and may_be_paths(paths.type):
            counts = np.diff(as_numpy(paths.offsets))
            try:
                column_types.require_one_image(max(counts[most := int(np.argmax(counts > 1))], 1))
            except SampleError as error:
                raise SourceError(f"{where(most)}: {error}") from None
            paths = column_types.take_first_items(paths)
        if not may_be_paths(paths.type) or paths.null_count:
            row = where(int(as_numpy(paths.is_null()).argmax()))
            raise SourceError(
                f"{row}: it has no path in {field_names.quote([names[image]])}. Remove the row, or pass image_field= "
                "with the column of paths."
            )
        source = "the pairs" if self.is_pairs else "the table" if self.name == "labels" else self.name
        columns = {
            name: Column(functools.partial(read, position), f"the column '{name}' of {source}")
            for position, name in enumerate(names)
        }
        others = [
            name
            for position, (name, kind) in enumerate(zip(names, table.schema.types, strict=True))
            if position != image and column_types.describe(name, kind).kind != "other"
        ]
        image_list = ImageList(self.name, paths.cast(pa.large_string()), where, columns, names[image], others)
        # In memory, two columns are (path, label) whatever the second is called.
        is_pair = self.name == "labels" and others == names[1:] and len(names) == 2
        if (
            is_pair
            and field_names.normalise(names[1]) not in field_names.BOOKKEEPING
            and table.column(1).null_count < len(table)
        ):
            return image_list._replace(label_field=names[1])
        return image_list

    def _choose_path_column(
        self, names: list[str], matcher: PathMatcher | None, rules: LabelRules, wanted: str | None
    ) -> int:
        tops = [
            column_types.simplify(as_array(column[:SNIFFED_ROWS]))
            for column in self.table.columns[:MOST_COLUMNS]
        ]
        tops = [
            top.flatten() if column_types.is_list(top.type) and may_be_paths(top.type) else top
            for top in tops
        ]
        texts = [
            set(map(str, top.drop_null().to_pylist())) if may_be_paths(top.type) else set() for top in tops
        ]
        known = matcher.select_known(set().union(*texts)) if matcher else set()
        scores = [PathScore.of(each, known) for each in texts]
        if len(names) == 2 and wanted is None and scores[0].found and scores[0] >= scores[1]:
            return 0
        return choose_path_column(self.name, names, scores, True, rules, wanted)


def may_be_paths(kind: pa.DataType) -> bool:
    return column_types.is_text(
        kind.value_type if column_types.is_list(kind) else kind
    ) or pa.types.is_integer(kind)


def _check_index(labels: Any) -> None:
    """Refuse a DataFrame with its paths in the index, where labels such as 0 and 1 could be taken for images' ids."""

    def has_path(values: Any) -> bool:
        return any(is_image(str(value)) for value in np.ravel(np.asarray(values, object)))

    top = labels.head(SNIFFED_ROWS)
    if has_path(top.index.to_frame()) and not has_path(top):
        raise ArgumentError(
            "the table has its paths in the index, which is no column. Pass table.reset_index()."
        )


def _from_pandas(column: Any) -> pa.Array | pa.ChunkedArray:
    if column.dtype.name == "category":
        categories = column.cat.categories
        names = pa.array(
            categories.to_numpy() if categories.dtype.kind in "biuf" else list(map(str, categories))
        )
        codes = column.cat.codes.to_numpy(copy=True)
        return pa.DictionaryArray.from_arrays(codes, names, mask=codes < 0, ordered=True)
    try:
        return pa.array(column.copy(), from_pandas=True)  # Arrow would see later edits in place
    except (pa.ArrowException, OverflowError):  # paths, tensors, or values of mixed types
        values = [
            None if gap else _to_python(value) for value, gap in zip(column, column.isna(), strict=True)
        ]
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values], pa.large_string())


def _simplify(table: pa.Table) -> pa.Table:
    """The columns without pandas' index, and without views, since a pickle would carry all that lies behind one."""
    names = {
        position: name
        for position, name in enumerate(table.column_names)
        if not field_names.PANDAS_INDEX.fullmatch(name)
    }
    return pa.table([column_types.read_column(table, position) for position in names], list(names.values()))


def _from_stream(labels: Any) -> pa.Table | None:
    """The table behind Arrow's stream interface. None for anything else, also for a Series, which has it too."""
    if not hasattr(labels, "__arrow_c_stream__") or hasattr(labels, "dtype"):
        return None
    if isinstance(labels, pa.ChunkedArray):
        return pa.table({"path": labels})
    return _simplify(pa.table(labels))


def _from_pairs(pairs: Iterable[Any]) -> pa.Table:
    try:
        items = list(pairs)
        if all(isinstance(item, str | os.PathLike) for item in items):
            return pa.table({"path": pa.array(list(map(os.fspath, items)), pa.large_string())})
        if any(isinstance(item, str) for item in items):
            raise ValueError("some items are paths without a label")
        paths = pa.array([os.fspath(path) for path, _ in items], pa.large_string())
        labels = pa.array([_to_python(label) for _, label in items])
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(
            f"labels must be a list file, a table, paths, or (path, label) pairs with labels of one kind: {error}"
        ) from None
    return pa.table({"path": paths} | ({} if labels.null_count == len(labels) else {"label": labels}))


def _to_python(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _deserialise(data: bytes, name: str, is_pairs: bool) -> Frame:
    table = pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    return Frame(table, name, is_pairs)
