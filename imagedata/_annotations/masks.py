"""Masks, as references to stored bytes: files in a tree, or a field of each image's record."""

import re

import numpy as np
import pyarrow.compute as pc

from imagedata._annotations.base import (
    MOST_NAMED,
    UNPAIRED,
    PairedTargets,
    SamplesToPair,
    TargetInfo,
    TargetOptions,
)
from imagedata._annotations.pairing import make_urls, pair_by_path, stem_of
from imagedata._errors import ArgumentError, SourceError, printable
from imagedata._formats import field_names
from imagedata._index import as_arrow, as_numpy, paths
from imagedata._source import Catalog

_SUFFIX = "|".join(map(re.escape, (*paths.IMAGE_SUFFIXES, ".npy")))
_CHOOSE = 'Pass mask_field= with the ending of the right one, such as "labelIds" or "png"'


class MaskField:
    """Masks that are a field of each image's record."""

    version = catalog = None

    def __init__(self, options: TargetOptions) -> None:
        self._options = options

    def pair_with_samples(self, samples: SamplesToPair) -> PairedTargets:
        images, records = samples.images, samples.images.records
        wanted = records.current_name(self._options.mask_field or "")
        name = field_names.find(images.name, records.fields, wanted, "mask_field")
        is_no_member = images.is_packed_archive and records.fields[name].kind != "image"
        if images.roles and (name == images.roles.image or is_no_member):
            raise SourceError(f"{images.name}: '{printable(name)}' holds no masks. Check mask_field=.")
        if lacking := records.shard_without(name):
            raise SourceError(
                f"{lacking} has no field '{printable(name)}', though other shards have. Leave it out."
            )
        if samples.rules.missing == "drop" and not self._options.has_boxes:
            raise ArgumentError(
                f"{images.name}: a record without its mask is a bad sample, so missing_label= has no effect. "
                'Pass on_error="skip" in its place.'
            )
        info = _make_info(f"the field '{name}' of the records", self._options)._replace(field=name)
        classes = (
            list(samples.rules.classes or (records.fields[name].packed or {}).get("classes") or ()) or None
        )
        return PairedTargets(samples.positions, {"mask": as_arrow(samples.rows)}, info, classes)


class MaskFiles:
    """Masks that are files, in a source of their own or beside the images."""

    def __init__(self, masks: Catalog, options: TargetOptions) -> None:
        self._masks, self._options = masks, options
        self.catalog = masks if options.masks else None
        self.version = masks.ref if options.masks else None

    def pair_with_samples(self, samples: SamplesToPair) -> PairedTargets:
        images, masks, options = samples.images, self._masks, self._options
        rows, keys, stems = self._find_candidates()
        # Where the masks lie within the images' source, they are no samples themselves.
        is_mask = as_numpy(pc.is_in(make_urls(images, samples.rows), make_urls(masks, rows)))
        if is_mask.all():
            raise SourceError(
                f"{images.name}: all its images are masks. Pass mask_field= with the ending of the masks' names."
            )
        samples = samples._replace(positions=samples.positions[~is_mask])
        found = pair_by_path(masks.name, images.keys(samples.rows).to_pylist(), keys, stems, _CHOOSE)
        lacks = f"mask among those of {masks.name}, such as '{printable(keys[0])}'"
        kept = samples.keep_paired(found != UNPAIRED, lacks)
        spare = [] if samples.is_listed else np.setdiff1d(np.arange(len(keys)), found)[:MOST_NAMED].tolist()
        origin = masks.name if self.catalog else f"the '{options.mask_field}' file beside each image"
        info = _make_info(origin, options)._replace(unpaired=[keys[at] for at in spare], catalog=self.version)
        columns = {"mask": as_arrow(np.append(rows, np.int64(UNPAIRED))[found[kept]])}
        return PairedTargets(
            samples.positions[kept], columns, info, list(samples.rules.classes or ()) or None
        )

    def _find_candidates(self) -> tuple[np.ndarray, list[str], list[str]]:
        """The masks' rows and keys, and the keys without their suffix or stated ending."""
        masks, field = self._masks, self._options.mask_field
        rows = masks.rows_in_source()
        keys = masks.keys(rows).to_pylist()
        if masks.roles:
            return rows, keys, list(map(stem_of, keys))
        ending = re.compile(
            rf"(?i)[_.-]{re.escape(field.lstrip('_.-'))}({_SUFFIX})?$" if field else rf"(?i)({_SUFFIX})$"
        )
        is_mask = re.compile(rf"(?i)({_SUFFIX})$").search
        # Of members with one name, the last counts.
        found = {
            key: row
            for key, row in zip(keys, rows.tolist(), strict=True)
            if ending.search(key) and is_mask(key) and not paths.is_hidden(key)
        }
        if not found:
            wanted = f"no image whose name ends in mask_field={field!r}" if field else "no images"
            raise SourceError(
                f"{masks.name} holds {wanted}, only such as {field_names.quote(keys[-3:]) or 'none'}. Check the path."
            )
        return np.array(list(found.values())), list(found), [stem_of(ending.sub(".x", key)) for key in found]


def _make_info(origin: str, options: TargetOptions) -> TargetInfo:
    return TargetInfo("masks", origin, dtype=options.label_dtype or "int64", mask_values=options.mask_values)
