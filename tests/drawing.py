"""Drawn sets in the layouts of Pascal VOC, COCO and YOLO. Each image has one bright rectangle on a dark ground."""

import functools
import io
import json

import numpy as np
from PIL import Image

from tests import sets

NAMES = {1: "red", 3: "blue"}  # by category id, with a gap as COCO has
WIDTH, HEIGHT = 64, 48
JOINTS = ["top", "left_side", "right_side"]
PALETTE = np.random.RandomState(0).bytes(768)


@functools.cache
def shape(number):
    """Its category, and its corners."""
    random = np.random.RandomState(number)
    x, y = random.randint(0, 32), random.randint(0, 20)
    return (1, 3)[number % 2], (x, y, x + random.randint(18, 32), y + random.randint(18, 28))


def mask(number):
    label, (x0, y0, x1, y1) = shape(number)
    values = np.zeros((HEIGHT, WIDTH), np.uint8)
    values[y0:y1, x0:x1] = label
    return values


@functools.cache
def image(number):
    pixels = sets.pixels(number, (HEIGHT, WIDTH)) // 8 + 8
    pixels[mask(number) > 0, shape(number)[0] - 1] = 250
    return sets.encoded(pixels)


def palette_png(values, format="PNG"):
    picture = Image.fromarray(values)
    picture.putpalette(PALETTE)
    picture.save(out := io.BytesIO(), format, optimize=False)
    return out.getvalue()


def voc_xml(number):
    label, (x0, y0, x1, y1) = shape(number)
    box = f"<bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox>"
    part = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>{size}<object>{part}<name>{NAMES[label]}</name>{box}</object></annotation>".encode()


def yolo_text(number):
    label, (x0, y0, x1, y1) = shape(number)
    box = (x0 + x1) / 2 / WIDTH, (y0 + y1) / 2 / HEIGHT, (x1 - x0) / WIDTH, (y1 - y0) / HEIGHT
    return " ".join(map(str, [label, *box])).encode() + b"\r\n"


def keypoints(number):
    """The middles of its top, its left and its right side, a little inside."""
    x0, y0, x1, y1 = shape(number)[1]
    return [[(x0 + x1) / 2, y0 + 3, 2], [x0 + 3, (y0 + y1) / 2, 2], [x1 - 3, (y0 + y1) / 2, 1]]


def coco(count):
    images = [
        {"id": 100 + n, "file_name": f"{n:03d}.png", "width": WIDTH, "height": HEIGHT} for n in range(count)
    ]
    annotations = [
        {
            "id": n + 1,
            "image_id": 100 + n,
            "category_id": label,
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "iscrowd": 0,
        }
        | {"area": (x1 - x0) * (y1 - y0), "segmentation": [[x0, y0, x1, y0, x1, y1, x0, y1]]}
        | {"keypoints": np.ravel(keypoints(n)).tolist()}
        for n, (label, (x0, y0, x1, y1)) in enumerate(map(shape, range(count)))
    ]
    categories = [{"id": number, "name": name, "keypoints": JOINTS} for number, name in NAMES.items()]
    return {"info": {}, "images": images[::-1], "annotations": annotations, "categories": categories}


def members(count=6):
    """The images, with their labels in every form."""
    found = {"coco.json": json.dumps(coco(count)).encode()}
    for n in range(count):
        found[f"images/{n:03d}.png"] = image(n)
        found[f"masks/{n:03d}.png"] = palette_png(mask(n))
        found[f"xml/{n:03d}.xml"] = voc_xml(n)
        found[f"yolo/{n:03d}.txt"] = yolo_text(n)
    return found


def has_masks(dataset, numbers):
    """Whether the samples are these, each with its own mask."""
    return len(dataset) == len(numbers) and all(
        dataset.read_bytes(i) == image(n) and np.array_equal(dataset[i][1], mask(n))
        for i, n in enumerate(numbers)
    )
