"""Paths with their labels, from a list file or from the user's own sequence."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagedata._errors import ArgumentError, SourceError, SourceNotFoundError, printable
from imagedata._formats import cells
from imagedata._index import digest
from imagedata._labels.finder import AMBIGUOUS, Finder


class Listing(NamedTuple):
    paths: pa.Array
    labels: pa.Array | None
    name: str = "labels"
    lines: np.ndarray | None = None  # of a list file
    classes: list[str] | None = None

    @classmethod
    def of(cls, items: Iterable[Any]) -> "Listing":
        """From paths, or from (path, label) pairs."""
        if hasattr(items, "itertuples"):  # a DataFrame, which would give its column names
            items = (row[0] if len(row) == 1 else row for row in items.itertuples(index=False))
        items = list(items)
        if not items:
            raise ArgumentError("labels is empty. Pass paths, (path, label) pairs, or a list file.")
        try:
            if all(isinstance(item, str | os.PathLike) for item in items):
                return cls(pa.array(list(map(os.fspath, items)), pa.large_string()), None)
            if any(isinstance(item, str) for item in items):
                raise ValueError("some items are paths without a label")
            names = pa.array([os.fspath(path) for path, _ in items], pa.large_string())
            values = pa.array([label.tolist() if hasattr(label, "tolist") else label for _, label in items])
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(
                f"labels must be a list file, paths, or (path, label) pairs with labels of one kind: {error}"
            ) from None
        if values.null_count == len(values):
            return cls(names, None)
        return cls(names, cells.uniform(values, "labels"))

    def digest(self) -> str:
        if self.labels is None:
            return digest(self.paths)
        return digest(self.paths, self.labels, self.labels.is_null(), str(self.labels.type))

    def rows(self, finder: Finder, source: str) -> np.ndarray:
        """The catalog's row for each path."""
        rows = finder.rows(self.paths)
        if not len(failed := np.flatnonzero(rows < 0)):
            return rows
        first = int(failed[0])
        path = self.paths[first].as_py()
        place = f"{self.name}[{first}]" if self.lines is None else f"{self.name}, line {self.lines[first]}"
        if rows[first] == AMBIGUOUS:
            raise SourceError(
                f"{place}: '{printable(path)}' fits several images of {source}. Give its whole path."
            )
        more = f", nor are {len(failed) - 1:,} more of the {len(rows):,} listed" if len(failed) > 1 else ""
        raise SourceNotFoundError(
            f"{place}: '{printable(path[:500])}' is not in {source}{more}. {finder.hint(path)} "
            "Mend the list, or open the folder that its paths start in."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Compressed, since a dataset carries its pairs to other hosts."""
        table = pa.table({"paths": self.paths} | ({} if self.labels is None else {"labels": self.labels}))
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table)
        return _unpacked, (sink.getvalue().to_pybytes(),)


def _unpacked(packed: bytes) -> Listing:
    batch = pa.ipc.open_stream(packed, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()
    return Listing(batch.column(0), batch.column(1) if batch.num_columns > 1 else None)
