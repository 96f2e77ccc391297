"""Labels that follow the image through its steps: masks and boxes. This finds and indexes them."""

from imagedata._annotations.base import UNPAIRED, PairedTargets, TargetInfo, TargetOptions, TargetSource
from imagedata._annotations.box_arrays import PER_BOX, PER_IMAGE
from imagedata._annotations.box_files import BoxFiles
from imagedata._annotations.coco import CocoFile, is_coco_url
from imagedata._annotations.masks import MaskField, MaskFiles
from imagedata._source import Catalog, SmallFile, locate_source, open_catalog

__all__ = [
    "PER_BOX",
    "PER_IMAGE",
    "UNPAIRED",
    "PairedTargets",
    "TargetInfo",
    "TargetOptions",
    "TargetSource",
    "is_coco_url",
    "locate_targets",
]


def locate_targets(options: TargetOptions, images: Catalog) -> TargetSource:
    """Find the source of the masks or boxes. This reads none of them, so it is cheap enough for every ``open``."""
    if not options.sources:
        return MaskField(images, options) if images.roles else MaskFiles(images, options)
    context = images.context.for_other_source()
    if options.kind == "boxes" and is_coco_url(options.sources[0]):
        return CocoFile(SmallFile.at(context, options.sources[0]), context, options)
    catalog = open_catalog(context, locate_source(context, options.sources, ""))
    return MaskFiles(catalog, options) if options.kind == "masks" else BoxFiles(catalog, options)
