"""TFRecord files of ``Example`` or ``SequenceExample``, read without TensorFlow."""

from collections.abc import Iterable
from typing import BinaryIO

from imagedata._formats import manifest
from imagedata._formats.base import ImageOptions, OutputShard, Payload
from imagedata._formats.tfrecord import examples, framing, images
from imagedata._formats.tfrecord.features import read_field, scan
from imagedata._formats.tfrecord.framing import sniff
from imagedata._formats.tfrecord.sidecar import rename_fields
from imagedata._index import CatalogRow
from imagedata._storage import Bytes

__all__ = ["SUFFIXES", "extract", "read_field", "rename_fields", "scan", "sniff", "write"]

SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec")


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Payload:
    return images.extract_payload(examples.parse(framing.unframe_record(data)), options)


def write(out: BinaryIO, shard: OutputShard, images: Iterable[bytes]) -> None:
    for i, image in enumerate(images):
        features = {"image": image, "key": shard.keys[i].as_py()}
        if shard.labels is not None:
            features["label"] = shard.labels[i].as_py()
        if not i:
            features[manifest.FIELD] = manifest.make_header(shard)
        out.write(framing.frame_record(examples.serialise_example(features)))
