"""What goes into a packed set: encoded images, keys and labels, from a dataset or from memory."""

import functools
import io
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image

from imagedata._call_stack import warn_user
from imagedata._dataset import Adapter, Dataset, pipeline_of, unwrap_dataset
from imagedata._errors import ArgumentError, ArgumentTypeError, SampleError
from imagedata._formats import OutputShard, Payload, column_types, raw
from imagedata._images import Decoder, check, probe
from imagedata._limits import Limits
from imagedata._loader import map_payloads
from imagedata._progress import progress
from imagedata.transforms import Resize

Encode = Callable[[Payload, Limits], bytes]


class PackContents(NamedTuple):
    count: int  # type: ignore[assignment]
    shard: Callable[[range], OutputShard]
    images: Callable[[range], Iterator[bytes]]
    sources: list[str]  # the files that are read


def collect_contents(
    dataset: Any, labels: Any, classes: Sequence[str] | None, resize: int | None, quality: int
) -> PackContents:
    encode = functools.partial(_encode_image, resize=resize, quality=quality)
    if isinstance(dataset, str | os.PathLike) or not hasattr(dataset, "__len__"):
        raise ArgumentTypeError(
            "pack takes a dataset, such as imagedata.open(source), or a sequence of arrays"
        )
    if not isinstance(dataset, Dataset | Adapter):
        return _collect_from_arrays(dataset, labels, classes, encode)
    if labels is not None or classes is not None:
        raise ArgumentError("a dataset is packed with its own labels and classes. Pass others to open().")
    return _collect_from_dataset(unwrap_dataset(dataset, "pack"), encode, reencoded=resize is not None)


def _collect_from_dataset(dataset: Dataset, encode: Encode, reencoded: bool) -> PackContents:
    if (schema := pipeline_of(dataset).samples.schema).targets:
        kind = schema.label_name
        raise ArgumentError(
            f"pack does not store {kind}, and would lose them. Put the folders of the images and of the {kind} into "
            f"one zip with zip -0 -r, and open it with {kind}= naming a path inside it."
        )
    dataset = _put_in_readable_order(dataset)
    if pipeline_of(dataset).skip:
        dataset = _drop_bad_samples(dataset)
    pipeline = pipeline_of(dataset)
    limits = pipeline.samples.limits

    def images(part: range) -> Iterator[bytes]:
        for i, image in map_payloads(pipeline, part, lambda payload: encode(payload, limits)):
            if isinstance(image, SampleError):
                raise pipeline.add_sample_name(i, image)
            yield image

    def shard(part: range) -> OutputShard:
        indices = np.arange(part.start, part.stop, part.step)
        return OutputShard(
            pipeline.samples.keys(indices),
            pipeline.samples.stored_labels(indices),
            dataset.classes,
            reencoded,
        )

    return PackContents(len(dataset), shard, images, pipeline.samples.summary.urls)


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


def _drop_bad_samples(dataset: Dataset) -> Dataset:
    """A view without the bad samples. This takes a pass of its own, since the shards' bounds are fixed before
    writing.
    """
    pipeline, good = pipeline_of(dataset), np.ones(len(dataset), bool)
    checked = functools.partial(check, limits=pipeline.samples.limits)
    with progress("Checking", len(dataset)) as advance:
        for i, result in map_payloads(pipeline, range(len(dataset)), checked):
            if isinstance(result, SampleError):
                pipeline.handle_bad_sample(i, result)
                good[i] = False
            advance(1)
    return dataset.subset(good)


def _collect_from_arrays(
    arrays: Any, labels: Any, classes: Sequence[str] | None, encode: Encode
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

    def images(part: range) -> Iterator[bytes]:
        for i in part:
            try:
                yield encode(_to_payload(arrays[i]), Limits())
            except SampleError as error:
                raise SampleError(f"image {i}: {error}") from None

    def shard(part: range) -> OutputShard:
        keys = pa.array([f"{i:08d}" for i in part], pa.large_string())
        return OutputShard(keys, None if column is None else column.take(np.array(part)), names)

    return PackContents(len(arrays), shard, images, [])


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


def _encode_image(payload: Payload, limits: Limits, resize: int | None, quality: int) -> bytes:
    if resize and min((info := probe(payload, limits)).width, info.height) > resize:
        mode = "L" if info.mode in ("1", "L", "LA", "I;16") else "RGB"
        floats = isinstance(payload, np.ndarray) and payload.dtype.kind == "f"
        decoder = Decoder(Resize(resize), mode=mode, dtype="float32" if floats else "uint8", limits=limits)
        payload = pixels = decoder.decode(payload)[0][0].transpose(1, 2, 0)
        if info.format == "JPEG":
            out = io.BytesIO()
            Image.fromarray(pixels[:, :, 0] if mode == "L" else pixels).save(out, "JPEG", quality=quality)
            return out.getvalue()
    if not isinstance(payload, np.ndarray):
        return bytes(payload)
    with np.errstate(invalid="ignore"):
        as_bytes = payload.astype(np.uint8)
    # Whole numbers from 0 to 255 lose nothing in a PNG, which any reader takes. Sixteen bits have another scale.
    return raw.encode_losslessly(
        as_bytes if payload.dtype != np.uint16 and (as_bytes == payload).all() else payload
    )
