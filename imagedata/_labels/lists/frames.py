"""Lists whose columns have types: DataFrames, Arrow tables, pairs, JSON Lines and Parquet."""

import dataclasses
import functools
import io
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._errors import ArgumentError, SourceError, printable
from imagedata._formats import column_types, field_names
from imagedata._index import as_array, as_numpy, digest
from imagedata._index.paths import is_image
from imagedata._labels.doubts import LAST_RESORT
from imagedata._labels.finder import Finder
from imagedata._labels.listing import Listing
from imagedata._labels.lists.path_column import LOOK_AT, MOST_COLUMNS, Score, choose_path_column
from imagedata._labels.numbers import blanks_as_nulls
from imagedata._labels.rules import Rules
from imagedata._labels.table import Cells, Column
from imagedata._limits import Limits

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_HASHED_AT_ONCE = 1 << 13  # rows


@dataclasses.dataclass(frozen=True)
class Frame:
    table: pa.Table
    name: str = "labels"  # or the file that it was read from
    is_pairs: bool = False

    @classmethod
    def of(cls, labels: Any) -> "Frame":
        """From a table, from paths, from (path, label) pairs, or from a mapping of paths to labels."""
        if hasattr(labels, "reset_index") and len(labels):
            _check_index(labels)
        if hasattr(labels, "itertuples"):  # pandas, whose own conversion fails on paths and keeps the index
            columns = [_simplify(_from_pandas(column)) for _, column in labels.items()]
            frame = cls(pa.table(columns, names=list(map(str, labels.columns))))
        elif (table := _from_stream(labels)) is not None:
            frame = cls(table)
        else:
            frame = cls(_from_pairs(labels.items() if isinstance(labels, Mapping) else labels), is_pairs=True)
        if not len(frame.table):
            raise ArgumentError("labels is empty. Pass paths, (path, label) pairs, a table, or a list file.")
        return frame

    def digest(self) -> str:
        """Batch by batch, so that no second copy of the table is made."""
        batches = self.table.to_batches(_HASHED_AT_ONCE)
        parts = [digest(memoryview(batch.serialize())) for batch in batches]
        return digest(memoryview(self.table.schema.serialize()), parts, self.is_pairs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Compressed, since a dataset carries it to other hosts."""
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, self.table.schema, options=options) as writer:
            writer.write_table(self.table.combine_chunks())  # each chunk is compressed by itself
        return _deserialise, (sink.getvalue().to_pybytes(), self.is_pairs)

    def listing(self, finder: Finder | None, rules: Rules, image_field: str | None) -> Listing:
        table, names = self.table, self.table.column_names
        names = [name if names.count(name) == 1 else f"{name}#{place}" for place, name in enumerate(names, 1)]
        image = 0 if self.is_pairs else self._path_column(names, finder, rules, image_field)

        def where(i: int) -> str:
            return f"labels[{i}]" if self.name == "labels" else f"{self.name}, row {i + 1}"

        @functools.cache
        def read(place: int) -> Cells:
            values = column_types.simplify(as_array(table.column(place)))
            return Cells(values if self.is_pairs else blanks_as_nulls(values))

        paths = read(image).values
        if not _may_be_paths(paths.type) or paths.null_count:
            place = where(int(as_numpy(paths.is_null()).argmax()))
            raise SourceError(
                f"{place}: it has no path in {field_names.quote([names[image]])}. Remove the row, or pass image_field= "
                "with the column of paths."
            )
        source = "the pairs" if self.is_pairs else "the table" if self.name == "labels" else self.name
        columns = {
            name: Column(
                functools.partial(read, place), f"the column '{name}' of {source}", nullable=self.is_pairs
            )
            for place, name in enumerate(names)
        }
        others = [
            name
            for place, (name, kind) in enumerate(zip(names, table.schema.types, strict=True))
            if place != image and column_types.describe(name, kind).kind != "other"
        ]
        listing = Listing(
            self.name,
            paths.cast(pa.large_string()),
            where,
            columns,
            names[image],
            others,
            is_pairs=self.is_pairs,
        )
        # In memory, two columns are (path, label) whatever the second is called.
        is_pair = self.name == "labels" and others == names[1:] and len(names) == 2
        if (
            is_pair
            and field_names.normalise(names[1]) not in field_names.BOOKKEEPING
            and table.column(1).null_count < len(table)
        ):
            return listing._replace(label_field=names[1])
        return listing

    def _path_column(self, names: list[str], finder: Finder | None, rules: Rules, wanted: str | None) -> int:
        tops = [
            column_types.simplify(as_array(column[:LOOK_AT])) for column in self.table.columns[:MOST_COLUMNS]
        ]
        texts = [
            set(map(str, top.drop_null().to_pylist())) if _may_be_paths(top.type) else set() for top in tops
        ]
        known = finder.known(set().union(*texts)) if finder else set()
        scores = [Score.of(each, known) for each in texts]
        if len(names) == 2 and wanted is None and scores[0].found and scores[0] >= scores[1]:
            return 0
        return choose_path_column(self.name, names, scores, True, rules, wanted)


def from_parquet(name: str, data: bytes, limits: Limits) -> Frame:
    import pyarrow.parquet as pq  # a zip with a text list needs no Parquet

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        _check_rows(name, file.metadata.num_rows, limits)
        table = file.read(
            [column for column in file.schema_arrow.names if not _PANDAS_INDEX.fullmatch(column)],
            use_threads=False,
        )
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise SourceError(
            f"{name}: the Parquet file is damaged ({printable(str(error))}). Copy it again."
        ) from None
    return Frame(table, name)


def from_json(name: str, text: str, limits: Limits) -> Frame:
    """JSON Lines, with an object for each image."""
    import pyarrow.json

    data = text.encode()
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(data) + 1, 1 << 30))
    try:
        table = pyarrow.json.read_json(io.BytesIO(data), options)
        # Arrow takes text such as "2024-01-01" for a time, which as an id or a class it is not.
        if dates := [
            field.with_type(pa.string()) for field in table.schema if pa.types.is_temporal(field.type)
        ]:
            stated = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dates))
            table = pyarrow.json.read_json(io.BytesIO(data), options, stated).select(table.column_names)
        cause = "" if any(map(_may_be_paths, table.schema.types)) else "no field holds paths"
        if (
            len(table) == 1
            and not any(map(field_names.is_label, table.column_names))
            and not field_names.find_by_usual_name(table.column_names, (*field_names.KEY, *field_names.IMAGE))
        ):
            cause = "it is one object"
    except pa.ArrowException as error:
        cause = printable(str(error))
    if cause and '"bbox"' in text and '"images"' in text:
        raise SourceError(f"{name}: it seems to be a COCO file. Pass it as boxes=, in place of labels=.")
    if cause:
        raise SourceError(
            f"{name}: it is JSON, but not JSON Lines with a like object for each image ({cause}). Make a table "
            f"with a row for each image of it: {LAST_RESORT}."
        )
    _check_rows(name, len(table), limits)
    return Frame(table, name)


def _check_rows(name: str, count: int, limits: Limits) -> None:
    if not count:
        raise SourceError(f"{name}: the list names no images. Check that it is the right file.")
    if count > limits.members:
        raise SourceError(f"{name}: {limits.explain_excess('members', f'it has {count:,} rows')}")


def _may_be_paths(kind: pa.DataType) -> bool:
    return column_types.is_text(kind) or pa.types.is_integer(kind)


def _check_index(labels: Any) -> None:
    """With the paths in pandas' index, labels such as 0 and 1 could be taken for the ids of images."""

    def has_path(values: Any) -> bool:
        return any(is_image(str(value)) for value in np.ravel(np.asarray(values, object)))

    top = labels.head(LOOK_AT)
    if has_path(top.index.to_frame()) and not has_path(top):
        raise ArgumentError(
            "labels has its paths in the index, which is no column. Pass labels.reset_index()."
        )


def _from_pandas(column: Any) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.array(column.copy(), from_pandas=True)  # Arrow would see later edits in place
    except (pa.ArrowException, OverflowError):  # paths, tensors, or values of mixed types
        values = [None if gap else _plain(value) for value, gap in zip(column, column.isna(), strict=True)]
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values], pa.large_string())


def _simplify(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """A digest would miss what a dictionary holds, and a pickle would carry all that a view points into."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return pa.chunked_array(list(map(column_types.simplify, chunks)), None if chunks else column.type)


def _from_stream(labels: Any) -> pa.Table | None:
    """None if it is no table. A single column has a stream too."""
    if not hasattr(labels, "__arrow_c_stream__") or hasattr(labels, "dtype"):
        return None
    if isinstance(labels, pa.ChunkedArray):
        return pa.table({"path": labels})
    table = pa.table(labels)
    kept = [place for place, name in enumerate(table.column_names) if not _PANDAS_INDEX.fullmatch(name)]
    return pa.table(
        [_simplify(table.column(place)) for place in kept], [table.column_names[place] for place in kept]
    )


def _from_pairs(pairs: Iterable[Any]) -> pa.Table:
    try:
        items = list(pairs)
        if all(isinstance(item, str | os.PathLike) for item in items):
            return pa.table({"path": pa.array(list(map(os.fspath, items)), pa.large_string())})
        if any(isinstance(item, str) for item in items):
            raise ValueError("some items are paths without a label")
        paths = pa.array([os.fspath(path) for path, _ in items], pa.large_string())
        labels = pa.array([_plain(label) for _, label in items])
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(
            f"labels must be a list file, a table, paths, or (path, label) pairs with labels of one kind: {error}"
        ) from None
    return pa.table({"path": paths} | ({} if labels.null_count == len(labels) else {"label": labels}))


def _plain(value: Any) -> Any:
    return (
        os.fspath(value)
        if isinstance(value, os.PathLike)
        else value.tolist()
        if hasattr(value, "tolist")
        else value
    )


def _deserialise(data: bytes, is_pairs: bool) -> Frame:
    table = pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    return Frame(table, is_pairs=is_pairs)
