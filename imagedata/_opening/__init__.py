"""``open``: the only place that sees its arguments."""

import codecs
import functools
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from imagedata import _formats as formats
from imagedata._dataset import Access, Dataset, Pipeline, Samples
from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._images import Decoder
from imagedata._index import notes
from imagedata._labels import Listing, Rules
from imagedata._limits import Limits
from imagedata._opening.recipe import Quirks, Recipe
from imagedata._source import Unpacked
from imagedata._stats import Counters
from imagedata._storage import Router, urls
from imagedata._store import Store

__all__ = ["Quirks", "open"]

Location = str | os.PathLike[str]


def open(
    source: Location | Sequence[Location],
    labels: Location | Iterable[Any] | None = None,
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
    label_field: str | Sequence[str] | None = None,
    key_field: str | None = None,
    raw_shape: Sequence[int] | None = None,
    raw_dtype: Any = None,
    limits: Mapping[str, int] | None = None,
    _quirks: Quirks | None = None,
) -> Dataset:
    """Open a set of images where it lies. Nothing is converted, and nothing is written beside it.

    Args:
        source: A path or URL of a folder, an archive, a folder inside one, a folder of shards, a glob or
            a ``{000..127}`` range, or a list of these.
        labels: A list file, or a sequence of paths or of (path, label) pairs. It sets the samples and
            their order. Without it, class folders or the format's label field give the labels.
        classes: The class names in index order, such as ``train.classes`` for the validation set.
        transform: One step or a list of steps: those of `imagedata.transforms`, or any callable.
        mode: "RGB" or "L" for what a viewer shows, or None for the values as stored.
        dtype: "float32", "float16" or "uint8". Values stay 0..255 unless a step scales them.
        label_dtype: By default int64 for integers and classes, and float32 otherwise. `str` keeps text.
        on_error: "raise", or "skip" to put the next good sample in a bad one's place.
        cache: A local folder that keeps what was read, in at most `cache_limit` bytes.
        storage_options: For HDFS `user`, `driver`, `timeout`, `config` and Kerberos; otherwise fsspec's.
        encoding: Of the list file.
        metadata_encoding: Of member names that the archive does not mark as UTF-8.
        format: "folder", "zip", "tar", "parquet" or "tfrecord", where the content does not tell.
        image_field: The column or feature of the images or their paths, where several could be.
        label_field: That of the labels. A list gives vectors, and an empty one no labels.
        key_field: That of the keys.
        raw_shape: (height, width, channels) of raw pixels whose shape is not stored.
        raw_dtype: Their dtype, unless it is uint8.
        limits: Other bounds for "pixels", "member_bytes", "members", "line_length" or "nesting".
    """
    quirks = _quirks or Quirks()
    _check_choice("on_error", on_error, ("raise", "skip"))
    _check_choice("format", format, (None, "folder", *formats.NAMES))
    if cache_limit is not None and (cache is None or cache_limit < 1):
        raise ArgumentError("cache_limit is a positive number of bytes, and needs cache= with a folder")
    options = formats.Options(
        Limits.of(limits),
        _codec("metadata_encoding", metadata_encoding),
        image_field,
        label_field if label_field is None or isinstance(label_field, str) else tuple(map(str, label_field)),
        key_field,
        _shape(raw_shape),
        _number_type("raw_dtype", raw_dtype),
    )
    rules = Rules(
        _classes(classes),
        "str" if label_dtype in (str, "str") else _number_type("label_dtype", label_dtype),
        _codec("encoding", encoding),
        quirks.under,
        quirks.like_torchvision,
        quirks.every_file,
    )
    decoder_for = functools.partial(
        Decoder, mode=mode, dtype=dtype, limits=options.limits, like_torchvision=quirks.like_torchvision
    )
    decoder = decoder_for(transform)

    counters = Counters()
    storage = Router(storage_options, counters)
    store = Store(cache, cache_limit)
    cached = storage if cache is None else storage.cached(store)
    sources = [storage.resolve(urls.absolute(each)) for each in _sources(source)]
    if isinstance(labels, str | os.PathLike):
        listed: str | Listing | None = storage.resolve(urls.absolute(labels))
    else:
        listed = (
            None if labels is None else Listing.of(labels.items() if isinstance(labels, Mapping) else labels)
        )
    recipe = Recipe(sources, listed, format, options, rules, quirks.walk)
    access = Access(storage, cached, Unpacked(store), recipe.for_source(), counters)
    try:
        samples = Samples(recipe, access)
    except BaseException:
        access.close()
        raise
    for text in notes(samples.index.table)["warnings"]:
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


def _sources(source: Any) -> list[Location]:
    sources = (
        [source]
        if isinstance(source, str | os.PathLike) or not isinstance(source, Iterable)
        else list(source)
    )
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        raise ArgumentTypeError("source must be a path, a URL, or a list of them. Pairs go in labels=.")
    if not sources or "" in sources:
        raise ArgumentError("source is empty. Pass a path or a URL.")
    return sources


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
