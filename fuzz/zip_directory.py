"""Fuzz the walk over a zip's directory, and the extraction of what it finds.

    pip install atheris && python fuzz/zip_directory.py -max_total_time=600

Any exception but ours is a finding, and so is a member that comes out with a wrong CRC.
"""

import io
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["imagedata"]):
    from imagedata import Error
    from imagedata._formats import File, ImageOptions, ScanOptions
    from imagedata._formats import zip as format
    from imagedata._index import RowLookup
    from imagedata._limits import Limits
    from imagedata._storage import Entry, Span

LIMITS = Limits(member_bytes=1 << 24)
TESTS = Path(__file__).parent.parent / "tests"


class Memory:
    def __init__(self, data: bytes) -> None:
        self.data = data

    def read(self, spans: Sequence[Span], most: int | None = None) -> list[bytes]:
        assert all(span.offset >= 0 for span in spans)
        return [self.data[span.offset : span.offset + span.length] for span in spans]


def make_file(data: bytes) -> File:
    return File(Memory(data), Entry("set", False, len(data), 0), "set")


def walk(data: bytes) -> None:
    file = make_file(data)
    try:
        table = format.scan(file, ScanOptions(LIMITS)).rows
    except Error:
        return
    table.validate(full=True)
    rows = RowLookup(table)
    for row in map(rows.__getitem__, range(len(table))):
        try:
            content = format.extract(file.at(row.offset, row.length), row, ImageOptions(LIMITS))
        except Error:
            continue
        assert (len(content), zlib.crc32(content)) == (row.size, row.check)


def small_seeds(folder: Path) -> None:
    """Mostly directory, so that mutations fall there."""
    for limit in (0, zipfile.ZIP64_LIMIT):
        zipfile.ZIP64_LIMIT, out = limit, io.BytesIO()
        with zipfile.ZipFile(out, "w") as archive:
            for method in (0, 8, 12, 14):
                member = zipfile.ZipInfo(f"é/{method}.jpg")
                member.compress_type = method
                with archive.open(member, "w", force_zip64=True) as file:
                    file.write(b"content")
        (folder / f"{limit}.zip").write_bytes(out.getvalue())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as seeds:
        small_seeds(Path(seeds))
        for path in [*TESTS.glob("corpus/zip/*.zip"), *TESTS.glob("stored/*/*.zip")]:
            shutil.copy(path, seeds)
        atheris.Setup([*sys.argv, seeds], walk)
        atheris.Fuzz()
