"""``open``: the only place that sees its arguments."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from imagedata._call_stack import warn_user
from imagedata._dataset import Dataset, IndexedSource, Part, Pipeline, Samples, draw_seed
from imagedata._errors import ArgumentError
from imagedata._formats import raw
from imagedata._images import Decoder, SeekIndex
from imagedata._labels import LabelRules
from imagedata._lists import Frame
from imagedata._opening import arguments, table_source
from imagedata._opening.arguments import PathOrUrl
from imagedata._opening.class_agreement import require_agreement
from imagedata._opening.context import make_read_context
from imagedata._opening.indexer import NOTHING_TO_SHARE, Indexer
from imagedata._opening.recipe import Recipe, Walk
from imagedata._opening.targets import parse_target_options
from imagedata._storage import urls

__all__ = ["AdapterOptions", "Indexer", "open"]


class AdapterOptions(NamedTuple):
    """Where the frameworks' classes differ from ``open``. `LabelRules` explains those about labels."""

    walk: Walk = "always"
    under: str = ""
    sort_as_text: bool = False
    subfolder_suffixes: tuple[str, ...] | None = None
    decoder: Mapping[str, Any] = {}  # more arguments for the Decoder
    draw_seed: Callable[[], int] = draw_seed  # gives the seed of a sample's random steps
    keep_unpaired: bool = False  # an image without its mask or annotation is then a bad sample


def open(
    source: Any,
    labels: PathOrUrl | Iterable[Any] | Literal[False] | None = None,
    *,
    classes: Iterable[str] | None = None,
    transform: Any = None,
    mode: str | None = "RGB",
    dtype: Any = "float32",
    label_dtype: Any = None,
    on_error: str = "raise",
    cache: PathOrUrl | None = None,
    cache_limit: int | None = None,
    decoded_cache: bool = False,
    index: PathOrUrl | None = None,
    storage_options: Mapping[str, Any] | None = None,
    encoding: str = "utf-8-sig",
    metadata_encoding: str = "utf-8",
    format: str | None = None,
    image_field: str | None = None,
    label_field: str | int | Sequence[str | int] | None = None,
    label_separator: str | None = None,
    missing_label: str | float = "error",
    masks: PathOrUrl | Sequence[PathOrUrl] | None = None,
    mask_field: str | None = None,
    mask_fill: float | None = None,
    mask_values: Mapping[Any, float] | None = None,
    boxes: Any = None,
    box_field: str | None = None,
    box_format: str | None = None,
    object_fields: Iterable[str] | None = None,
    keypoint_flip: Iterable[int] | None = None,
    exif: bool | None = None,
    key_field: str | None = None,
    raw_shape: Sequence[int] | None = None,
    raw_dtype: Any = None,
    limits: Mapping[str, int] | None = None,
    _adapter: AdapterOptions | None = None,
) -> Dataset:
    """Open a set of images where it lies. Nothing is converted, and nothing is written beside it.

    Args:
        source: A path or URL of a folder, an archive, a folder inside one, a folder of shards, a glob or
            a ``{000..127}`` range, or a list of these. Or a DataFrame, an Arrow table or a Hugging Face Dataset
            with a column of the images' paths, URLs or bytes.
        labels: A list file (text, JSON Lines or Parquet), a DataFrame or other table, or a sequence of
            paths or of (path, label) pairs. It sets the samples and their order. Without it, class folders
            or the records give the labels. False takes every image at any depth, without labels.
        classes: The class names in index order, such as ``train.classes`` for the validation set.
            They may be nested folders, such as "a/abbey".
        transform: One step or a list of steps: those of `imagedata.transforms`, or any callable.
        mode: "RGB" or "L" for what a viewer shows, or None for the values as stored.
        dtype: "float32", "float16" or "uint8". Values stay 0..255 unless a step scales them.
        label_dtype: By default int64 for integers and classes, and float32 otherwise. `str` keeps text.
        on_error: "raise", or "skip" to leave a bad sample out or put another in its place.
        cache: A local folder that keeps what was read, in at most `cache_limit` bytes.
        decoded_cache: Keep decoded pixels in the node's store, after any leading steps that draw nothing.
        index: A folder on any storage where nodes share their scans of the source's files. It is only a cache.
        storage_options: For HDFS `user`, `driver`, `timeout`, `config` and Kerberos; otherwise fsspec's.
        encoding: Of the list file, and of text files beside the images.
        metadata_encoding: Of member names that the archive does not mark as UTF-8.
        format: "folder", "zip", "tar", "parquet", "tfrecord", "arrow", "lmdb", "recordio" or "mds", where the
            content does not tell.
        image_field: The column or feature of the images or their paths, where several could be.
        label_field: That of the labels, by name or by number from 1; the suffix of a file beside each image,
            or a field of its .json; or "folder". A list gives vectors, and an empty one no labels.
        label_separator: Splits a cell into several classes. The label is then a vector of 0 and 1.
        missing_label: For a sample without its label: "error", "drop", or the number to put there.
        masks: A second source, whose files pair with the images by path. The label is then the mask.
        mask_field: The record's field that holds the mask, or the ending of the masks' names.
        mask_fill: What a mask holds where the image is padded, rotated or warped in. By default 255, or 0 for
            depth and for masks whose foreground is 255.
        mask_values: Maps each stored number or (red, green, blue) of the masks to its class.
        boxes: A COCO JSON file; a folder of VOC, YOLO or LabelMe files; Ultralytics' data.yaml; or a table with a
            row for each box. The label is then a dict, which holds any mask as "mask".
        box_field: The column, record field or side file's field that holds an image's objects.
        box_format: "xyxy", "xywh" or "cxcywh", where neither the format nor the columns' names say it.
        object_fields: What else the label holds for each object: "masks", "polygons", "keypoints" or an attribute.
        keypoint_flip: For each key point, the one that it becomes in a mirror.
        exif: Whether images are turned as their EXIF data says. By default yes, unless `mode` is None.
        key_field: The column or feature of the keys.
        raw_shape: (height, width, channels) of raw pixels whose shape is not stored.
        raw_dtype: Their dtype, unless it is uint8.
        limits: Other bounds for "pixels", "member_bytes", "members", "line_length", "nesting", "objects" or
            "outline_points".
    """
    adapter = _adapter or AdapterOptions()
    arguments.check_choice("on_error", on_error, ("raise", "skip"))
    arguments.check_choice("decoded_cache", decoded_cache, (True, False))
    arguments.check_choice("exif", exif, (None, True, False))
    shape = arguments.parse_shape(raw_shape)
    context = make_read_context(index, storage_options, format, metadata_encoding, limits, cache, cache_limit)
    options = dataclasses.replace(
        context.options,
        image_field=None if image_field is None else str(image_field),
        key_field=None if key_field is None else str(key_field),
        raw_shape=shape,
        raw_dtype=arguments.parse_dtype("raw_dtype", raw_dtype),
        channels_first=mode is not None and raw.is_channels_first(shape or ()),
        mask_field=None if mask_field is None or masks is not None else str(mask_field),
    )
    context, storage = context._replace(options=options), context.storage
    rules = LabelRules(
        labels is not False,
        arguments.parse_label_field(label_field, labels),
        arguments.parse_separator(label_separator),
        arguments.parse_missing_label(missing_label),
        arguments.parse_classes(classes),
        "str" if label_dtype in (str, "str") else arguments.parse_dtype("label_dtype", label_dtype),
        arguments.parse_encoding("encoding", encoding),
        adapter.under,
        adapter.sort_as_text,
        adapter.subfolder_suffixes,
    )
    if table_source.is_table(source):
        sources = [table_source.attach(source, context)]
    else:
        sources = arguments.parse_sources("source", source, storage)
    targets = parse_target_options(
        storage,
        masks=masks,
        mask_field=mask_field,
        mask_fill=mask_fill,
        mask_values=mask_values,
        boxes=boxes,
        box_field=box_field,
        box_format=box_format,
        object_fields=object_fields,
        keypoint_flip=keypoint_flip,
        label_dtype=rules.dtype,
        keep_unpaired=adapter.keep_unpaired,
    )
    decoder = Decoder(
        transform,
        mode=mode,
        dtype=dtype,
        limits=options.limits,
        cache_store=context.store if decoded_cache else None,
        seek_index=SeekIndex.of(context.store, sources),
        **{**adapter.decoder, **({} if exif is None else {"exif": exif})},
    )
    if isinstance(labels, str | os.PathLike):
        listed: str | Frame | None = storage.resolve(urls.make_absolute(labels))
    else:
        listed = None if labels is None or labels is False else Frame.of(labels)
    storage.refuse_unused_options(sources[0])
    recipe = Recipe(sources, listed, rules, adapter.walk, targets)
    try:
        samples = IndexedSource(recipe, context)
        if index is not None and not samples.summary.is_versioned:
            raise ArgumentError(
                f"{samples.name}: index= has no effect, since {NOTHING_TO_SHARE}. Leave it out."
            )
        # torchvision's ImageFolder numbers each folder's classes by itself, and ours must do as it does.
        if (found := samples.schema.classes) and adapter.subfolder_suffixes is None:
            require_agreement(recipe, storage, samples.name, found)
    except BaseException:
        context.close()
        raise
    turned = (
        f"raw_shape={shape} is read as (channels, height, width), since as (height, width, channels) it is no "
        f"{mode} image. If it does have that many channels, pass mode=None."
    )
    for text in [*samples.warnings, *[turned] * options.channels_first]:
        warn_user(text)
    return Dataset(Pipeline(Samples([Part(samples)]), [decoder], [on_error == "skip"]), adapter.draw_seed)
