"""A table in memory as one file of records. Reading an image's cell gives its bytes, or follows its path or URL."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from imagedata._errors import Error, SourceNotFoundError
from imagedata._storage import urls
from imagedata._storage.spans import TO_END, UNKNOWN, UNSTAMPED, Bytes, Entry, Span

CELL_BYTES = 1 << 17  # the room that each cell is taken to have, which is about a photo's
# What a bad cell reads as, so that the samples that are read with it survive.
EMPTY, SEVERAL, MISSING = b"", b"\0several ", b"\0missing"


@dataclasses.dataclass
class TableStorage:
    table: Any  # pyarrow's, or Hugging Face's, which pickles as the names of its files
    rows: np.ndarray | None  # which of its rows count, if not all in their order
    version: str  # stands for its content
    # The columns of images. Their cells follow one another in the file, after one blank cell.
    images: list[str]
    folder: str  # where relative paths start
    endpoints: dict[str, str]  # as the cells name them, and as they were resolved
    read_files: Callable[[Sequence[Span], int | None], Sequence[Bytes]]

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def stat(self, url: str) -> Entry:
        return Entry(url, False, max(self.table.nbytes, 1), UNSTAMPED, self.version)

    def read(self, spans: Sequence[Span], *, most: int | None = None) -> Sequence[Bytes]:
        columns = list(map(self.table.column, self.images))
        places = [divmod(span.offset // CELL_BYTES - 1, len(self)) for span in spans]
        cells = [
            _unwrap(columns[column][row if self.rows is None else self.rows[row]].as_py())
            if column >= 0
            else EMPTY
            for column, row in places
        ]
        wanted = {at: self._make_span(cell) for at, cell in enumerate(cells) if isinstance(cell, str)}
        try:
            found = self._read_files(list(wanted.values()), most) if wanted else []
        except Error as error:
            rows = (places[at][1] for at, span in wanted.items() if urls.for_display(span.url) in str(error))
            raise type(error)(f"the table, row {next(rows, places[0][1])}: {error}") from None
        for at, data in zip(wanted, found, strict=True):
            cells[at] = data
        return cells

    def close(self) -> None:
        pass

    def _make_span(self, path: str) -> Span:
        url = urls.make_absolute(
            path if urls.scheme(path) else os.path.join(self.folder, os.path.expanduser(path))
        )
        endpoint = urls.endpoint(url)
        return Span(
            self.endpoints.get(endpoint, endpoint) + url[len(endpoint) :], UNKNOWN, UNKNOWN, 0, TO_END
        )

    def _read_files(self, spans: list[Span], most: int | None) -> Sequence[Bytes]:
        try:
            return self.read_files(spans, most)
        except SourceNotFoundError:
            return [MISSING] if len(spans) == 1 else [self._read_files([span], most)[0] for span in spans]


def _unwrap(cell: Any) -> Any:
    """The bytes or the path in a cell, which may be Hugging Face's struct of both, or a list of one."""
    if isinstance(cell, list):
        return _unwrap(cell[0]) if len(cell) == 1 else SEVERAL + b"%d" % len(cell)
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    return (cell.strip() if isinstance(cell, str) else cell) or EMPTY
