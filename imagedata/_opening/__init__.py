"""``open``: the only place that sees its arguments."""

import codecs
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from imagedata import _formats as formats
from imagedata._dataset import Dataset, Pipeline, Samples
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._formats import raw
from imagedata._images import Decoder, SeekIndex
from imagedata._labels import Frame, Rules
from imagedata._limits import Limits
from imagedata._opening.recipe import Recipe, Walk
from imagedata._opening.targets import MASK_FILL, target_options
from imagedata._source import Access, SourceOptions, Unpacked
from imagedata._stats import Counters
from imagedata._storage import Router, urls
from imagedata._store import Store

__all__ = ["AdapterOptions", "open"]

Location = str | os.PathLike[str]


class AdapterOptions(NamedTuple):
    """Where the frameworks' classes differ from ``open``. `Rules` explains those about labels."""

    walk: Walk = "always"
    under: str = ""
    sort_as_text: bool = False
    subfolder_suffixes: tuple[str, ...] | None = None
    decoder: Mapping[str, Any] = {}  # more arguments for the Decoder
    keep_unpaired: bool = False  # an image without its mask or annotation is then a bad sample


class _Default(str):
    """A default that can be told from the same word in a call."""


_ERROR = _Default("error")


def open(
    source: Location | Sequence[Location],
    labels: Location | Iterable[Any] | Literal[False] | None = None,
    *,
    classes: Iterable[str] | None = None,
    transform: Any = None,
    mode: str | None = "RGB",
    dtype: Any = "float32",
    label_dtype: Any = None,
    on_error: str = "raise",
    cache: Location | None = None,
    cache_limit: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    encoding: str = "utf-8-sig",
    metadata_encoding: str = "utf-8",
    format: str | None = None,
    image_field: str | None = None,
    label_field: str | int | Sequence[str | int] | None = None,
    label_separator: str | None = None,
    missing_label: str | float = _ERROR,
    masks: Location | Sequence[Location] | None = None,
    mask_field: str | None = None,
    mask_fill: float = MASK_FILL,
    boxes: Location | Sequence[Location] | None = None,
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
            a ``{000..127}`` range, or a list of these.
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
        storage_options: For HDFS `user`, `driver`, `timeout`, `config` and Kerberos; otherwise fsspec's.
        encoding: Of the list file, and of text files beside the images.
        metadata_encoding: Of member names that the archive does not mark as UTF-8.
        format: "folder", "zip", "tar", "parquet" or "tfrecord", where the content does not tell.
        image_field: The column or feature of the images or their paths, where several could be.
        label_field: That of the labels, by name or by number from 1; the suffix of a file beside each image,
            or a field of its .json; or "folder". A list gives vectors, and an empty one no labels.
        label_separator: Splits a cell into several classes. The label is then a vector of 0 and 1.
        missing_label: For a sample without its label: "error", "drop", or the number to put there.
        masks: A second source, whose files pair with the images by path. The label is then the mask.
        mask_field: The record's field that holds the mask, or the ending of the masks' names.
        mask_fill: What a mask holds where the image is padded, rotated or warped in.
        boxes: A COCO JSON file, or a folder of VOC XML or YOLO text files. The label is then a dict.
        exif: Whether images are turned as their EXIF data says. By default yes, unless `mode` is None.
        key_field: The column or feature of the keys.
        raw_shape: (height, width, channels) of raw pixels whose shape is not stored.
        raw_dtype: Their dtype, unless it is uint8.
        limits: Other bounds for "pixels", "member_bytes", "members", "line_length" or "nesting".
    """
    adapter = _adapter or AdapterOptions()
    _check_choice("on_error", on_error, ("raise", "skip"))
    _check_choice("exif", exif, (None, True, False))
    _check_choice("format", format, (None, "folder", *formats.NAMES))
    if cache_limit is not None and (cache is None or cache_limit < 1):
        raise ArgumentError("cache_limit is a positive number of bytes, and needs cache= with a folder")
    shape = _shape(raw_shape)
    options = SourceOptions(
        format,
        Limits.of(limits),
        _codec("metadata_encoding", metadata_encoding),
        None if image_field is None else str(image_field),
        None if key_field is None else str(key_field),
        shape,
        _number_type("raw_dtype", raw_dtype),
        channels_first=mode is not None and raw.is_channels_first(shape or ()),
        mask_field=None if mask_field is None or masks is not None else str(mask_field),
    )
    rules = Rules(
        labels is not False,
        _label_field(label_field, labels),
        _separator(label_separator),
        _missing(missing_label),
        _classes(classes),
        "str" if label_dtype in (str, "str") else _number_type("label_dtype", label_dtype),
        _codec("encoding", encoding),
        adapter.under,
        adapter.sort_as_text,
        adapter.subfolder_suffixes,
    )

    counters = Counters()
    storage = Router(storage_options, counters)
    store = Store(cache, cache_limit)
    cached = storage if cache is None else storage.cached(store)
    sources = _sources("source", source, storage)
    targets = target_options(
        None if masks is None else _sources("masks", masks, storage),
        mask_field,
        mask_fill,
        None if boxes is None else _sources("boxes", boxes, storage),
        rules,
        adapter.keep_unpaired,
    )
    decoder_for: Callable[..., Decoder] = functools.partial(
        Decoder,
        mode=mode,
        dtype=dtype,
        limits=options.limits,
        seek_index=SeekIndex.of(store, sources),
        **{**adapter.decoder, **({} if exif is None else {"exif": exif})},
    )
    decoder = decoder_for(transform)
    if isinstance(labels, str | os.PathLike):
        listed: str | Frame | None = storage.resolve(urls.absolute(labels))
    else:
        listed = None if labels is None or labels is False else Frame.of(labels)
    recipe = Recipe(sources, listed, rules, adapter.walk, targets)
    access = Access(storage, cached, Unpacked(store), options, counters)
    try:
        samples = Samples(recipe, access)
    except BaseException:
        access.close()
        raise
    turned = (
        f"raw_shape={shape} is read as (channels, height, width), since as (height, width, channels) it is no "
        f"{mode} image. If it does have that many channels, pass mode=None."
    )
    for text in [*samples.warnings, *[turned] * options.channels_first]:
        warnings.warn(text, stacklevel=_users_frame())
    return Dataset(Pipeline(samples, None, decoder, on_error == "skip"), decoder_for)


def _users_frame() -> int:
    level = 1
    while (frame := sys._getframe(level)).f_back and frame.f_globals.get("__name__", "").startswith(
        "imagedata."
    ):
        level += 1
    return level


def _check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def _sources(name: str, source: Any, storage: Router) -> list[str]:
    """As the URLs that storages take."""
    sources = (
        [source]
        if isinstance(source, str | os.PathLike) or not isinstance(source, Iterable)
        else list(source)
    )
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        raise ArgumentTypeError(f"{name} must be a path, a URL, or a list of them. Pairs go in labels=.")
    if not sources or "" in sources:
        raise ArgumentError(f"{name} is empty. Pass a path or a URL.")
    return [storage.resolve(urls.absolute(each)) for each in sources]


def _label_field(field: Any, labels: Any) -> str | tuple[str, ...] | None:
    if field is None:
        return None
    wanted = (
        tuple(map(str, field)) if isinstance(field, Iterable) and not isinstance(field, str) else str(field)
    )
    if wanted and labels is False:
        raise ArgumentError("labels=False takes no labels, so label_field= does not fit it. Leave one out.")
    return wanted


def _separator(separator: Any) -> str | None:
    if separator is not None and not (isinstance(separator, str) and separator):
        raise ArgumentError(f'label_separator must be text, such as "|" or " ", not {separator!r}')
    return separator


def _missing(policy: Any) -> str | float | None:
    if isinstance(policy, str) and policy in ("error", "drop"):
        return None if policy is _ERROR else policy
    if isinstance(policy, bool) or not isinstance(policy, int | float | np.integer | np.floating):
        raise ArgumentError(f'missing_label must be "error", "drop" or a number, not {policy!r}')
    return int(policy) if float(policy).is_integer() else float(policy)


def _classes(classes: Iterable[str] | None) -> tuple[str, ...] | None:
    if isinstance(classes, str | set | frozenset):
        raise ArgumentTypeError(
            f"classes must be a list of names in index order, not a {type(classes).__name__}"
        )
    if isinstance(classes, Mapping):
        raise ArgumentTypeError("classes must be a list of names in index order, not a mapping")
    return None if classes is None else tuple(map(str, classes))


def _codec(name: str, encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except (LookupError, TypeError):
        raise ArgumentError(f"{name}={encoding!r} is no encoding that Python knows") from None


def _shape(shape: Sequence[int] | None) -> tuple[int, ...] | None:
    if shape is not None and not (isinstance(shape, Sequence) and len(shape) in (2, 3)):
        raise ArgumentError(f"raw_shape must be (height, width) or (height, width, channels), not {shape!r}")
    return None if shape is None else tuple(map(int, shape))


def _number_type(name: str, dtype: Any) -> str | None:
    if dtype is None:
        return None
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        found = np.dtype(object)
    if found.kind not in "buif":
        raise ArgumentError(f"{name} must be a NumPy type of numbers, such as 'float32', not {dtype!r}")
    return str(found)
