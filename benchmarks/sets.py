"""The image sets that are measured, made from a folder of photos."""

import argparse
import contextlib
import io
import os
import random
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

import imagedata

CAMERA = (4000, 3000)
LONG = 4  # times the usual epoch, where starting threads or workers would otherwise weigh more than in a real one


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    result.add_argument("photos", type=photos_in, help="a folder with JPEG photos, at any depth")
    result.add_argument("--images", type=int, default=512, help="per epoch: photos are repeated or left out")
    result.add_argument("--rounds", type=int, default=7, help="timed epochs of each contender")
    return result


def photos_in(folder: str, most: int = 1024) -> list[bytes]:
    """Without those that have an EXIF turn or are CMYK, which the contenders do not all treat alike."""
    photos = []
    paths = sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    for path in paths[:: len(paths) // most + 1]:
        with Image.open(path) as image:
            upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            if image.format == "JPEG" and image.mode in ("RGB", "L") and upright:
                photos.append(path.read_bytes())
    if not photos:
        raise argparse.ArgumentTypeError(f"{folder} holds no JPEG photos")
    return photos


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """It also takes the saved indexes of every process started meanwhile."""
    with tempfile.TemporaryDirectory(prefix="imagedata-bench-") as name:
        os.environ["IMAGEDATA_CACHE_DIR"] = f"{name}/indexes"
        # Each photo is a class here, which `open` takes for a likely mistake.
        os.environ["PYTHONWARNINGS"] = "ignore"
        warnings.simplefilter("ignore")
        yield Path(name)


def write_folder(folder: Path, images: Sequence[bytes], count: int, suffix: str = "jpg") -> Path:
    """Each image is a class of its own, so that a label says which pixels to expect."""
    for number in range(count):
        (own := folder / f"n{number % len(images):05}").mkdir(parents=True, exist_ok=True)
        (own / f"{number:06}.{suffix}").write_bytes(repeated(images, number))
    return folder


def repeated(images: Sequence[bytes], number: int) -> bytes:
    """The images over and over. Each copy of a JPEG has a comment of its own, so that none share a seek entry."""
    data = images[number % len(images)]
    is_copy = number >= len(images) and data.startswith(b"\xff\xd8")
    return data[:2] + b"\xff\xfe\0\x08%06d" % number + data[2:] if is_copy else data


def zipped(folder: Path) -> Path:
    """All files as they are named, without compression."""
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w") as archive:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            archive.write(file, file.relative_to(folder))
    return path


def packed(folder: Path, suffix: str) -> Path:
    """The same bytes in one container, beside the folder."""
    if not (path := folder.with_suffix(f".{suffix}")).exists():
        with imagedata.open(folder) as dataset:
            imagedata.pack(dataset, path)
    return path


def thumbnails(photos: Sequence[bytes]) -> list[bytes]:
    return [_encoded(rgb(photo).resize((32, 32)), "PNG") for photo in photos]


def enlarged(photos: Sequence[bytes], count: int) -> list[bytes]:
    """12 megapixels with less fine detail than a camera's: one photo scaled up, with grain."""
    grain = np.random.default_rng(0).normal(0, 3, (*CAMERA[::-1], 1)).astype(np.float32)
    large = (np.asarray(rgb(photo).resize(CAMERA)) + grain for photo in photos[:count])
    return [_encoded(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), "JPEG") for pixels in large]


def mosaics(photos: Sequence[bytes], count: int) -> list[bytes]:
    """12 megapixels with more fine detail than a camera's: 64 photos side by side."""
    return [_encoded(each, "JPEG") for each in tiled(photos, count, CAMERA, 8)]


def large_pngs(photos: Sequence[bytes], count: int) -> list[bytes]:
    """Of the size of DIV2K's."""
    return [_encoded(each, "PNG") for each in tiled(photos, count, (2040, 1356), 4)]


def subsampled(photos: Sequence[bytes]) -> list[bytes]:
    """With the chroma halved both ways, as cameras and web sites store it."""
    return [_encoded(rgb(photo), "JPEG") for photo in photos]


def tiled(photos: Sequence[bytes], count: int, size: tuple[int, int], across: int) -> Iterator[Image.Image]:
    draws, (width, height) = random.Random(0), (size[0] // across, size[1] // across)
    for _ in range(count):
        mosaic = Image.new("RGB", size)
        for place, photo in enumerate(draws.choices(photos, k=across**2)):
            mosaic.paste(
                rgb(photo).resize((width, height)), (place % across * width, place // across * height)
            )
        yield mosaic


def rgb(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data)).convert("RGB")


def _encoded(image: Image.Image, format: str) -> bytes:
    image.save(out := io.BytesIO(), format, quality=90)
    return out.getvalue()
