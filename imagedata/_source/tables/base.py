"""What the readers of tables' logs have in common."""

import contextlib
from collections.abc import Callable, Iterator

import pyarrow as pa

from imagedata._errors import Error, SourceError, printable
from imagedata._index import as_arrow, digest, load_or_build
from imagedata._source.context import ReadContext
from imagedata._storage import TO_END, UNKNOWN, Span, urls

REWRITE = "Read the table with Spark or its own library, and write its rows as plain Parquet"


class UnsupportedTableError(Exception):
    """The table's files alone do not give its rows. The argument says why, and what to do."""


def read_file(context: ReadContext, url: str) -> bytes:
    limits = context.options.limits
    (data,) = context.storage.read([Span(url, UNKNOWN, UNKNOWN, 0, TO_END)], most=limits.member_bytes + 1)
    limits.check("member_bytes", len(data), "it has {:,} bytes or more", urls.for_display(url))
    return bytes(data)


def load_or_list(context: ReadContext, version: object, list_files: Callable[[], list[str]]) -> list[str]:
    """A table's live files, saved under the `version` of its log, so that a later ``open`` needs no library."""
    table = load_or_build(
        digest("live files", version), lambda: pa.table({"name": as_arrow(list_files())}), context.store
    )
    return table["name"].to_pylist()


@contextlib.contextmanager
def translate_errors(top: str, kind: str) -> Iterator[None]:
    where = f"{urls.for_display(top)} is a table ({kind})"
    try:
        yield
    except Error:
        raise
    except ImportError as error:
        raise SourceError(
            f"{where}, which needs {error.name}: pip install 'hdfs-imagedata[{kind.lower()}]'"
        ) from None
    except UnsupportedTableError as error:
        raise SourceError(f"{where}, but {error}.") from None
    except Exception as error:  # each library has errors of its own, also for features that it lacks
        cause = printable(str(error)[:300])
        raise SourceError(
            f"{where}, whose log cannot be read ({cause}). Copy it again. {REWRITE}, if that does not help."
        ) from None
