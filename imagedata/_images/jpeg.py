"""Finds the damage in a JPEG that Pillow would paint over. Where the kernel was built, it does this itself."""

import re
from collections.abc import Iterator

from imagedata._errors import Error
from imagedata._images.header import make_damage_error, make_leftover_error, make_truncation_error

_START, _END = b"\xff\xd8", b"\xff\xd9"
_START_OF_SCAN, _APPLICATION = 0xDA, range(0xE0, 0xF0)
_MAX_SCANS, _HARMLESS_LEFTOVERS = 200, 8  # as in the kernel
_MARKER_WITH_BODY = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_RARE_FRAMES = {
    **dict.fromkeys((0xC3, 0xCB), "lossless"),
    **dict.fromkeys((0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF, 0xDE), "hierarchical"),
    **dict.fromkeys((0xC9, 0xCA), "arithmetic-coded"),
    0xF7: "JPEG-LS",
}
_PROGRESSIVE = 0xC2


def find_rare_kind(data: bytes | memoryview) -> str | None:
    """The name of the file's coding, if it is one that few decoders read."""
    return next((_RARE_FRAMES[marker] for marker, *_ in _walk_headers(data) if marker in _RARE_FRAMES), None)


def add_missing_end(data: bytes | memoryview) -> bytes | memoryview:
    """The file with an end marker in place of any zeros that pad it. Pillow would wait for more data without one."""
    return data if _END in _read_scans(data) else bytes(data).rstrip(b"\0") + b"\0" + _END


def check(data: bytes | memoryview, strict: bool) -> None:
    """Raises SampleError if the coded data is damaged or too short, and with `strict` also if it is too long."""
    try:
        import simplejpeg
    except ImportError:
        raise Error(
            "imagedata's C kernel is missing, and so is simplejpeg, so damaged JPEGs could not be told from sound "
            "ones. Build the kernel as docs/transforms.md says, or run: pip install simplejpeg"
        ) from None
    headers = list(_walk_headers(data))
    if find_rare_kind(data) not in (None, "arithmetic-coded"):
        return
    scans = _read_scans(add_missing_end(data))
    if _END not in _read_scans(data) and any(marker == _PROGRESSIVE for marker, *_ in headers):
        raise make_truncation_error("JPEG")
    if scans.partition(_END)[0].count(b"\xff\xda") >= _MAX_SCANS:
        raise make_damage_error("JPEG", f"it has more than {_MAX_SCANS} scans")
    # simplejpeg stops at libjpeg's first warning, so flaws in the metadata must not reach it.
    needed = [data[start:stop] for marker, start, stop in headers if marker not in _APPLICATION]
    try:
        bare = b"".join([_START, *needed, scans])
        colours = "CMYK" if simplejpeg.decode_jpeg_header(bare)[2] in ("CMYK", "YCCK") else "GRAY"
        simplejpeg.decode_jpeg(bare, colours, min_height=1, min_width=1, strict=True)
    except ValueError as error:
        _judge_warning(str(error).rpartition("(): ")[2], scans, strict)


def _judge_warning(text: str, scans: bytes, strict: bool) -> None:
    """Raises unless libjpeg's first complaint is one that leaves the pixels right."""
    if "premature end" in text.lower():
        raise make_truncation_error("JPEG") from None
    if skipped := re.search(r"(\d+) extraneous bytes before marker 0x(..)", text):
        count, marker = int(skipped[1]), bytes.fromhex(f"ff{skipped[2]}")
        if count <= _HARMLESS_LEFTOVERS or bytes(count) + marker in scans or (marker == _END and not strict):
            return
        if marker == _END:
            raise make_leftover_error() from None
    if text.startswith(("Corrupt JPEG data", "Inconsistent progression")):
        raise make_damage_error("JPEG", text) from None


def _walk_headers(data: bytes | memoryview) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and end of each segment up to the first scan's header. Junk between them is passed."""
    stop, marker = 2, None
    while marker != _START_OF_SCAN and (found := _MARKER_WITH_BODY.search(data, stop)):
        start, marker = found.start(), found[0][1]
        stop = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        yield marker, start, stop


def _read_scans(data: bytes | memoryview) -> bytes:
    """All that follows the first scan's header."""
    return bytes(data[max((stop for *_, stop in _walk_headers(data)), default=len(data)) :])
