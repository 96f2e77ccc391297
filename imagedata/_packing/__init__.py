"""Write a set as zip, tar, Parquet or TFRecord."""

import dataclasses
import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from imagedata import _formats as formats
from imagedata._errors import ArgumentError
from imagedata._packing.contents import PackContents, collect_contents
from imagedata._packing.destination import Destination
from imagedata._progress import progress
from imagedata._stats import Counters
from imagedata._storage import Router, urls

_ESTIMATE_SAMPLES = 200


@dataclasses.dataclass(frozen=True)
class Packed:
    """What `pack` wrote, or in a dry run would write."""

    files: list[str]
    count: int
    size: int  # in bytes; an estimate in a dry run


def pack(
    dataset: Any,
    destination: str | os.PathLike[str],
    *,
    labels: Sequence[Any] | np.ndarray | None = None,
    classes: Sequence[str] | None = None,
    shards: int | None = None,
    resize: int | None = None,
    quality: int = 90,
    overwrite: bool = False,
    dry_run: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Packed:
    """Write images with their keys, classes, and labels, masks or objects. Files appear only once all are whole.

    Args:
        dataset: A dataset, whose transform is not applied; or images in memory, each HW or HWC.
        destination: A path or URL that ends in .zip, .tar, .parquet or .tfrecord.
        labels, classes: For images in memory: a label for each, and the names of integer labels.
        shards: Write this many files, named like ``train-00000-of-00008.tar``.
        resize: Shrink larger images to this shorter side, with their targets. Otherwise bytes are copied unchanged.
        quality: Of JPEGs that were resized.
        overwrite: Replace a set of the same name.
        dry_run: Write nothing, and estimate the size from a sample.
        storage_options: For the destination, as in `open`.
    """
    for name, value in (("shards", shards), ("resize", resize), ("quality", quality)):
        if value is not None and not (isinstance(value, int) and value >= 1):
            raise ArgumentError(f"{name} must be a positive integer, not {value!r}")
    storage = Router(storage_options, Counters())
    try:
        url = storage.resolve(urls.make_absolute(destination))
        storage.refuse_unused_options(url)
        write = _writer_for(url)
        target = Destination(storage, url, shards, overwrite)
        contents = collect_contents(dataset, labels, classes, resize, quality)
        target.refuse_among(contents.sources)
        if contents.count < (shards or 1):
            raise ArgumentError(f"{contents.count:,} samples cannot fill {shards or 1:,} files")
        if dry_run:
            return Packed(target.files, contents.count, _estimate_size(write, contents))
        bounds = [contents.count * shard // len(target.files) for shard in range(len(target.files) + 1)]
        with target.drafts() as drafts, progress("Packing", contents.count) as advance:
            for draft, (start, stop) in zip(drafts, itertools.pairwise(bounds), strict=True):
                part = range(start, stop)
                with storage.create(draft) as out:
                    write(out, contents.shard(part), _report_progress(contents.samples(part), advance))
        return Packed(target.files, contents.count, sum(storage.stat(file).size for file in target.files))
    finally:
        storage.close()


def _writer_for(url: str) -> Callable[..., None]:
    writers = {
        end: format.write for format in formats.FORMATS.values() for end in format.suffixes if format.write
    }
    if write := writers.get(os.path.splitext(url.lower())[1]):
        return write
    suffixes = ", ".join(format.suffixes[0] for format in formats.FORMATS.values() if format.write)
    raise ArgumentError(
        f"{urls.for_display(url)}: the suffix chooses the format, so end it in one of {suffixes}"
    )


def _report_progress(
    samples: Iterable[formats.OutputSample], advance: Callable[[int], None]
) -> Iterator[formats.OutputSample]:
    for sample in samples:
        yield sample
        advance(1)


class _SizeCounter(io.RawIOBase):
    size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.size += len(data)
        return len(data)


def _estimate_size(write: Callable[..., None], contents: PackContents) -> int:
    """Estimate the size by packing a few samples that are spread over the set."""
    sample, counter = range(0, contents.count, -(-contents.count // _ESTIMATE_SAMPLES)), _SizeCounter()
    write(counter, contents.shard(sample), contents.samples(sample))
    return counter.size * contents.count // len(sample)
