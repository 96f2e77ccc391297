"""Small sets whose pixels say which sample they are."""

import functools
import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ["bird", "cat", "dog"]
CORPUS, LAYOUTS = Path(__file__).parent / "corpus", Path(__file__).parent / "layouts"


def encoded(pixels, format="PNG", **options):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, format, **options)
    return out.getvalue()


def pixels(number, size=(6, 8)):
    """HWC noise that differs for every number."""
    return _noise(int(number), *size).copy()


def png(number, size=(6, 8)):
    return _png(int(number), *size)


@functools.lru_cache(4096)  # seeding takes longer than most tests' work on a sample
def _noise(number, height, width):
    return np.random.RandomState(number).randint(0, 256, (height, width, 3), np.uint8)


@functools.lru_cache(4096)
def _png(number, height, width):
    return encoded(_noise(number, height, width))


def is_sample(image, number, size=(6, 8)):
    return np.array_equal(np.asarray(image), pixels(number, size).transpose(2, 0, 1))


def tree(count=12, size=(6, 8)):
    """Members in sorted order: sample i is number i, and its label is ``i * 3 // count``."""
    return {f"{CLASSES[i * 3 // count]}/{i:05d}.png": png(i, size) for i in range(count)}


def learnable(count=120):
    """JPEGs whose class is their brightest channel."""
    members = {}
    for i in range(count):
        noise = pixels(i, (40, 48)) // 2
        noise[:, :, i % 3] += 120
        members[f"{CLASSES[i % 3]}/{i:05d}.jpg"] = encoded(noise, "JPEG")
    return members


def write_zip(path, members, method=zipfile.ZIP_STORED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def write_tar(path, members, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def write_folder(path, members):
    for name, data in members.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


def named(*names):
    """Members with these names; the n-th is number n."""
    return {name: png(number) for number, name in enumerate(names)}


def keys(dataset):
    return [dataset.key(i) for i in range(len(dataset))]


def captioned(count):
    """The members of a WebDataset: flat red, green and blue images of three shapes, each with its caption."""
    members = {}
    for n in range(count):
        colour, size = n % 3, [(40, 40), (30, 60), (64, 36)][n // 3 % 3]
        members[f"{n:04d}.jpg"] = encoded(np.full((*size, 3), np.eye(3)[colour] * 200 + 20, np.uint8), "JPEG")
        members[f"{n:04d}.txt"] = f"a {('red', 'green', 'blue')[colour]} picture".encode()
    return members
