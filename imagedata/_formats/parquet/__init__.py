"""Parquet files, as Spark, Hugging Face, pandas and petastorm write images into them.

pyarrow reads no less than a row group's whole column, so each group is unpacked once on the node.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import pyarrow as pa

from imagedata._formats import cells, manifest
from imagedata._formats.base import Format, ImageOptions, OutputSample, OutputShard
from imagedata._formats.file import File
from imagedata._formats.parquet.footer import open_parquet
from imagedata._formats.parquet.schema import read_field, scan
from imagedata._index import CatalogRow

_GROUP_BYTES = 16 << 20  # what a writer holds, and a reader unpacks, at a time


def sniff(head: bytes) -> bool:
    return head.startswith((b"PAR1", b"PARE"))


def unpack(file: File, row: CatalogRow, options: ImageOptions) -> Iterator[bytes]:
    with open_parquet(file) as parquet:
        names = cells.select_columns(parquet.schema_arrow.names, options)
        for batch in parquet.iter_batches(cells.ROWS_AT_ONCE, [row.codec], names, use_threads=False):
            yield from cells.make_cells(batch, options)


def write(out: BinaryIO, shard: OutputShard, samples: Iterable[OutputSample]) -> None:
    import pyarrow.parquet as pq

    others = {"key": shard.keys} | ({} if shard.labels is None else {"label": shard.labels})
    schema = pa.table(others).schema.insert(1, pa.field("image", pa.large_binary()))
    for name in shard.targets:
        schema = schema.append(pa.field(name, manifest.TARGET_TYPES[name]))
    schema = schema.with_metadata({manifest.FIELD: manifest.make_header(shard)})
    # Images neither repeat nor compress, and their least and greatest would only swell the footer.
    plain = {"use_dictionary": False, "write_statistics": False, "compression": "none"}
    with pq.ParquetWriter(out, schema, write_page_checksum=True, write_batch_size=8, **plain) as writer:
        group: list[OutputSample] = []
        done = size = 0
        for sample in itertools.chain(samples, [None]):
            if group and (sample is None or size >= _GROUP_BYTES):
                columns = {name: column.slice(done, len(group)) for name, column in others.items()}
                columns |= {name: [each[name] for each in group] for name in group[0]}
                writer.write_table(pa.table(columns, schema))
                done, group, size = done + len(group), [], 0
            if sample is not None:
                group.append(sample)
                size += sum(map(len, sample.values()))


FORMAT = Format(
    name="parquet",
    title="Parquet",
    suffixes=(".parquet", ".pq"),
    sniff=sniff,
    scan=scan,
    extract=cells.extract,
    write=write,
    read_field=read_field,
    unpack=unpack,
    companions=r"(^|/)metadata\.parquet$",
    forms_tables=True,
)
