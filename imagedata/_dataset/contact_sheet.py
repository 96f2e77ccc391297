"""A labelled contact sheet."""

import math
import random
from typing import Any

from PIL import Image

from imagedata._dataset.pipeline import Pipeline
from imagedata._errors import SampleError, printable
from imagedata._fields import name_class
from imagedata._fields.images import to_picture

_SIDE, _GAP, _LINE = 160, 8, 14  # pixels
_COLUMNS = 6


def draw_contact_sheet(pipeline: Pipeline, count: int, seed: int) -> Image.Image:
    rng = random.Random(seed)
    chosen = sorted(rng.sample(range(pipeline.count), min(count, pipeline.count)))
    columns = min(len(chosen), max(_COLUMNS, math.isqrt(len(chosen))))
    width, height = _SIDE + _GAP, _SIDE + 2 * _LINE + _GAP
    sheet = Image.new(
        "RGB", (columns * width + _GAP, math.ceil(len(chosen) / columns) * height + _GAP), "white"
    )
    from PIL import ImageDraw, ImageFont  # only previews pay for FreeType

    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for tile, i in enumerate(chosen):
        left, top = _GAP + tile % columns * width, _GAP + tile // columns * height
        pen.rectangle((left, top, left + _SIDE - 1, top + _SIDE - 1), "gainsboro")
        caption = _make_caption(pipeline, i)
        try:
            picture, shown = _draw_sample(pipeline, i, rng.getrandbits(64))
        except SampleError:
            pen.text((left + _SIDE / 2, top + _SIDE / 2), "bad sample", "firebrick", font, "mm")
        else:
            sheet.paste(picture, (left + (_SIDE - picture.width) // 2, top + (_SIDE - picture.height) // 2))
            caption = ", ".join(shown) or caption
        pen.text((left, top + _SIDE + 1), _shorten(caption, font), "black", font)
        pen.text((left, top + _SIDE + 1 + _LINE), _shorten(pipeline.samples.key(i), font), "dimgray", font)
    return sheet


def _draw_sample(pipeline: Pipeline, i: int, seed: int) -> tuple[Image.Image, list[str]]:
    """The sample's first view with its targets over it, and the classes that those hold."""
    decoder, (payload, targets) = pipeline.decoder_of(i), pipeline.extract(pipeline.read([i]).data[0])
    image, *values = decoder.decode(payload, seed, targets)[0]
    picture = _fit_to_tile(whole := to_picture(image, decoder.steps))
    shown: list[str] = []
    for field, value in zip(pipeline.samples.schema.targets, values, strict=True):
        picture = field.draw(value, picture, _SIDE / max(whole.size))
        shown += [name_class(field.classes, label) for label in field.count_classes(value)]
    return picture, shown


def _fit_to_tile(picture: Image.Image) -> Image.Image:
    scale = _SIDE / max(picture.size)
    size = (max(round(picture.width * scale), 1), max(round(picture.height * scale), 1))
    return picture.resize(size, Image.Resampling.NEAREST if scale > 2 else Image.Resampling.BICUBIC)


def _make_caption(pipeline: Pipeline, i: int) -> str:
    if not pipeline.samples.schema.labels.exist:
        return ""
    label, named = pipeline.samples.label(i), pipeline.samples.named_label(i)
    if isinstance(named, list):
        return ", ".join(each if isinstance(each, str) else f"{each:g}" for each in named)
    return f"{label}: {named}" if pipeline.samples.classes and isinstance(named, str) else str(label)


def _shorten(text: str, font: Any) -> str:
    text = printable(text)
    kept = min(len(text), 60)
    while True:
        shown = text if kept == len(text) else f"{text[: kept // 2]}...{text[len(text) - kept // 2 :]}"
        if font.getlength(shown) <= _SIDE or kept < 4:
            return shown
        kept -= 1
