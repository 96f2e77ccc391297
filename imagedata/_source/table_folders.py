"""Delta, Iceberg and Hudi tables, whose folders also hold files with deleted and outdated rows."""

import re
from collections.abc import Iterable

from imagedata._errors import SourceError
from imagedata._storage import Storage, urls

# For each kind: a path that only such a table has, and how its own library lists the live files.
_KINDS = {
    "Delta": (r"(^|/)_delta_log(/|$)", "deltalake.DeltaTable(table).file_uris()"),
    "Iceberg": (
        r"(^|/)metadata/[^/]*\.metadata\.json(\.gz)?$",
        "[task.file.file_path for task in table.scan().plan_files()] in PyIceberg",
    ),
    "Hudi": (r"(^|/)\.hoodie(_partition_metadata|/|$)", 'spark.read.format("hudi").load(table).inputFiles()'),
}


def explain_table(storage: Storage, url: str, names: Iterable[str]) -> str | None:
    """The warning for a folder of Parquet files that lists these names, if it holds a table or lies in one."""
    if (kind := _detect_kind(names) or _detect_kind_above(storage, url)) is None:
        return None
    return (
        f"{urls.for_display(url)} holds {kind} table files, which may include deleted and outdated rows. Pass "
        f"the list of live files as the source: {_KINDS[kind][1]}. If the table marks deleted rows inside live "
        "files, compact it first."
    )


def _detect_kind(names: Iterable[str]) -> str | None:
    names = list(names)
    return next(
        (kind for kind, (path, _) in _KINDS.items() if any(map(re.compile(path).search, names))), None
    )


def _detect_kind_above(storage: Storage, url: str) -> str | None:
    """The kind of table that `url` lies inside, if any. It looks upwards only through partitions and Iceberg's
    "data".
    """
    above, name = urls.split(url)
    while "=" in name or name == "data":
        names = _list_names(storage, above)
        if "metadata" in names:
            names += [f"metadata/{each}" for each in _list_names(storage, urls.join(above, "metadata"))]
        if kind := _detect_kind(names):
            return kind
        above, name = urls.split(above)
    return None


def _list_names(storage: Storage, url: str) -> list[str]:
    try:
        return storage.list(url, depth=1)["name"].to_pylist()
    except SourceError:  # a user may read a folder without the right to list those above it
        return []
