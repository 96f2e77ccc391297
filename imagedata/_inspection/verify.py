"""Decode everything, and find images that occur twice."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from imagedata._dataset import Dataset, Pipeline, pipeline_of
from imagedata._errors import SampleError
from imagedata._formats import Payload, raw
from imagedata._images import Decoder, LoadTarget, check
from imagedata._loader import map_payloads
from imagedata._progress import progress

_HASH = np.dtype([("image", "V16"), ("target", "V16")])


def verify(datasets: Sequence[Dataset], threads: int | None) -> tuple[dict[str, Any], Dataset]:
    """The findings, and the first dataset without the samples that they concern.

    That keeps one of each set of duplicates, and none of those whose labels differ or that another source has.
    """
    pipelines = list(map(pipeline_of, datasets))
    decoded = [_decode_all(pipeline, threads) for pipeline in pipelines]
    source = np.repeat(np.arange(len(datasets)), [len(dataset) for dataset in datasets])
    index = np.concatenate([np.arange(len(dataset)) for dataset in datasets])
    good = np.concatenate([~np.isin(np.arange(len(hashes)), list(bad)) for hashes, bad, _ in decoded])
    hashes = np.concatenate([hashes for hashes, _, _ in decoded])

    def entry(position: int) -> dict[str, Any]:
        pipeline, i = pipelines[source[position]], int(index[position])
        return {
            "source": pipeline.samples.name,
            "key": pipeline.samples.key(i),
            "label": pipeline.samples.named_label(i),
        }

    found: dict[str, list[Any]] = {"duplicates": [], "conflicts": [], "leaks": []}
    if any(pipeline.samples.schema.annotations for pipeline in pipelines):
        found |= _collect_target_findings(pipelines, [boxes for _, _, boxes in decoded])
    bad = [
        entry(position) | {"cause": decoded[source[position]][1][index[position]]}
        for position in np.flatnonzero(~good).tolist()
    ]
    for group in _group_equal(hashes["image"], np.flatnonzero(good)):
        sources = np.unique(source[group])
        for each in sources:
            if len(own := group[source[group] == each]) > 1:
                entries = list(map(entry, own))
                agree = all(other["label"] == entries[0]["label"] for other in entries)
                agree = agree and len(np.unique(hashes["target"][own])) == 1
                found["duplicates" if agree else "conflicts"].append(entries)
                good[own[int(agree) :]] = False
        if len(sources) > 1:
            found["leaks"].append(list(map(entry, group)))
            good[group] = False
    counts = [{"source": pipeline.samples.name, "samples": pipeline.count} for pipeline in pipelines]
    findings = {"ok": not bad and not any(found.values()), "sources": counts, "bad": bad, **found}
    return findings, datasets[0].subset(good[source == 0])


def _collect_target_findings(
    pipelines: Sequence[Pipeline], boxes: Sequence[dict[int, str]]
) -> dict[str, list[Any]]:
    """The faults of masks and boxes that do not keep a sample from loading."""
    found: dict[str, list[Any]] = {"unpaired": [], "boxes": []}
    for pipeline, causes in zip(pipelines, boxes, strict=True):
        summary, name = pipeline.samples.summary, pipeline.samples.name
        found["unpaired"] += [{"source": summary.label_origin, "key": key} for key in summary.unpaired]
        found["boxes"] += [
            {"source": name, "key": pipeline.samples.key(i), "cause": cause} for i, cause in causes.items()
        ]
    return found


def _decode_all(pipeline: Pipeline, threads: int | None) -> tuple[np.ndarray, dict[int, str], dict[int, str]]:
    """Each sample's hashes, the cause for each bad one, and what is wrong with each one's boxes."""
    limits, fields = pipeline.samples.limits, pipeline.samples.schema.targets
    decoder = Decoder(None, mode=None, limits=limits, exif=pipeline.decoder.exif)

    def check_and_hash(payload: Payload, targets: Sequence[LoadTarget]) -> tuple[bytes, bytes, str | None]:
        check(payload, limits, strict=True)
        data = raw.as_npy(np.ascontiguousarray(payload)) if isinstance(payload, np.ndarray) else payload
        loaded = [load(decoder.describe_source(payload)) for load in targets]
        found = [field.inspect(target) for field, target in zip(fields, loaded, strict=True)]
        contents, flaws = b"".join(content for content, _ in found), [flaw for _, flaw in found if flaw]
        return hashlib.sha256(data).digest(), hashlib.sha256(contents).digest(), "; ".join(flaws)

    hashes, bad, boxes = np.zeros(pipeline.count, _HASH), {}, {}
    with progress("Verifying", pipeline.count) as advance:
        for i, result in map_payloads(
            pipeline, range(pipeline.count), check_and_hash, threads, with_targets=True
        ):
            if isinstance(result, SampleError):
                bad[i] = str(result)
            else:
                hashes[i] = result[0][:16], result[1][:16]
                if result[2]:
                    boxes[i] = result[2]
            advance(1)
    return hashes, bad, boxes


def _group_equal(hashes: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
    """The groups of two or more positions with one hash, in the order of their first."""
    _, kind, counts = np.unique(hashes[positions], return_inverse=True, return_counts=True)
    repeated = counts[kind] > 1
    order = np.argsort(kind[repeated], kind="stable")
    positions, kind = positions[repeated][order], kind[repeated][order]
    groups = np.split(positions, np.flatnonzero(np.diff(kind)) + 1) if len(positions) else []
    return sorted(groups, key=lambda group: group[0])
