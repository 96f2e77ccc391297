"""A Spark data source: any source that ``open`` takes, as rows of key, image, and label, mask or objects."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import functions, types
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import to_arrow_schema

from imagedata import _opening
from imagedata._dataset import Dataset, pipeline_of
from imagedata._errors import ArgumentError, SampleError
from imagedata._formats import OutputSample, manifest
from imagedata._loader import map_payloads
from imagedata._packing.samples import SampleEncoder

__all__ = ["index", "register"]

_PARTITION_BYTES = 128 << 20  # as for Spark's own file sources
_BYTES_OF_A_LOOSE_IMAGE = 128 << 10  # a guess, where a listing gives no sizes
_ROWS_AT_ONCE = 64
_JSON_OPTIONS = (
    "classes",
    "storage_options",
    "limits",
    "raw_shape",
    "cache_limit",
    "exif",
    "mask_fill",
    "mask_values",
    "object_fields",
    "keypoint_flip",
)
_JSON_VALUES = {"label_field": r"(?s)\[.*", "labels": "false", "missing_label": r"-?[0-9.]+|NaN"}  # else text


def register(spark: Any) -> None:
    """Make ``spark.read.format("imagedata").load(url)`` work. The executors need imagedata installed.

    Options are those of `imagedata.open`, with JSON for lists and dictionaries, and `partitions`.
    """
    if context := getattr(spark, "sparkContext", None):
        cores = context.defaultParallelism
    else:  # a Spark Connect session has none. A range has a partition for each core
        cores = spark.range(1 << 20).selectExpr("spark_partition_id()").distinct().count()
    spark.dataSource.register(type("imagedata", (_DataSource,), {"cores": cores}))


def index(spark: Any, source: Any, folder: Any, **options: Any) -> dict[str, Any]:
    """Fill the folder that jobs pass as ``index=``, with one task for each shard. It gives the counts.

    The options are `storage_options`, `format`, `metadata_encoding` and `limits`, as the jobs will pass them.
    """
    indexer = _opening.Indexer(source, folder, **options)
    scan, count = functions.udf(indexer.scan_file, types.LongType()), len(indexer.entries)
    rows = spark.range(count, numPartitions=count).select(scan("id").alias("rows")).groupBy().sum("rows")
    return indexer.summarise(rows.first()[0])


class _DataSource(DataSource):
    cores = 1

    @classmethod
    def name(cls) -> str:
        return "imagedata"

    def schema(self) -> types.StructType:
        with self._open() as dataset:
            return _make_schema(dataset)

    def reader(self, schema: types.StructType) -> "_DataSourceReader":
        with self._open() as dataset:
            size = pipeline_of(dataset).samples.summary.size or len(dataset) * _BYTES_OF_A_LOOSE_IMAGE
            partitions = int(self.options.get("partitions") or max(self.cores, -(-size // _PARTITION_BYTES)))
            return _DataSourceReader(dataset, to_arrow_schema(schema), max(min(partitions, len(dataset)), 1))

    def _open(self) -> Dataset:
        options: dict[str, Any] = {name.lower(): value for name, value in self.options.items()}
        options.pop("partitions", None)
        source = json.loads(options.pop("paths")) if "paths" in options else options.pop("path", None)
        if not source:
            raise ArgumentError("pass the source to load()")
        for name, value in options.items():
            if name in _JSON_OPTIONS or re.fullmatch(_JSON_VALUES.get(name, "(?!)"), value):
                options[name] = json.loads(value)
        return _opening.open(source, **options)


def _make_schema(dataset: Dataset) -> types.StructType:
    schema = types.StructType().add("key", types.StringType()).add("image", types.BinaryType())
    if targets := SampleEncoder(pipeline_of(dataset)).describe_targets():
        for name, header in targets.items():
            stored = types.BinaryType() if name == manifest.MASK else types.StringType()
            schema.add(name, stored, metadata={manifest.SPARK_TARGET: json.dumps(header)})
        return schema
    label = pipeline_of(dataset).samples.label(0)
    kind: Any = types.StringType()
    if not isinstance(label, str):
        kind = types.FloatType() if label.dtype.kind == "f" else types.LongType()
        kind = types.ArrayType(kind) if label.ndim else kind
    classes = {manifest.SPARK_CLASSES: dataset.classes} if dataset.classes else {}
    return schema.add("label", kind, metadata=classes)


class _DataSourceReader(DataSourceReader):
    """Each partition is a run of samples of equal length, so that even one big zip is shared out."""

    def __init__(self, dataset: Dataset, schema: pa.Schema, partitions: int) -> None:
        self._dataset = dataset
        self._schema = schema
        self._bounds = [len(dataset) * number // partitions for number in range(partitions + 1)]

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(range(*bounds)) for bounds in itertools.pairwise(self._bounds)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        with self._dataset:
            samples = self._samples(partition.value)
            while rows := dict(itertools.islice(samples, _ROWS_AT_ONCE)):
                pipeline, indices = pipeline_of(self._dataset), np.array(list(rows))
                keys, labels = pipeline.samples.keys(indices), pipeline.samples.stored_labels(indices)
                labels = pa.nulls(len(keys)) if labels is None else labels
                columns = {"key": keys, "label": labels}
                columns |= {name: pa.array([row[name] for row in rows.values()]) for name in rows[indices[0]]}
                yield pa.record_batch(
                    [columns[field.name].cast(field.type) for field in self._schema], self._schema
                )

    def _samples(self, indices: range) -> Iterator[tuple[int, OutputSample]]:
        pipeline = pipeline_of(self._dataset)
        for i, sample in map_payloads(
            pipeline, indices, SampleEncoder(pipeline).encode, 2, with_targets=True
        ):
            if isinstance(sample, SampleError):
                pipeline.handle_bad_sample(i, sample)
            else:
                yield i, sample
