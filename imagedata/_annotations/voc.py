"""Pascal VOC's XML: pixels count from 1, and a box includes both its ends."""

import codecs
import re
from typing import NoReturn
from xml.etree import ElementTree
from xml.parsers import expat

from imagedata._annotations.annotations import FileContent, Object, parse_number

_DECLARED = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def find_encoding(content: bytes, stated: str) -> str:
    """XML may declare its own encoding, which is applied here since expat knows too few."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return (
        declared[1].decode() if stated == "utf-8-sig" and (declared := _DECLARED.match(content)) else stated
    )


def parse(text: str) -> FileContent:
    """The parts of an object are no objects of their own."""
    root = _parse_xml(text)
    if root.tag != "annotation":
        raise ValueError(
            f"it is no Pascal VOC file, which starts with <annotation> and not with <{root.tag}>"
        )
    size = [parse_number(root.findtext(f"size/{side}") or "0", f"<{side}>") for side in ("width", "height")]
    objects = list(map(_parse_object, root.iter("object")))
    return FileContent(objects, [each["name"] for each in objects], size)


def _parse_object(element: ElementTree.Element) -> Object:
    found: Object = {each.tag: (each.text or "").strip() or None for each in element if not len(each)}
    for attributes in element.findall("attributes"):  # as CVAT writes them
        found |= {each.findtext("name", ""): each.findtext("value") for each in attributes}
    if not (name := found.get("name")) or (box := element.find("bndbox")) is None:
        raise ValueError("an <object> has no <name> or no <bndbox>")
    x0, y0, x1, y1 = (
        parse_number(box.findtext(tag), f"<{tag}> of '{name}'") for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    return found | {"bbox": (min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1))}


def _parse_xml(text: str) -> ElementTree.Element:
    """Parse with expat directly, since ElementTree's parser cannot be told to refuse entities."""

    def refuse(name: str, *_: object) -> NoReturn:
        raise ValueError(f"it uses the entity '{name}', and entities are never expanded")

    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise ValueError(f"it is no sound XML ({error})") from None
    return builder.close()
