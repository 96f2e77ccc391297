"""Pairs the samples with their masks and boxes, and looks at a few masks to see what they hold."""

import contextlib
import gc
from collections.abc import Iterator

import numpy as np

from imagedata._annotations import (
    MASK_FILL,
    UNPAIRED,
    PairedTargets,
    SamplesToPair,
    TargetOptions,
    TargetSource,
)
from imagedata._errors import ArgumentError, SampleError, SourceError
from imagedata._images.mask_files import MaskRules, NeedsMaskValuesError, read_mask
from imagedata._index import as_numpy, take
from imagedata._source import Catalog, CatalogReader, Streams

_ENOUGH_MASKS, _MOST_MASKS = 6, 48  # more are read only while they turn out to be empty


def pair_targets(
    sources: list[TargetSource], samples: SamplesToPair, options: TargetOptions
) -> list[PairedTargets]:
    """What each source has for the samples that all of them keep."""
    found = []
    for source in sources:
        try:
            with _pause_garbage_collection():
                found.append(source.pair_with_samples(samples))
        except UnicodeEncodeError as error:  # JSON can spell half a character
            raise SourceError(
                f"{samples.images.name}: its annotations hold {error.object[:100]!a}, which is no Unicode. Correct it."
            ) from None
        samples = samples._replace(positions=found[-1].kept)
    if not options.has_masks:
        return found
    masks, kept = found[0], found[-1].kept
    rows = take(masks.columns["mask"], np.searchsorted(masks.kept, kept))
    fill = _choose_fill(_read_some_masks(sources[0].catalog or samples.images, masks), options)
    _check_fill(fill, masks.info.dtype)
    return [
        masks._replace(kept=kept, columns={"mask": rows}, info=masks.info._replace(fill=fill)),
        *found[1:],
    ]


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Parsing makes millions of objects without cycles, which the collector would visit again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_some_masks(catalog: Catalog, masks: PairedTargets) -> list[np.ndarray]:
    """A few that are not empty. If all of those need mask_values=, so does the set."""
    reader, streams, info = CatalogReader(catalog, masks.info.field, is_mask=True), Streams(), masks.info
    rules = MaskRules(info.mask_values, is_continuous=np.dtype(info.dtype).kind == "f")
    rows = np.unique(as_numpy(masks.columns["mask"]))
    rows = rows[rows != UNPAIRED]
    if not reader.locate(rows).is_sequential.any():
        rows = np.random.default_rng(0).permutation(rows)
    found: list[np.ndarray] = []
    refusals: list[str] = []
    for row in rows[:_MOST_MASKS].tolist():
        try:
            payload = reader.extract(row, reader.fetch([row], streams)[0])
            values = read_mask(payload, catalog.context.options.limits, rules, exif=False)
            found += [values] if values.any() else []
        except NeedsMaskValuesError as error:
            refusals.append(f"the mask {reader.where(row)}: {error}.")
        except SampleError:  # reading the sample will say so
            pass
        if len(found) + len(refusals) == _ENOUGH_MASKS:
            break
    if len(refusals) > len(found):
        raise SourceError(refusals[0])
    return found


def _choose_fill(masks: list[np.ndarray], options: TargetOptions) -> float:
    """By default the class that is ignored, unless that would read as a depth or as the foreground."""
    if options.mask_fill is not None:
        return options.mask_fill
    if options.mask_values:
        return MASK_FILL
    are_measurements = any(each.dtype.kind == "f" or each.max() > MASK_FILL for each in masks)
    are_white = masks and all(
        2 * np.count_nonzero(each == MASK_FILL) > np.count_nonzero(each) for each in masks
    )
    return 0 if are_measurements or are_white else MASK_FILL


def _check_fill(fill: float, dtype: str) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        wanted = np.float32(fill) if np.dtype(dtype).kind == "f" else fill
        if not np.array_equal(np.array(fill).astype(dtype), wanted, equal_nan=True):
            raise ArgumentError(
                f"mask_fill={fill} does not fit masks of {dtype}. Change mask_fill= or label_dtype=."
            )
