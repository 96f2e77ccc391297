"""Open a Parquet file with as few bytes as will do."""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from imagedata._errors import Error, printable
from imagedata._formats import column_types
from imagedata._formats.file import File
from imagedata._storage import Entry

# A shuffled epoch comes back to a file once for each of its row groups.
_footers: collections.OrderedDict[Entry, Any] = collections.OrderedDict()
_FOOTERS_KEPT = 1024
_READ_BYTES = 1 << 24  # for each request, unless a column ends sooner


@contextlib.contextmanager
def open_parquet(file: File) -> Iterator[Any]:
    """The file as pyarrow's ParquetFile, whose errors become ours."""
    import pyarrow.parquet as pq

    try:
        footer = _footers.get(file.entry) or _read_footer(file)
        yield pq.ParquetFile(
            file, metadata=footer, pre_buffer=False, buffer_size=_READ_BYTES, page_checksum_verification=True
        )
    except Error:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise file.error(f"the Parquet file is damaged ({printable(str(error))}). Copy it again.") from None


def read_columns(parquet: Any, names: list[str]) -> pa.Table:
    """Columns of a ParquetFile. One is a dictionary only if the file holds the categories that pandas gave it."""
    table, footer = parquet.read(names, use_threads=False), parquet.metadata
    table.validate(full=True)
    # Without a dictionary page, pyarrow makes categories up from the values in the order in which they come.
    chunks = map(footer.row_group(0).column, range(footer.num_columns))
    lost = {chunk.path_in_schema for chunk in chunks if not chunk.has_dictionary_page}
    columns = [column_types.read_column(table, position) for position in range(table.num_columns)]
    each = zip(table.column_names, columns, strict=True)
    return pa.table(
        [column_types.simplify(column) if name in lost else column for name, column in each],
        table.column_names,
    )


def _read_footer(file: File) -> Any:
    import pyarrow.parquet as pq

    tail = bytes(file.at(max(file.find_size() - 8, 0), 8))
    if tail.endswith(b"PARE"):
        raise file.error("the Parquet file is encrypted. Write it again without encryption.")
    length = int.from_bytes(tail[:4], "little") + 8
    if not tail.endswith(b"PAR1") or length + 4 > file.size:
        raise file.error("the Parquet file is truncated: it has no footer. Copy or download it again.")
    footer = pq.read_metadata(pa.BufferReader(b"PAR1" + file.at(file.size - length, length)))
    _footers[file.entry] = footer
    if len(_footers) > _FOOTERS_KEPT:
        _footers.popitem(last=False)
    return footer
