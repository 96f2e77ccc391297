"""The committed files of Spark's streaming file sink.

Its log has a file for each batch: the line ``v1``, and a JSON object for each file that the batch wrote. One that ends
in ``.compact`` also holds all batches before it.
"""

import json
import re
from urllib.parse import unquote

from imagedata._source.context import ReadContext
from imagedata._source.scanning import map_files
from imagedata._source.tables.base import read_file, translate_errors
from imagedata._storage import urls

LOG = "_spark_metadata"


def list_live_files(context: ReadContext, top: str) -> list[str]:
    log = urls.join(top, LOG)
    names = context.storage.list(log, depth=1)["name"].to_pylist()
    batches = {
        name: int(name.partition(".")[0]) for name in names if re.fullmatch(r"[0-9]+(\.compact)?", name)
    }
    start = max((number for name, number in batches.items() if name.endswith(".compact")), default=0)
    wanted = [urls.join(log, name) for name, number in batches.items() if number >= start]
    with translate_errors(top, "Spark's streaming sink"):
        found = map_files(lambda url: _parse_batch(read_file(context, url)), wanted)
    own = re.sub(r"^.*/[^/=]*/", "", f"{top}/")  # its own name may look like a partition
    return [name.removeprefix(own) for batch in found for name in batch]


def _parse_batch(content: bytes) -> list[str]:
    version, *lines = content.decode().splitlines()
    if version != "v1":
        raise ValueError(f"a batch starts with {version[:20]!r}")
    # The paths are those of the time of writing, so only the partitions and the file's name count.
    paths = (unquote(entry["path"]) for entry in map(json.loads, lines) if entry["action"] == "add")
    return [re.sub(r"^.*?/((?:[^/]*=[^/]*/)*[^/]+)$", r"\1", path) for path in paths]
