"""The live files of a Delta table.

``deltalake`` reads a local copy of the log, so that only our own storage needs a login, whatever its kind.
"""

import pathlib
import re
import tempfile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from imagedata._source.context import ReadContext
from imagedata._source.scanning import map_files
from imagedata._source.tables.base import (
    REWRITE,
    UnsupportedTableError,
    load_or_list,
    read_file,
    translate_errors,
)
from imagedata._storage import urls

LOG = "_delta_log"

_WHOLE_CHECKPOINT = re.compile(r"[0-9]{20}\.checkpoint\.parquet")


def list_live_files(context: ReadContext, top: str) -> list[str]:
    log = urls.join(top, LOG)
    listing = context.storage.list(log, depth=2).to_pylist()
    names = sorted(
        row["name"]
        for row in listing
        if re.fullmatch(r"([0-9]{20}\.|_sidecars/)[\w.-]*(json|parquet)", row["name"])
    )
    start = max(filter(_WHOLE_CHECKPOINT.fullmatch, names), default="")[
        :20
    ]  # it stands for all that came before
    names = [name for name in names if name >= start]

    def list_files() -> list[str]:
        with tempfile.TemporaryDirectory() as scratch:
            (copy := pathlib.Path(scratch, LOG, "_sidecars")).mkdir(parents=True)
            map_files(
                lambda name: (copy.parent / name).write_bytes(read_file(context, urls.join(log, name))), names
            )
            return _read_log(scratch)

    with translate_errors(top, "Delta"):
        if not (last := max((name for name in names if name[0].isdigit()), default="")):
            raise ValueError("it holds no commit")
        return load_or_list(context, [names, context.storage.stat(urls.join(log, last))], list_files)


def _read_log(folder: str) -> list[str]:
    import deltalake

    table = deltalake.DeltaTable(folder)
    about = table.metadata()
    if about.configuration.get("delta.columnMapping.mode", "none") != "none":
        raise UnsupportedTableError(f"its files give its columns other names (column mapping). {REWRITE}")
    if "deletionVectors" in (table.protocol().reader_features or ()) and _has_deletion_vectors(table):
        raise UnsupportedTableError(
            "deletion vectors mark rows inside its files as deleted. Have Spark apply them, with "
            "REORG TABLE ... APPLY (PURGE)"
        )
    names = list(map(unquote, pa.table(table.get_add_actions())["path"].to_pylist()))
    if any(urls.scheme(name) or name.startswith("/") for name in names):
        raise UnsupportedTableError(f"it has files outside its folder, as a shallow clone does. {REWRITE}")
    if any(f"{column}=" not in unquote(name) for column in about.partition_columns for name in names):
        raise UnsupportedTableError(f"its folders are not named after its partitions. {REWRITE}")
    return names


def _has_deletion_vectors(table: Any) -> bool:
    try:
        return len(pa.table(table.deletion_vectors())) > 0
    except Exception:  # it looks for a vector's file, which the copy of the log lacks
        return True
