"""Fuzz the scans of Arrow, LMDB, RecordIO and MDS, and the extraction of what they find.

    pip install atheris && python -m fuzz.containers -max_total_time=600 -malloc_limit_mb=512

Any exception but ours is a finding.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["imagedata"]):
    from fuzz.zip_directory import LIMITS, TESTS, make_file
    from imagedata import Error
    from imagedata import _formats as formats
    from imagedata._formats import ImageOptions, ScanOptions, places
    from imagedata._index import CatalogRow

SUFFIXES = (".arrow", ".mdb", ".rec", ".mds")


def read(data: bytes) -> None:
    file = make_file(data)
    if not ((format := formats.sniff(data[:512])) and set(format.suffixes) & set(SUFFIXES)):
        return
    with contextlib.suppress(Error):
        table, fields, _ = format.scan(file, ScanOptions(LIMITS))
        table.validate(full=True)
        for field in (field for field in fields or () if field.kind == "image"):
            columns = [
                places.find_places(table[:8], field, part).to_pylist() for part in CatalogRow._fields[1:]
            ]
            rows, options = (
                [CatalogRow(0, *row) for row in zip(*columns, strict=True)],
                ImageOptions(LIMITS, field.name),
            )
            for row in rows:
                with contextlib.suppress(Error):
                    cells = (
                        [file.at(row.offset, row.length)]
                        if field.lies_apart
                        else format.unpack(file, row, options)
                    )
                    for cell in cells:
                        format.extract(cell, row, options)


if __name__ == "__main__":
    import pyarrow as pa
    from pyarrow import feather

    with tempfile.TemporaryDirectory() as seeds:
        for number, path in enumerate(sorted(TESTS.glob("corpus/containers/*/*"))):
            if path.suffix in SUFFIXES:
                shutil.copy(path, Path(seeds, str(number)))
        images = [[b"\x89PNG" + bytes(20)]] * 3
        columns = {"image": images, "view": pa.array(images[0] * 3, pa.binary_view())}
        for compression in ("uncompressed", "lz4", "zstd"):
            table = pa.table(columns | {"label": pa.array(list("aba")).dictionary_encode()})
            feather.write_feather(table, Path(seeds, compression), compression, chunksize=2)
        atheris.Setup([*sys.argv, seeds], read)
        atheris.Fuzz()
