"""A labelled contact sheet."""

import math
import random
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from imagedata._dataset.overlays import draw_boxes, draw_mask
from imagedata._dataset.pipeline import Pipeline
from imagedata._errors import SampleError, printable
from imagedata.transforms import Normalize, Views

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
            caption = caption or ", ".join(class_name(pipeline.samples.classes, label) for label in shown)
        pen.text((left, top + _SIDE + 1), _shorten(caption, font), "black", font)
        pen.text((left, top + _SIDE + 1 + _LINE), _shorten(pipeline.key(i), font), "dimgray", font)
    return sheet


def class_name(classes: list[str] | None, label: float) -> str:
    return classes[int(label)] if classes and label in range(len(classes)) else f"{label:g}"


def _draw_sample(pipeline: Pipeline, i: int, seed: int) -> tuple[Image.Image, list[float]]:
    """The sample with any mask or boxes over it, and the classes of those."""
    samples, decoder, (_, (sample_id,), (data,), _) = (
        pipeline.samples,
        pipeline.decoder_of(i),
        pipeline.read([i]),
    )
    image, target, *_ = decoder.decode(
        samples.extract(sample_id, data), seed, None, samples.target(sample_id, data)
    )
    picture = _fit_to_tile(viewable := _to_picture(image, decoder.steps))
    target = target[0] if isinstance(target, tuple) else target  # the first of several views
    if target is None:
        return picture, []
    if isinstance(target, dict):
        return draw_boxes(picture, target, _SIDE / max(viewable.size)), np.unique(target["labels"]).tolist()
    return draw_mask(picture, target, samples.mask_fill), np.setdiff1d(target, samples.mask_fill).tolist()


def _to_picture(image: Any, steps: tuple[Any, ...]) -> Image.Image:
    """Undo Normalize, and stretch whatever is then not on the scale of 0 to 255."""
    image = image[0] if isinstance(image, tuple | list) else image  # the first of several views
    if isinstance(image, Image.Image):
        return image.convert("RGB")
    pixels = np.asarray(image, np.float32)
    pixels = pixels.reshape(-1, *pixels.shape[-2:]).transpose(1, 2, 0)
    if steps and isinstance(steps[-1], Views):
        steps = (*steps[:-1], *steps[-1].views[0])
    for step in reversed(steps):
        if isinstance(step, Normalize):
            pixels = (pixels * np.array(step.std) + np.array(step.mean)) * step.max_pixel_value
    low, high = float(pixels.min()), float(pixels.max())
    if low < -1 or high > 256 or (high <= 1 and high > low):
        pixels = (pixels - low) * (255 / (high - low or 1))
    pixels = pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, [0, 0, 0]]
    return Image.fromarray(np.nan_to_num(pixels).round().clip(0, 255).astype(np.uint8))


def _fit_to_tile(picture: Image.Image) -> Image.Image:
    scale = _SIDE / max(picture.size)
    size = (max(round(picture.width * scale), 1), max(round(picture.height * scale), 1))
    return picture.resize(size, Image.Resampling.NEAREST if scale > 2 else Image.Resampling.BICUBIC)


def _make_caption(pipeline: Pipeline, i: int) -> str:
    if not pipeline.samples.has_labels:
        return ""
    label, named = pipeline.label(i), pipeline.named_label(i)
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
