"""TFRecord files of ``Example`` or ``SequenceExample``, read without TensorFlow."""

from array import array
from collections.abc import Iterable
from typing import Any, BinaryIO

import pyarrow as pa

from imagedata._errors import SampleError, printable
from imagedata._formats import cells, fields, manifest
from imagedata._formats.base import Options, Payload, Shard
from imagedata._formats.file import File
from imagedata._formats.tfrecord import examples, framing, images, sidecar
from imagedata._formats.tfrecord.framing import sniff
from imagedata._index import Row, rows_table, with_notes
from imagedata._storage import Bytes

__all__ = ["SUFFIXES", "extract", "scan", "sniff", "write"]

SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec")


def scan(file: File, options: Options) -> pa.Table:
    places = array("q")
    keys: list[str] = []
    labels: list[list[Any] | None] = []
    roles: dict[str, Any] = {}
    for offset, record in framing.records(file, options.limits):
        places.extend((offset, len(record)))
        key, label = None, None
        try:
            features = examples.parsed(framing.content(record))
        except SampleError:
            pass  # it keeps its row without a label, and is refused when it is read
        else:
            roles = roles or _roles(file, features, options)
            key = features.get(roles["key"])
            label = _label(file, len(keys), features, roles["label"])
            if not roles["warnings"] and images.is_inflated(features, roles["image"], options):
                roles["warnings"] = [images.INFLATED]
        keys.append(_text(key) if key is not None else f"{file.shard}#{len(keys)}")
        labels.append(label)
    table = rows_table(keys, offset=places[::2], length=places[1::2])
    if keys and not roles:
        raise file.error("no record passes its CRC and holds a tf.train.Example. Copy or write it again.")
    if roles.get("label"):
        table = table.append_column("label", _column(file, labels, roles["label"]))
    kept = {name: roles.get(name) for name in ("image", "classes", "warnings")}
    return with_notes(table, records=True, keyed=True, **kept)


def extract(data: Bytes, row: Row, notes: dict[str, Any], options: Options) -> Payload:
    return images.payload(examples.parsed(framing.content(data)), notes["image"], options)


def write(out: BinaryIO, shard: Shard, images: Iterable[bytes]) -> None:
    for i, image in enumerate(images):
        features = {"image": image, "key": shard.keys[i].as_py()}
        if shard.labels is not None:
            features["label"] = shard.labels[i].as_py()
        if not i:
            features[manifest.FIELD] = manifest.header(shard)
        out.write(framing.framed(examples.serialised(features)))


def _roles(file: File, features: examples.Features, options: Options) -> dict[str, Any]:
    """Which features to use, judged by the first record."""
    packed = features.pop(manifest.FIELD, None)
    stored = {name: name for name in features} | sidecar.names(file, features)  # by the user's name for it
    last_names = {feature: name for name, feature in stored.items()}
    shown = {name: features[feature] for feature, name in last_names.items()}
    pictures = [name for name, value in shown.items() if images.is_picture(name, value)]
    image = fields.image_field(file.name, stored, pictures, options.image_field)
    others = [name for name in shown if name not in pictures and stored[name] != stored[image]]
    texts = [name for name in others if isinstance(shown[name], bytes)]
    key = fields.key_field(file.name, stored, texts, options.key_field)
    label = fields.label_fields(
        file.name, stored, [name for name in others if name != key], options.label_field
    )
    return {
        "image": stored[image],
        "key": key and stored[key],
        "label": stored[label] if isinstance(label, str) else [stored[name] for name in label],
        "classes": manifest.classes(file, packed) if isinstance(packed, bytes) and label == "label" else None,
        "warnings": [],
    }


def _label(file: File, number: int, features: examples.Features, chosen: str | list[str]) -> list[Any]:
    names = [chosen] if isinstance(chosen, str) else chosen
    for name in names:
        if features.get(name) is None:
            raise file.error(
                f"record {number} has no '{printable(name)}', though the first has. Write it again, or pass "
                "label_field= with another feature, or [] for no labels."
            )
    values = [features[name] for name in names]
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]


def _column(file: File, labels: list[list[Any] | None], chosen: str | list[str]) -> pa.Array:
    sound = next(label for label in labels if label is not None)
    # A damaged record is never delivered. Where there is no -1 for "none", any label does for it.
    filler = [None] if isinstance(chosen, str) and isinstance(sound[0], int | bytes) else sound
    try:
        parts = zip(*(label or filler for label in labels), strict=True)
        columns = [cells.uniform(pa.array(part), file.name) for part in parts]
    except pa.ArrowException:
        raise file.error("its labels differ in type or length. Pass label_field=, or [] for none.") from None
    return columns[0] if isinstance(chosen, str) else cells.vectors(columns, chosen, file.name)


def _text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
