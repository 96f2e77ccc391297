"""Tar archives: trees of class folders, WebDataset shards, and tars of tars."""

import io
import tarfile
from collections.abc import Iterable
from typing import BinaryIO

from imagedata._errors import SampleError
from imagedata._formats import manifest
from imagedata._formats.base import Format, ImageOptions, OutputSample, OutputShard, Scan, ScanOptions
from imagedata._formats.file import File
from imagedata._formats.tar.members import BROKEN_LINK, SPARSE, is_header, scan_members
from imagedata._index import CatalogRow
from imagedata._storage import Bytes


def sniff(head: bytes) -> bool:
    return is_header(head) or head == bytes(tarfile.BLOCKSIZE)


def scan(file: File, options: ScanOptions) -> Scan:
    return manifest.apply_manifest(scan_members(file, options), file, extract, options)


def extract(data: Bytes, row: CatalogRow, options: ImageOptions) -> Bytes:
    if row.codec == BROKEN_LINK:
        raise SampleError("it is a link to a file that is not in the tar. Pack it again with tar -h.")
    if row.codec == SPARSE:
        options.limits.check("member_bytes", row.size, "it unpacks to {:,} bytes")
        try:
            with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
                return archive.extractfile(archive.next()).read()  # type: ignore[arg-type, union-attr]
        except tarfile.TarError as error:
            raise SampleError(f"its map of holes is damaged ({error}). Copy the tar again.") from None
    return data


def write(out: BinaryIO, shard: OutputShard, samples: Iterable[OutputSample]) -> None:
    for name, data in manifest.make_members(shard, samples, paired=True):
        # Block by block, since a TarFile keeps an object for every member that it has written.
        member = tarfile.TarInfo(name)
        member.size = len(data)
        out.write(member.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE))
    out.write(bytes(2 * tarfile.BLOCKSIZE))


FORMAT = Format(
    name="tar",
    title="tar",
    suffixes=(".tar",),
    sniff=sniff,
    scan=scan,
    extract=extract,
    peek=lambda data, row: b"" if row.codec in (BROKEN_LINK, SPARSE) else data,
    write=write,
    companions=r"\.(idx|index)$",
    is_archive=True,
    scans_whole_file=True,
)
