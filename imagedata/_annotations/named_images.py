"""Pairs the samples with annotations that name their images, as those of a COCO file or a table do."""

import collections

import numpy as np

from imagedata._annotations.annotations import Annotations
from imagedata._annotations.base import MOST_NAMED, UNPAIRED, PairedTargets, SamplesToPair, TargetOptions
from imagedata._annotations.columns import index_objects
from imagedata._errors import SourceError, printable
from imagedata._index import as_arrow
from imagedata._lists.path_matcher import AMBIGUOUS, PathMatcher


def pair_by_name(
    found: Annotations,
    corners: np.ndarray,
    names: list[str],
    samples: SamplesToPair,
    options: TargetOptions,
    blank: int = UNPAIRED,
) -> PairedTargets:
    """`names` has each annotation's image. A listed sample that none names gets the annotation `blank`."""
    images, origin = samples.images, found.origin
    matcher, paths = PathMatcher(images, samples.rules.under), as_arrow(names)
    rows, warnings = matcher.add_foreign_paths(origin, paths, matcher.rows(paths))
    is_lenient = samples.is_listed or samples.rules.missing == "drop" or samples.keep_unpaired
    lost = np.flatnonzero(rows < 0).tolist()
    if lost and (len(lost) == len(rows) or not is_lenient):
        cause = "fits several images of" if rows[lost[0]] == AMBIGUOUS else "is not in"
        more = f", like {len(lost) - 1:,} more of its {len(rows):,} images" if len(lost) > 1 else ""
        drop = ', or pass missing_label="drop" to leave them out' * (len(lost) < len(rows))
        raise SourceError(
            f"{origin}: '{printable(names[lost[0]])}' {cause} {images.name}{more}. "
            f"{matcher.suggest_key(names[lost[0]])} Open the folder that its names start in{drop}."
        )
    chosen = _choose_annotations(found, corners, rows, len(images.table))[samples.rows]
    if samples.is_listed and samples.rules.missing != "drop":
        chosen[chosen == UNPAIRED] = blank
    if is_lenient:
        kept = samples.keep_paired(chosen != UNPAIRED, f"entry in {origin}")
    elif not (kept := chosen != UNPAIRED).all():  # one folder often holds the images of several splits
        example = printable(samples.table.key(int(samples.positions[kept.argmin()])))
        keep = ", or list them in labels= to keep them without objects" * (blank != UNPAIRED)
        warnings.append(
            f"{images.name}: {np.count_nonzero(~kept):,} of its images, such as '{example}', "
            f'are not in {origin} and are left out. Pass missing_label="drop" if that is right{keep}.'
        )
    paired = index_objects(found, corners, samples, chosen, kept, options)
    unpaired = [] if samples.is_listed else [names[at] for at in lost[:MOST_NAMED]]
    return paired._replace(
        info=paired.info._replace(unpaired=unpaired), warnings=[*warnings, *paired.warnings]
    )


def _choose_annotations(found: Annotations, corners: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """For each of the catalog's rows, its annotation. Several for one image must agree, unless they are empty."""
    present = np.flatnonzero(rows >= 0)[::-1]
    chosen = np.full(count, UNPAIRED)
    chosen[rows[present]] = present
    repeated = present[np.bincount(rows[present])[rows[present]] > 1]
    contents: dict[int, set[tuple[object, ...]]] = collections.defaultdict(set)
    for at in np.flatnonzero(np.isin(found.owners, repeated)).tolist():
        contents[int(found.owners[at])].add((found.labels[at], *corners[at]))
    for position in repeated[::-1].tolist():
        first = int(chosen[rows[position]])
        if not contents[first] and (contents[position] or position in found.flaws):
            chosen[rows[position]] = position
        elif contents[position] and contents[position] != contents[first]:
            found.reject(first, "the image is listed twice, with different objects")
    return chosen
