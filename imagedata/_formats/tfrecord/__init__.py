"""TFRecord files of ``Example`` or ``SequenceExample``, read without TensorFlow."""

from collections.abc import Iterable
from typing import BinaryIO

from imagedata._formats import manifest
from imagedata._formats.base import Format, ImageOptions, OutputSample, OutputShard, Payload
from imagedata._formats.tfrecord import examples, framing, images
from imagedata._formats.tfrecord.features import read_field, scan
from imagedata._formats.tfrecord.framing import sniff
from imagedata._formats.tfrecord.sidecar import rename_fields
from imagedata._index import CatalogRow
from imagedata._storage import Bytes


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    return images.extract_payload(examples.parse(framing.unframe_record(data)), options)


def write(out: BinaryIO, shard: OutputShard, samples: Iterable[OutputSample]) -> None:
    for i, sample in enumerate(samples):
        features = sample | {"key": shard.keys[i].as_py()}
        if shard.labels is not None:
            features["label"] = shard.labels[i].as_py()
        if not i:
            features[manifest.FIELD] = manifest.make_header(shard)
        out.write(framing.frame_record(examples.serialise_example(features)))


FORMAT = Format(
    name="tfrecord",
    title="TFRecord",
    suffixes=(".tfrecord", ".tfrecords", ".tfrec"),
    sniff=sniff,
    scan=scan,
    extract=extract,
    write=write,
    read_field=read_field,
    rename_fields=rename_fields,
    companions=r"\.(idx|index|tfindex)$",
    scans_whole_file=True,
    may_be_empty=True,
)
