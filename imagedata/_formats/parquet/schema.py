"""A Parquet file's rows and columns, as its footer describes them."""

import numpy as np
import pyarrow as pa

from imagedata._formats import column_types, table_fields
from imagedata._formats.base import Field, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._formats.parquet.footer import open_parquet, read_columns
from imagedata._index import as_array, make_rows_table


def scan(file: File, options: ScanOptions) -> Scan:
    with open_parquet(file) as parquet:
        schema, footer = parquet.schema_arrow, parquet.metadata
        groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
    options.limits.check("members", count := footer.num_rows, "it has {:,} rows", file.name)
    if not count:
        return Scan(make_rows_table([]), [])
    sizes = [group.num_rows for group in groups]
    if sum(sizes) != count or min(sizes) < 0:
        raise file.error("its row groups do not add up to its rows. Write it again.")
    largest = max(group.total_byte_size // max(group.num_rows, 1) for group in groups)
    options.limits.check("member_bytes", largest, "some rows unpack to {:,} bytes", file.name)
    group = np.repeat(np.arange(len(sizes)), sizes)
    rows = make_rows_table(count, offset=np.arange(count) - (np.cumsum(sizes) - sizes)[group], codec=group)
    return Scan(
        rows, table_fields.describe_schema(file, schema), sum(group.total_byte_size for group in groups)
    )


def read_field(file: File, field: Field, options: ScanOptions) -> pa.Array:
    with open_parquet(file) as parquet:
        column = read_columns(parquet, [field.name]).column(0)
        is_inner = field.name not in parquet.schema_arrow.names
        return column_types.simplify(as_array(column.flatten()[0])) if is_inner else as_array(column)
