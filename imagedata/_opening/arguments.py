"""``open``'s arguments, checked and in the form that the layers below take."""

import codecs
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._storage import Router, urls

PathOrUrl = str | os.PathLike[str]


# What other libraries take as cache=, and what a flag on a command line gives.
_CACHE_MODES = ("", "ram", "mem", "memory", "disk", "true", "false", "none")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_cache(cache: Any) -> None:
    if cache is None or isinstance(cache, os.PathLike):
        return
    if not isinstance(cache, str) or cache.lower() in _CACHE_MODES or urls.scheme(cache):
        raise (ArgumentError if isinstance(cache, str) else ArgumentTypeError)(
            f"cache= takes the path of a folder on this node's disk, such as '/scratch/cache' or './ram', not "
            f"{urls.for_display(repr(cache))}. For a cache in memory, name a folder in /dev/shm and pass cache_limit=."
        )


def parse_sources(name: str, source: Any, storage: Router) -> list[str]:
    """Check a source argument, and return its entries as the URLs that storages take."""
    if hasattr(source, "columns"):
        raise ArgumentTypeError(f"{name} cannot be a table here. Pass a path or a URL.")
    sources = (
        [source]
        if isinstance(source, str | os.PathLike) or not isinstance(source, Iterable)
        else list(source)
    )
    if isinstance(source, Mapping) or not all(isinstance(each, str | os.PathLike) for each in sources):
        others = " Pairs go in labels=, and columns or records into a DataFrame." * (name == "source")
        raise ArgumentTypeError(f"{name} must be a path, a URL, or a list of them.{others}")
    if not sources or "" in sources:
        raise ArgumentError(f"{name} is empty. Pass a path or a URL.")
    return [storage.resolve(urls.make_absolute(each)) for each in sources]


def parse_label_field(field: Any, labels: Any) -> str | tuple[str, ...] | None:
    if field is None:
        return None
    wanted = (
        tuple(map(str, field)) if isinstance(field, Iterable) and not isinstance(field, str) else str(field)
    )
    if wanted and labels is False:
        raise ArgumentError("labels=False takes no labels, so label_field= does not fit it. Leave one out.")
    return wanted


def parse_separator(separator: Any) -> str | None:
    if separator is not None and not (isinstance(separator, str) and separator):
        raise ArgumentError(f'label_separator must be text, such as "|" or " ", not {separator!r}')
    return separator


def parse_missing_label(policy: Any) -> str | float:
    if isinstance(policy, str) and policy in ("error", "drop"):
        return policy
    if isinstance(policy, bool) or not isinstance(policy, int | float | np.integer | np.floating):
        raise ArgumentError(f'missing_label must be "error", "drop" or a number, not {policy!r}')
    return int(policy) if float(policy).is_integer() else float(policy)


def parse_classes(classes: Iterable[str] | None) -> tuple[str, ...] | None:
    if isinstance(classes, str | set | frozenset):
        raise ArgumentTypeError(
            f"classes must be a list of names in index order, not a {type(classes).__name__}"
        )
    if isinstance(classes, Mapping):
        raise ArgumentTypeError("classes must be a list of names in index order, not a mapping")
    return None if classes is None else tuple(map(str, classes))


def parse_encoding(name: str, encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except (LookupError, TypeError):
        raise ArgumentError(f"{name}={encoding!r} is no encoding that Python knows") from None


def parse_shape(shape: Sequence[int] | None) -> tuple[int, ...] | None:
    if shape is not None and not (isinstance(shape, Sequence) and len(shape) in (2, 3)):
        raise ArgumentError(f"raw_shape must be (height, width) or (height, width, channels), not {shape!r}")
    return None if shape is None else tuple(map(int, shape))


def parse_dtype(name: str, dtype: Any) -> str | None:
    if dtype is None:
        return None
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        found = np.dtype(object)
    if found.kind not in "buif":
        raise ArgumentError(f"{name} must be a NumPy type of numbers, such as 'float32', not {dtype!r}")
    return str(found)
