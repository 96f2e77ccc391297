"""Labels that follow the image through its steps: masks and objects. This finds and indexes them."""

from imagedata._annotations.base import (
    MASK_FILL,
    UNPAIRED,
    PairedTargets,
    SamplesToPair,
    TargetInfo,
    TargetOptions,
    TargetSource,
)
from imagedata._annotations.box_files import BoxFiles
from imagedata._annotations.box_tables import BoxField, BoxTable, point_out_objects
from imagedata._annotations.coco import CocoFile, is_coco_url
from imagedata._annotations.columns import BOX_FORMATS, PER_BOX, PER_IMAGE
from imagedata._annotations.masks import MaskField, MaskFiles
from imagedata._errors import ArgumentError
from imagedata._lists import Frame
from imagedata._source import Catalog, SmallFile, locate_source, open_catalog

__all__ = [
    "BOX_FORMATS",
    "MASK_FILL",
    "PER_BOX",
    "PER_IMAGE",
    "UNPAIRED",
    "PairedTargets",
    "SamplesToPair",
    "TargetInfo",
    "TargetOptions",
    "TargetSource",
    "is_coco_url",
    "locate_targets",
    "point_out_objects",
]

_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".feather", ".arrow", ".arrows", ".ipc")


def locate_targets(options: TargetOptions, images: Catalog) -> list[TargetSource]:
    """Find the sources of the masks and then of the boxes. It reads none, so every ``open`` can afford it."""
    return [
        locate(options, images)
        for locate, is_wanted in ((_locate_masks, options.has_masks), (_locate_boxes, options.has_boxes))
        if is_wanted
    ]


def _locate_masks(options: TargetOptions, images: Catalog) -> TargetSource:
    if not options.masks:
        return MaskField(options) if images.roles else MaskFiles(images, options)
    context = images.context.for_other_source()
    return MaskFiles(open_catalog(context, locate_source(context, options.masks, "")), options)


def _locate_boxes(options: TargetOptions, images: Catalog) -> TargetSource:
    context, boxes = images.context.for_other_source(), options.boxes
    if isinstance(boxes, Frame):
        return BoxTable(boxes, context, options)
    if not boxes:
        return BoxField(options)
    is_table = any(url.lower().removesuffix(".gz").endswith(_TABLE_SUFFIXES) for url in boxes)
    if len(boxes) > 1 and (is_table or any(map(is_coco_url, boxes))):
        raise ArgumentError(
            "boxes= takes one COCO file or table. Open each by itself, and join them with imagedata.concat."
        )
    if is_table:
        return BoxTable(SmallFile.at(context, boxes[0]), context, options)
    if options.box_field:
        raise ArgumentError("box_field= names a column, and boxes= is no table. Leave one out.")
    if is_coco_url(boxes[0]):
        return CocoFile(SmallFile.at(context, boxes[0]), context, options)
    return BoxFiles(boxes, images, options)
