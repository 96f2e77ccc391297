"""Zip archives, after PKWARE's APPNOTE 6.3."""

from imagedata._formats import manifest
from imagedata._formats.base import Format, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._formats.zip.directory import scan_members
from imagedata._formats.zip.member import extract, extract_many, peek
from imagedata._formats.zip.writer import write


def sniff(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08"))


def scan(file: File, options: ScanOptions) -> Scan:
    return manifest.apply_manifest(scan_members(file, options), file, extract, options)


FORMAT = Format(
    name="zip",
    title="zip",
    suffixes=(".zip",),
    sniff=sniff,
    scan=scan,
    extract=extract,
    extract_many=extract_many,
    peek=peek,
    write=write,
    is_archive=True,
    has_checksums=True,
)
