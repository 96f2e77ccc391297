"""The fields that the samples of a source have."""

import functools
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from imagedata._errors import ArgumentError, SampleError
from imagedata._fields.base import Field, TargetField
from imagedata._fields.images import Images
from imagedata._fields.labels import Labels
from imagedata._images import LoadTarget, Payload, View
from imagedata._source import CatalogReader, Streams, fetch_together
from imagedata.transforms._step import TargetTraits

# One sample as it was fetched: its part of a dataset, its id, its image's row and bytes, and each target's bytes.
Stored = tuple[Any, ...]


class Schema(NamedTuple):
    images: Images
    labels: Labels
    targets: tuple[TargetField, ...]

    @property
    def annotations(self) -> tuple[TargetField, ...]:
        """The targets that are delivered in place of `labels`."""
        return tuple(field for field in self.targets if field.delivered_as == "labels")

    @property
    def traits(self) -> TargetTraits:
        return TargetTraits(
            " and ".join(dict.fromkeys(field.name for field in self.targets if field.follows_steps)),
            any(field.has_boxes for field in self.targets),
            all(field.can_mirror for field in self.targets),
            next((field.fill for field in self.targets if field.fill is not None), None),
        )

    @property
    def label_fields(self) -> tuple[Field, ...]:
        return self.annotations or (self.labels,)

    @property
    def classes(self) -> list[str] | None:
        return next((field.classes for field in self.label_fields if field.classes), None)

    @property
    def label_name(self) -> str:
        return " and ".join(field.name for field in self.label_fields)

    @property
    def readers(self) -> list[CatalogReader]:
        return [self.images.reader, *(field.reader for field in self.targets if field.reader)]

    def fetch(self, part: int, sample_ids: np.ndarray, streams: Streams | None) -> list[Stored]:
        """The bytes of all fields, in one call to the storage where that can be done."""
        wanted = [(self.images.reader, rows := self.images.rows[sample_ids].tolist())]
        wanted += [
            (field.reader, field.find_rows(sample_ids).tolist()) for field in self.targets if field.reader
        ]
        images, *found = fetch_together(wanted, streams)
        others = [found.pop(0) if field.reader else repeat(None) for field in self.targets]
        return list(zip(repeat(part), sample_ids.tolist(), rows, images, *others, strict=False))

    def extract_all(
        self, samples: Sequence[Stored]
    ) -> tuple[list[Payload | SampleError], list[Sequence[LoadTarget]]]:
        """Each sample's image or what is wrong with it, and for each sample what loads its targets."""
        _, sample_ids, rows, images, *others = zip(*samples, strict=True)
        loaders = [
            map(functools.partial, repeat(field.load), sample_ids, stored)
            for field, stored in zip(self.targets, others, strict=True)
        ]
        payloads = self.images.reader.extract_all(rows, images)
        return payloads, list(zip(*loaders, strict=True)) if loaders else [()] * len(rows)

    def name_values(self, view: View) -> dict[str, Any]:
        """One view of a sample or of a batch, by the names of a batch's fields."""
        found: dict[str, list[tuple[str, Any]]] = {"images": [("", view[0])]}
        for field, value in zip(self.targets, view[1:], strict=True):
            found.setdefault(field.delivered_as, []).append((field.key, value))
        named = {name: values[0][1] for name, values in found.items()}
        if len(found["images"]) > 1:
            named["images"] = tuple(value for _, value in found["images"])
        if len(found.get("labels", ())) > 1:
            named["labels"] = _merge_labels(dict(found["labels"]))
        return named

    def require_readable_in_runs(self) -> None:
        """Refuse a second source that must be streamed, unless reading the images in runs reads it about once."""
        images = self.images.reader
        for field in self.targets:
            if field.reader and field.reader.must_stream and field.reader.catalog is not images.catalog:
                theirs = images.locate(self.images.rows)
                own = field.reader.locate(field.find_rows(np.arange(len(self.images.rows))))
                in_same_order = (np.diff(own.address[np.argsort(theirs.address, kind="stable")]) >= 0).all()
                # Each run starts that source's shard anew, and a shard of images without random access is one run.
                runs, shards = len(np.unique(theirs.group)), len(np.unique(own.group))
                if not (in_same_order and theirs.is_sequential.all() and runs <= 2 * shards):
                    field.reader.require_random_access()


def _merge_labels(values: dict[str, Any]) -> Any:
    """Put the values that have a key into the dict that has none. In a batch, that is a list of dicts."""
    if isinstance(label := values.pop(""), dict):
        return label | values
    return [each | {key: batch[n] for key, batch in values.items()} for n, each in enumerate(label)]


def join_schemas(schemas: Sequence[Schema], names: Sequence[str]) -> list[Schema]:
    """The same schemas with one list of classes, in the order in which they appear. `names` are of their sources."""
    forms = [
        " and ".join(field.form for field in dict.fromkeys((*schema.label_fields, *schema.targets)))
        for schema in schemas
    ]
    for name, form in zip(names, forms, strict=True):
        if form != forms[0]:
            raise ArgumentError(
                f"concat cannot join the labels of {names[0]}, which has {forms[0]}, and of {name}, which has {form}. "
                "Open all with masks, all with boxes or all with neither, and so that they agree: with the same "
                "mask_fill=, label_field= or label_dtype=, with classes= to name numbered classes, or all with "
                "labels=False."
            )
    if all(schema.classes == schemas[0].classes for schema in schemas):
        return list(schemas)
    for name, schema in zip(names, schemas, strict=True):
        if len(set(schema.classes or ())) < len(schema.classes or ()):
            raise ArgumentError(
                f"two classes of {name} have one name, so concat cannot join them by name. Open all sets with the "
                "same classes=."
            )
    classes = list(dict.fromkeys(name for schema in schemas for name in schema.classes or ()))

    def renumber(field: Any) -> Any:
        return field.with_classes(classes) if field.classes else field

    return [
        Schema(images, renumber(labels), tuple(map(renumber, targets))) for images, labels, targets in schemas
    ]
