"""The kinds of image file, by their first bytes."""

import re

_SUFFIXES = {
    rb"\xff\xd8": ".jpg",
    rb"\x89PNG": ".png",
    rb"(?s)RIFF....WEBP": ".webp",
    rb"GIF8": ".gif",
    rb"BM": ".bmp",
    rb"II\*\0|MM\0\*": ".tif",
    rb"P[1-6]\s": ".ppm",
    rb"(?s)....ftypavi": ".avif",
    rb"\0\0\0\x0cjP": ".jp2",
    rb"\x93NUMPY": ".npy",
}


def detect_suffix(image: bytes) -> str | None:
    """The suffix that an encoded image's first bytes call for."""
    return next((suffix for magic, suffix in _SUFFIXES.items() if re.match(magic, image)), None)


def fits_name(image: bytes, name: str) -> bool:
    """Whether a file of this name may hold this image."""
    found = detect_suffix(image) or ""
    return name.lower().endswith((".jpg", ".jpeg", ".jpe", ".jfif") if found == ".jpg" else found)
