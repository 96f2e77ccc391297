"""Masks, as references to stored bytes: files in a tree, or a field of each image's record."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagedata._annotations.base import (
    MOST_NAMED,
    UNPAIRED,
    PairedTargets,
    TargetInfo,
    TargetOptions,
    keep_paired,
)
from imagedata._annotations.pairing import pair_by_path, stem_of
from imagedata._errors import ArgumentError, SourceError, printable
from imagedata._formats import field_names
from imagedata._index import as_arrow, as_numpy, as_scalar, paths, take
from imagedata._labels.rules import LabelRules
from imagedata._labels.table import SampleTable
from imagedata._source import Catalog

_SUFFIX = "|".join(map(re.escape, (*paths.IMAGE_SUFFIXES, ".npy")))
_CHOOSE = 'Pass mask_field= with the ending of the right one, such as "labelIds" or "png"'


class MaskField:
    """Masks that are a field of each image's record."""

    version = catalog = None

    def __init__(self, images: Catalog, options: TargetOptions) -> None:
        self._options = options

    def pair_with_samples(
        self, images: Catalog, table: SampleTable, rules: LabelRules, is_listed: bool
    ) -> PairedTargets:
        records, options = images.records, self._options
        name = field_names.find(
            images.name, records.fields, records.current_name(options.field or ""), "mask_field"
        )
        if images.roles and (name == images.roles.image or images.is_packed_archive):
            raise SourceError(f"{images.name}: '{printable(name)}' holds no masks. Check mask_field=.")
        if lacking := records.shard_without(name):
            raise SourceError(
                f"{lacking} has no field '{printable(name)}', though other shards have. Leave it out."
            )
        origin = f"the field '{name}' of the records"
        info = TargetInfo("masks", origin, field=name, fill=options.fill, dtype=options.dtype)
        if rules.missing == "drop":
            raise ArgumentError(
                f"{images.name}: a record without its mask is a bad sample, so missing_label= has no effect. "
                'Pass on_error="skip" in its place.'
            )
        return PairedTargets(
            np.arange(len(table.rows)),
            {"mask": as_arrow(table.rows)},
            info,
            list(rules.classes or ()) or None,
        )


class MaskFiles:
    """Masks that are files, in a source of their own or beside the images."""

    def __init__(self, masks: Catalog, options: TargetOptions) -> None:
        self._masks, self._options = masks, options
        self.catalog = masks if options.sources else None
        self.version = masks.ref if options.sources else None

    def pair_with_samples(
        self, images: Catalog, table: SampleTable, rules: LabelRules, is_listed: bool
    ) -> PairedTargets:
        masks, options = self._masks, self._options
        rows, keys, stems = self._find_candidates()
        # Where the masks lie within the images' source, they are no samples themselves.
        positions = np.flatnonzero(
            ~as_numpy(pc.is_in(_make_urls(images, table.rows), _make_urls(masks, rows)))
        )
        if not len(positions):
            raise SourceError(
                f"{images.name}: all its images are masks. Pass mask_field= with the ending of the masks' names."
            )
        found = pair_by_path(masks.name, images.keys(table.rows[positions]).to_pylist(), keys, stems, _CHOOSE)
        lacks = f"mask among those of {masks.name}, such as '{printable(keys[0])}'"
        kept = keep_paired(found != UNPAIRED, table, positions, rules, options, lacks)
        spare = [] if is_listed else np.setdiff1d(np.arange(len(keys)), found)[:MOST_NAMED].tolist()
        origin = masks.name if self.catalog else f"the '{options.field}' file beside each image"
        info = TargetInfo(
            "masks", origin, [keys[at] for at in spare], self.version, None, options.fill, options.dtype
        )
        column = as_arrow(np.append(rows, UNPAIRED)[found[kept]])
        return PairedTargets(positions[kept], {"mask": column}, info, list(rules.classes or ()) or None)

    def _find_candidates(self) -> tuple[np.ndarray, list[str], list[str]]:
        """The masks' rows and keys, and the keys without their suffix or stated ending."""
        masks, field = self._masks, self._options.field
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


def _make_urls(catalog: Catalog, rows: np.ndarray) -> pa.Array:
    files = take(as_arrow([entry.url.removesuffix("/") for entry in catalog.entries]), catalog.file_of[rows])
    return pc.binary_join_element_wise(files, take(catalog.table["name"], rows), as_scalar("/"))
