"""Arrow streams and files, as Hugging Face, Feather and Polars write them.

Encoded images in uncompressed batches are read by their offsets. For any other, a batch is unpacked once on the node,
as Parquet's row groups are.
"""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from imagedata._formats import cells, column_types, places, signatures, table_fields
from imagedata._formats.arrow import buffers, messages
from imagedata._formats.arrow.messages import Message
from imagedata._formats.base import Format, ImageOptions, Payload, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._index import CatalogRow, make_rows_table
from imagedata._storage import Bytes

_IN_PLACE = -1  # the codec of a row that is read by its offset. Any other's is its batch


def sniff(head: bytes) -> bool:
    return head.startswith(messages.FILE_MAGIC) or (head.startswith(messages.MARKER) and head[7:8] == b"\0")


def scan(file: File, options: ScanOptions) -> Scan:
    with messages.translate_errors(file):
        first, *others = messages.list_messages(file)
        schema = messages.open_stream([first.metadata]).schema
        if len(set(schema.names)) < len(schema):
            raise file.error("two of its columns have one name. Write it again with a name for each.")
        fields = table_fields.describe_schema(file, schema)
        images = [field.name for field in fields if field.kind == "image"]
        is_plain = all(message.compressed is None for message in others)
        in_place = [name for name in images if is_plain and buffers.holds_bytes(schema.field(name).type)]
        names = [field.name for field in fields if field.kind != "image"]
        count, counts, size, tables, located = 0, [], 0, [], collections.defaultdict(list)
        for batch, body, unpacked in _read_batches(file, first, others):
            counts.append(len(batch))
            options.limits.check(
                "members", count := count + len(batch), "it has {:,} rows or more", file.name
            )
            options.limits.check(
                "member_bytes", unpacked // max(len(batch), 1), "some rows unpack to {:,} bytes", file.name
            )
            size += unpacked
            tables.append(_read_values(batch, body, names, in_place))
            for name in in_place:
                assert body
                located[name].append(body.locate(batch[name]))
        if not count:
            return Scan(make_rows_table([]), [])
        table = pa.concat_tables(tables).replace_schema_metadata(schema.metadata) if names else None
        values = {name: column_types.read_column(table, position) for position, name in enumerate(names)}
        found = {
            name: buffers.Located(*map(np.concatenate, zip(*each, strict=True)))
            for name, each in located.items()
        }
    apart = {
        name: each._asdict() | {"codec": _IN_PLACE} for name, each in found.items() if _is_encoded(file, each)
    }
    group, starts = np.repeat(np.arange(len(counts)), counts), np.cumsum([0, *counts])
    batches = np.array([message.offset for message in others if message.is_batch])
    rows = make_rows_table(count, offset=np.arange(count) - starts[group], check=batches[group], codec=group)
    return places.make_scan(rows, fields, values, apart)._replace(unpacked_bytes=size)


def unpack(file: File, row: CatalogRow, options: ImageOptions) -> Iterator[bytes]:
    """A row's `check` is the offset of its batch."""
    with messages.translate_errors(file):
        file.find_size()
        before = list(itertools.takewhile(lambda message: not message.is_batch, messages.list_messages(file)))
        schema = messages.open_stream([before[0].metadata]).schema
        names = cells.select_columns(schema.names, options)
        if any(pa.types.is_dictionary(schema.field(name).type) for name in names):
            raise file.error(
                f"its images or their shapes are dictionary-encoded. Check {options.field_option}=."
            )
        pieces = (
            piece
            for message in [*before, messages.read_message(file, row.check)]
            if message
            for piece in (message.metadata, file.at(message.body_offset, message.body_length))
        )
        batch = messages.open_stream(pieces, sorted(map(schema.get_field_index, names))).read_next_batch()
        batch.validate(full=True)
        for start in range(0, len(batch), cells.ROWS_AT_ONCE):
            yield from cells.make_cells(batch.slice(start, cells.ROWS_AT_ONCE), options)


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    if row.codec != _IN_PLACE:
        return cells.extract(data, row, options)
    if row.size > 1:
        column_types.require_one_image(row.size)
    if not row.length:
        raise cells.make_empty_error(options)
    return places.take_image(data, options)


def _read_batches(
    file: File, schema: Message, others: list[Message]
) -> Iterator[tuple[pa.RecordBatch, buffers.Body | None, int]]:
    """Each batch with its size in memory. One that is not compressed is blank, and comes with the means to fill it."""
    latest: list[Any] = []

    def list_pieces() -> Iterator[Any]:
        yield schema.metadata
        for message in others:
            is_blank = message.is_batch and message.compressed is None
            body = (
                messages.make_blank_body(message)
                if is_blank
                else file.at(message.body_offset, message.body_length)
            )
            latest[:] = (
                buffers.Body(file, message, body) if is_blank else None,
                messages.measure_unpacked(message, body),
            )
            yield from (message.metadata, memoryview(body)[: message.body_length])

    for batch in messages.open_stream(list_pieces()):
        batch.validate()  # pyarrow aborts the process on lengths that do not fit
        yield batch, *latest


def _read_values(
    batch: pa.RecordBatch, body: buffers.Body | None, names: list[str], in_place: list[str]
) -> pa.Table:
    """A copy of these fields, which lets the body go."""
    columns = [_find_column(batch, name) for name in names]
    if body:
        body.load(columns, [batch[name] for name in in_place])
    for column in columns:
        column.validate(full=True)
    return pa.table([pa.concat_arrays([column, column[:0]]) for column in columns], names)


def _find_column(batch: pa.RecordBatch, name: str) -> pa.Array:
    if name in batch.schema.names:
        return batch[name]
    outer, _, inner = name.rpartition(".")
    return batch[outer].field(inner)


def _is_encoded(file: File, located: buffers.Located) -> bool:
    """Whether a column's first value is no raw pixels, whose shape other columns may hold."""
    first = int(np.argmax(located.length > 0))
    head = bytes(file.at(int(located.offset[first]), min(int(located.length[first]), 16)))
    return not head or signatures.detect_suffix(head) is not None


FORMAT = Format(
    name="arrow",
    title="Arrow",
    suffixes=(".arrow", ".arrows", ".feather", ".ipc"),
    sniff=sniff,
    scan=scan,
    extract=extract,
    peek=lambda data, _: data,
    unpack=unpack,
    companions=r"(^|/)cache-[0-9a-f]{16}[^/]*\.arrow$",
    forms_tables=True,
)
