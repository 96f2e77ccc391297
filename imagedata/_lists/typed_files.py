"""Reads list files whose columns have types, Parquet and JSON Lines, as frames."""

import contextlib
import io
import json
import re

import pyarrow as pa

from imagedata._errors import SourceError, printable
from imagedata._formats import field_names
from imagedata._formats.parquet.footer import read_columns
from imagedata._labels.checks import USE_PANDAS
from imagedata._limits import Limits
from imagedata._lists.frames import Frame, may_be_paths
from imagedata._lists.image_list import check_row_count


def read_parquet(name: str, data: bytes, limits: Limits) -> Frame:
    import pyarrow.parquet as pq  # a zip with a text list needs no Parquet

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_row_count(name, file.metadata.num_rows, limits)
        size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        limits.check("member_bytes", size, "it unpacks to {:,} bytes", name)
        table = read_columns(
            file, [each for each in file.schema_arrow.names if not field_names.PANDAS_INDEX.fullmatch(each)]
        )
    except (pa.ArrowException, OSError) as error:
        raise SourceError(
            f"{name}: the Parquet file is damaged ({printable(str(error))}). Copy it again."
        ) from None
    return Frame(table, name)


def read_json_lines(name: str, text: str, limits: Limits) -> Frame:
    """JSON Lines or one JSON array, with an object for each image."""
    import pyarrow.json

    data = text.encode()
    if re.match(r"\s*\[\s*\{", text):
        with contextlib.suppress(ValueError, RecursionError):  # Arrow then says what is wrong
            data = "\n".join(map(json.dumps, json.loads(text))).encode()
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(data) + 1, 1 << 30))
    try:
        table = pyarrow.json.read_json(io.BytesIO(data), options)
        # Arrow takes text such as "2024-01-01" for a time, which as an id or a class it is not.
        if dates := [
            field.with_type(pa.string()) for field in table.schema if pa.types.is_temporal(field.type)
        ]:
            stated = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dates))
            table = pyarrow.json.read_json(io.BytesIO(data), options, stated).select(table.column_names)
        cause = "" if any(map(may_be_paths, table.schema.types)) else "no field holds paths"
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
            f"{name}: it is JSON, but not JSON Lines or an array with a like object for each image ({cause}). "
            f"Make a table with a row for each image of it: {USE_PANDAS}."
        )
    check_row_count(name, len(table), limits)
    return Frame(table, name)
