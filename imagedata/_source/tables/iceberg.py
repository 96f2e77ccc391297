"""The live files of an Iceberg table, as its newest metadata gives them. PyIceberg reads through our own storage."""

import io
import re
import types
from typing import Any

from imagedata._source.compression import unpack_small_file
from imagedata._source.context import ReadContext
from imagedata._source.tables.base import (
    REWRITE,
    UnsupportedTableError,
    load_or_list,
    read_file,
    translate_errors,
)
from imagedata._storage import urls

LOG = "metadata"


def parse_version(name: str) -> int:
    """The number of a metadata file, which rises with each commit. -1 for any other file."""
    match = re.fullmatch(r"v?([0-9]+)(-[\w-]+)?(\.gz)?\.metadata\.json(\.gz)?", name)
    return int(match[1]) if match else -1


def list_live_files(context: ReadContext, top: str) -> list[str]:
    log = urls.join(top, LOG)
    names = context.storage.list(log, depth=1)["name"].to_pylist()
    newest = max(map(parse_version, names))
    with translate_errors(top, "Iceberg"):
        name, *rivals = (name for name in names if parse_version(name) == newest)
        if rivals:
            raise UnsupportedTableError(
                f"two of its metadata files have the number {newest}, so only its catalog knows which was "
                "committed. Remove its orphan files, or write to it once more"
            )
        entry = context.storage.stat(urls.join(log, name))
        return load_or_list(context, entry, lambda: _plan_files(context, top, entry.url))


def _plan_files(context: ReadContext, top: str, url: str) -> list[str]:
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.table import StaticTable
    from pyiceberg.table.metadata import TableMetadataUtil

    text = b"".join(
        unpack_small_file(urls.for_display(url), iter([read_file(context, url)]), context.options.limits)
    )
    metadata = TableMetadataUtil.parse_raw(text.decode())
    files = _Files(context, top, metadata.location)
    table = StaticTable(("table",), metadata, url, files, NoopCatalog("none"))
    # Files know a column by its id, so a name that has moved would give another column's values.
    columns = {(field.field_id, field.name) for schema in metadata.schemas for field in schema.fields}
    if any(
        (number == field.field_id) != (name == field.name)
        for field in table.schema().fields
        for number, name in columns
    ):
        raise UnsupportedTableError(f"some of its columns were renamed or replaced. {REWRITE}")
    tasks = list(table.scan().plan_files())
    if any(task.delete_files for task in tasks):
        raise UnsupportedTableError(
            "it marks rows inside its files as deleted. Have Spark apply that, with rewrite_data_files"
        )
    return [files.make_relative(task.file.file_path) for task in tasks]


class _Files:
    """PyIceberg's FileIO, for reading a table that was written at `location` and now lies at `top`."""

    def __init__(self, context: ReadContext, top: str, location: str) -> None:
        self._context, self._top, self._location = context, top, location.rstrip("/") + "/"

    def make_relative(self, location: str) -> str:
        if not location.startswith(self._location) or ".." in location.split("/"):
            raise UnsupportedTableError(f"it has files outside its folder. {REWRITE}")
        return location.removeprefix(self._location)

    def new_input(self, location: str) -> Any:
        data = read_file(self._context, urls.join(self._top, self.make_relative(location)))
        return types.SimpleNamespace(location=location, open=lambda seekable=True: io.BytesIO(data))
