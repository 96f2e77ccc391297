"""What goes into a packed set: encoded images, keys and labels, from a dataset or from memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image

from imagedata._call_stack import warn_user
from imagedata._dataset import Adapter, Dataset, pipeline_of, unwrap_dataset
from imagedata._errors import ArgumentError, ArgumentTypeError, SampleError
from imagedata._formats import OutputSample, OutputShard, Payload, column_types, raw
from imagedata._images import LoadTarget, check
from imagedata._loader import map_payloads
from imagedata._packing.samples import SampleEncoder
from imagedata._progress import progress


class PackContents(NamedTuple):
    count: int  # type: ignore[assignment]
    shard: Callable[[range], OutputShard]
    samples: Callable[[range], Iterator[OutputSample]]
    sources: list[str]  # the files that are read


def collect_contents(
    dataset: Any, labels: Any, classes: Sequence[str] | None, resize: int | None, quality: int
) -> PackContents:
    if isinstance(dataset, str | os.PathLike) or not hasattr(dataset, "__len__"):
        raise ArgumentTypeError(
            "pack takes a dataset, such as imagedata.open(source), or a sequence of arrays"
        )
    if not isinstance(dataset, Dataset | Adapter):
        return _collect_from_arrays(dataset, labels, classes, SampleEncoder(None, resize, quality))
    if labels is not None or classes is not None:
        raise ArgumentError("a dataset is packed with its own labels and classes. Pass others to open().")
    return _collect_from_dataset(unwrap_dataset(dataset, "pack"), resize, quality)


def _collect_from_dataset(dataset: Dataset, resize: int | None, quality: int) -> PackContents:
    encoder = SampleEncoder(pipeline_of(dataset), resize, quality)
    dataset = _put_in_readable_order(dataset)
    if pipeline_of(dataset).skip:
        dataset = _drop_bad_samples(dataset, encoder)
    pipeline = pipeline_of(dataset)

    def samples(part: range) -> Iterator[OutputSample]:
        for i, sample in map_payloads(pipeline, part, encoder.encode, with_targets=True):
            if isinstance(sample, SampleError):
                raise pipeline.add_sample_name(i, sample)
            yield sample

    def shard(part: range) -> OutputShard:
        indices = np.arange(part.start, part.stop, part.step)
        return OutputShard(
            pipeline.samples.keys(indices),
            pipeline.samples.stored_labels(indices),
            None if encoder.fields else dataset.classes,
            resize is not None or bool(encoder.fields),
            encoder.describe_targets(),
        )

    return PackContents(len(dataset), shard, samples, pipeline.samples.summary.urls)


def _put_in_readable_order(dataset: Dataset) -> Dataset:
    pipeline = pipeline_of(dataset)
    if not pipeline.samples.must_stream:
        return dataset
    order = np.asarray(pipeline.sort_for_reading(range(len(dataset))))
    if (np.diff(order) < 0).any():
        warn_user(
            f"{pipeline.samples.name} has no room to be unpacked, so its samples are packed in the order in which "
            "it stores them, and not in the dataset's. To get another order, open the result and pack that."
        )
    return dataset.subset(order)


def _drop_bad_samples(dataset: Dataset, encoder: SampleEncoder) -> Dataset:
    """A view without the bad samples. This takes a pass of its own, since the shards' bounds are fixed before
    writing.
    """
    pipeline, good = pipeline_of(dataset), np.ones(len(dataset), bool)

    def checked(payload: Payload, targets: Sequence[LoadTarget]) -> None:
        check(payload, pipeline.samples.limits)
        if targets:
            encoder.load_targets(payload, targets)

    with progress("Checking", len(dataset)) as advance:
        for i, result in map_payloads(pipeline, range(len(dataset)), checked, with_targets=True):
            if isinstance(result, SampleError):
                pipeline.handle_bad_sample(i, result)
                good[i] = False
            advance(1)
    return dataset.subset(good)


def _collect_from_arrays(
    arrays: Any, labels: Any, classes: Sequence[str] | None, encoder: SampleEncoder
) -> PackContents:
    column = None
    if labels is not None:
        if len(labels) != len(arrays):
            raise ArgumentError(f"there are {len(arrays):,} images but {len(labels):,} labels")
        values = np.asarray(labels)
        # Keras' datasets give class labels as a column.
        values = values[:, 0] if values.shape[1:] == (1,) and values.dtype.kind in "iu" else values
        column = column_types.to_stored_labels(pa.array(values.tolist()), "labels")
    names = None if classes is None else list(map(str, classes))
    if names and not _are_named_by(column, names):
        raise ArgumentError(
            "classes= names integer labels or the places of vectors, so it needs labels= and a name for each "
            "from 0 up"
        )

    def samples(part: range) -> Iterator[OutputSample]:
        for i in part:
            try:
                yield encoder.encode(_to_payload(arrays[i]))
            except SampleError as error:
                raise SampleError(f"image {i}: {error}") from None

    def shard(part: range) -> OutputShard:
        keys = pa.array([f"{i:08d}" for i in part], pa.large_string())
        return OutputShard(keys, None if column is None else column.take(np.array(part)), names)

    return PackContents(len(arrays), shard, samples, [])


def _are_named_by(labels: pa.Array | None, names: list[str]) -> bool:
    if labels is not None and column_types.is_list(labels.type):
        return labels.type.list_size == len(names)
    return labels is not None and labels.type == pa.int64() and labels.to_numpy().max() < len(names)


def _to_payload(image: Any) -> Payload:
    if isinstance(image, bytes):
        return image
    if isinstance(image, tuple):
        raise ArgumentTypeError("pass the images by themselves, and their labels as labels=")
    if isinstance(image, Image.Image) and image.mode not in ("L", "LA", "RGB", "RGBA", "I;16", "I", "F"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return raw.as_image(np.asarray(image))
