"""Labels that follow the image through its steps: masks and boxes. This finds and indexes them."""

from imagedata._labels.targets.base import Located, TargetInfo, TargetOptions, Targets
from imagedata._labels.targets.boxes import BoxFiles
from imagedata._labels.targets.coco import CocoFile
from imagedata._labels.targets.masks import MaskField, MaskFiles
from imagedata._source import Catalog, SmallFile, locate, open_catalog

__all__ = ["Located", "TargetInfo", "TargetOptions", "Targets", "locate_targets"]


def locate_targets(options: TargetOptions, images: Catalog) -> Located:
    """Where they are now. That is cheap enough for every ``open``, and reads none of them."""
    if not options.sources:
        return MaskField(images, options) if images.roles else MaskFiles(images, options)
    access = images.access.for_other_source()
    if options.kind == "boxes" and options.sources[0].lower().endswith((".json", ".json.gz")):
        return CocoFile(SmallFile.at(access, options.sources[0]), access, options)
    catalog = open_catalog(access, locate(access.storage, options.sources, access.options, ""))
    return MaskFiles(catalog, options) if options.kind == "masks" else BoxFiles(catalog, options)
