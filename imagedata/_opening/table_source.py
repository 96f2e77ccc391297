"""A DataFrame, an Arrow table or a Hugging Face Dataset as the source: which columns hold images, and on what hosts."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from imagedata._errors import ArgumentError, ArgumentTypeError, SourceError, printable
from imagedata._formats import column_types, field_names, table_fields
from imagedata._formats.table import find_paths
from imagedata._index import as_numpy, digest, paths, take
from imagedata._lists import Frame
from imagedata._source import ReadContext, SourceOptions
from imagedata._storage import Router, urls
from imagedata._storage.table import TableStorage

_MOST_HOSTS = 32  # each has a client process
# A cell must not choose among fsspec's other back ends, some of which run programs or render templates.
_SCHEMES = (
    *("file", "memory", "hdfs", "viewfs", "webhdfs", "http", "https", "ftp", "sftp", "ssh"),
    *("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "hf"),
)
_SNIFFED_ROWS = 100
_PACK = "Pixels in memory can be opened once imagedata.pack(list(column), path, labels=...) has written them."


def is_table(source: Any) -> bool:
    is_frame = hasattr(source, "itertuples") or hasattr(source, "__arrow_c_stream__")
    return hasattr(source, "column_names") or (is_frame and not hasattr(source, "dtype"))


def attach(source: Any, context: ReadContext) -> str:
    """Make the table a file of the context's storage, and return its URL."""
    if context.options.format:
        raise ArgumentError("format= has no effect on a table in memory. Leave it out.")
    table, rows, version = _convert(source)
    if not len(table if rows is None else rows):
        raise ArgumentError("the table has no rows. Pass one with a row for each image.")
    if len(set(table.column_names)) < len(table.column_names):
        raise ArgumentError("the table has two columns of one name. Rename one.")
    images, storage = _find_image_columns(table, context.options), context.storage
    endpoints: dict[str, str] = {}
    for name in images:
        found = find_paths(table.column(name))
        endpoints |= _resolve_endpoints(found if rows is None else take(found, rows), storage)
    url = urls.TABLE + digest(version, images, folder := os.getcwd())
    storage.add_table(
        url, TableStorage(table, rows, version, images, folder, endpoints, storage.read_uncounted)
    )
    return url


def _convert(source: Any) -> tuple[Any, np.ndarray | None, Any]:
    """The table, which of its rows count, and what stands for its content."""
    if hasattr(source, "_fingerprint"):  # Hugging Face's, which may be far too large to copy or hash
        # select, filter and shuffle only change this mapping, to which there is no public way that does not copy.
        rows = source._indices and as_numpy(source._indices.column(0)).astype(np.int64)
        return source.data, None if source._indices is None else np.asarray(rows), source._fingerprint
    if not (hasattr(source, "itertuples") or hasattr(source, "__arrow_c_stream__")):
        raise ArgumentTypeError(
            f"a {type(source).__name__} is no single table. Pass one of its splits, loaded without streaming."
        )
    for name, column in source.items() if hasattr(source, "itertuples") else ():
        if any(isinstance(cell, Image.Image) for cell in column.head(_SNIFFED_ROWS)):
            raise ArgumentTypeError(
                f"the table: '{printable(str(name))}' holds PIL images, not paths, URLs or bytes. {_PACK}"
            )
    frame = Frame.of(source) if hasattr(source, "itertuples") and len(source) else Frame(pa.table(source))
    return frame.table, None, len(frame.table) and frame.digest()


def _find_image_columns(table: Any, options: SourceOptions) -> list[str]:
    """Those of bytes, those that the user named, and unless that settles the image, those that look like paths."""
    names = table.column_names
    named = {"image_field": options.image_field, "mask_field": options.mask_field}
    stated = [field_names.find("the table", names, name, option) for option, name in named.items() if name]
    for name in stated:
        if not _may_hold_images(kind := table.schema.field(name).type):
            raise SourceError(
                f"the table: '{printable(name)}' is of type {kind}, and so holds no paths, URLs or bytes. Name "
                f"another column. {_PACK}"
            )
    found = [
        field.name
        for field in table.schema
        if field.name not in stated and _may_hold_images(field.type) and table_fields.holds_images(field)
    ]
    if not (found or options.image_field):
        tops = {
            name: find_paths(table.column(name)[:_SNIFFED_ROWS]).drop_null().to_pylist() for name in names
        }
        tops = {name: top for name, top in tops.items() if top and name not in stated}
        found = [name for name, top in tops.items() if any(map(_is_like_a_path, top))]
        usual = field_names.find_by_usual_name(found or tops, (*field_names.IMAGE, *field_names.KEY))
        found = (
            [usual] if usual and (not found or field_names.normalise(usual) in field_names.IMAGE) else found
        )
        if not found:
            raise SourceError(
                f"the table: no column holds images or their paths. Pass image_field= with one of "
                f"{field_names.quote(names)}, or pass the table as labels=, with the images' folder as the source. "
                + _PACK
            )
    return [*dict.fromkeys([*stated, *found])]


def _may_hold_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool({"bytes", "path"} & {part.name for part in kind})
    if column_types.is_list(kind) or pa.types.is_dictionary(kind):
        return _may_hold_images(kind.value_type)
    return column_types.is_text(kind) or column_types.is_binary(kind)


def _is_like_a_path(text: str) -> bool:
    return paths.is_image(text.strip().partition("?")[0]) or urls.scheme(text) in _SCHEMES


def _resolve_endpoints(cells: pa.Array, storage: Router) -> dict[str, str]:
    starts = pc.extract_regex(cells, r"^\s*(?P<start>[A-Za-z][A-Za-z0-9+.-]*(?:://(?:[^/]*)|::))").flatten()[
        0
    ]
    found = [start for start in pc.unique(starts).drop_null().to_pylist() if not start.startswith("file://")]
    if len(found) > _MOST_HOSTS:
        raise SourceError(
            f"the table: its URLs name {len(found):,} hosts, over the limit of {_MOST_HOSTS}. Download the images "
            "first, as img2dataset does."
        )
    is_refused = pc.or_(
        pc.is_in(
            starts, pa.array([each for each in found if urls.scheme(each) not in _SCHEMES], starts.type)
        ),
        pc.match_substring_regex(cells, r"^\s*(data:\w+/|[A-Za-z][A-Za-z0-9+.-]*(::|://[^[]*::))"),
    )
    if (row := pc.index(is_refused, True).as_py()) >= 0:
        raise SourceError(
            f"the table, row {row}: {urls.for_display(cells[row].as_py()[:200])} is not followed, since only plain "
            f"URLs are, of {', '.join(_SCHEMES)}. Put the image's bytes into the table."
        )
    return {start: urls.endpoint(storage.resolve(f"{start}/")) for start in found}
