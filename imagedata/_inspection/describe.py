"""What a dataset holds, from its index and a sample of its images."""

import collections
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from imagedata._dataset import Dataset, Pipeline, pipeline_of
from imagedata._errors import SampleError
from imagedata._fields import name_class
from imagedata._fields.base import Counts
from imagedata._formats import Payload
from imagedata._images import Decoder, ImageInfo, LoadTarget, probe
from imagedata._loader import map_payloads
from imagedata._progress import progress


class _SampleFacts(NamedTuple):
    info: ImageInfo
    size: int
    moments: np.ndarray  # for each channel, the mean of the values and of their squares
    counts: Counts  # how much of each class its last target holds


def describe(dataset: Dataset, sample: int, mode: str) -> dict[str, Any]:
    pipeline = pipeline_of(dataset)
    summary, limits = pipeline.samples.summary, pipeline.samples.limits
    fields = pipeline.samples.schema.annotations
    decoder = Decoder(None, mode=mode, limits=limits, exif=pipeline.decoder.exif)

    def look(payload: Payload, targets: Sequence[LoadTarget]) -> _SampleFacts:
        ((pixels, *values),) = decoder.decode(payload, 0, targets[: len(fields)])
        moments = np.array([each.mean(axis=(1, 2), dtype=np.float64) for each in (pixels, pixels**2)])
        size = payload.nbytes if isinstance(payload, np.ndarray) else len(payload)
        counts = fields[-1].count_classes(values[-1]) if fields else Counts()
        info = probe(payload, limits)._replace(width=pixels.shape[2], height=pixels.shape[1])
        return _SampleFacts(info, size, moments / [[255], [255**2]], counts)

    chosen = sorted(random.Random(0).sample(range(len(dataset)), min(sample, len(dataset))))
    facts = []
    with progress("Sampling", len(chosen)) as advance:
        for _, result in map_payloads(pipeline, chosen, look, with_targets=True):
            facts += [] if isinstance(result, SampleError) else [result]
            advance(1)
    if summary.size is not None:
        size, estimated = summary.size, False
    else:
        size, estimated = (
            sum(look.size for look in facts) * len(dataset) // max(len(facts), 1),
            len(facts) < len(dataset),
        )
    return {
        "source": pipeline.samples.name,
        "format": summary.format,
        "files": len(dataset) if summary.size is None else len(summary.urls),
        "samples": len(dataset),
        "bytes": size,
        "bytes_estimated": estimated,
        **(_describe_targets(pipeline, facts) if fields else _describe_labels(dataset)),
        "labels_from": summary.label_origin,
        "columns": dataset.columns,
        "sampled": len(chosen),
        "bad": len(chosen) - len(facts),
        **(_describe_images(facts) if facts else {}),
    }


def _describe_targets(pipeline: Pipeline, facts: list[_SampleFacts]) -> dict[str, Any]:
    """The classes of the last target: in all samples if the index has them, and otherwise in the sampled ones."""
    samples = pipeline.samples
    field, classes = samples.schema.annotations[-1], samples.classes
    groups = samples.group(np.arange(samples.count))
    known = [
        samples.schemas[part].annotations[-1].count_all_classes(sample_ids) for part, _, sample_ids in groups
    ]
    counts = sum([each for each in known if each is not None] or [look.counts for look in facts], Counts())
    balance = collections.Counter[str]()
    for value in sorted(counts):
        balance[name_class(classes, value)] += counts[value]
    return {"labels": field.name, "classes": dict(balance)}


def _describe_labels(dataset: Dataset) -> dict[str, Any]:
    labels, classes = dataset.labels, dataset.classes
    if labels is None:
        return {"labels": "none", "classes": None}
    if labels.ndim > 1 and classes:
        counts = np.count_nonzero(labels == 1, axis=0).tolist()
        return {"labels": "classes, several to an image", "classes": dict(zip(classes, counts, strict=True))}
    if labels.ndim > 1 or labels.dtype.kind in "fO":
        kind = (
            "text"
            if labels.dtype.kind == "O"
            else f"vectors of {labels.shape[1]}"
            if labels.ndim > 1
            else "decimals"
        )
        return {"labels": kind, "classes": None}
    values, counts = np.unique(labels, return_counts=True)
    balance = collections.Counter(dict.fromkeys(classes or (), 0))
    for value, count in zip(values.tolist(), counts.tolist(), strict=True):
        is_class = value in range(len(classes)) if classes else value != -1
        balance["(no label)" if not is_class else classes[value] if classes else str(value)] += count
    return {"labels": "classes" if classes else "integers", "classes": dict(balance)}


def _describe_images(facts: list[_SampleFacts]) -> dict[str, Any]:
    def spread(side: str) -> dict[str, int]:
        sides = sorted(getattr(look.info, side) for look in facts)
        return {"min": sides[0], "median": sides[len(sides) // 2], "max": sides[-1]}

    # Every image weighs the same, as it will once all are resized alike.
    mean, squares = np.mean([look.moments for look in facts], axis=0)
    return {
        "width": spread("width"),
        "height": spread("height"),
        "modes": dict(collections.Counter(look.info.mode for look in facts).most_common()),
        "encodings": dict(collections.Counter(look.info.format for look in facts).most_common()),
        "mean": mean.round(4).tolist(),
        "std": np.sqrt(np.maximum(squares - mean**2, 0)).round(4).tolist(),
    }
