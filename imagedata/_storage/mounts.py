"""ViewFS mount tables. hdfs-native's own needs a fallback link, takes HDFS alone, and lists no mounts."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._storage import urls
from imagedata._storage.base import LISTING, Storage
from imagedata._storage.hadoop_config import OTHER_DRIVER

PREFIX = "fs.viewfs.mounttable"


class MountTable:
    """Turns ``viewfs://`` URLs into those of the storages that are mounted there."""

    def __init__(self, endpoint: str, settings: Mapping[str, str]) -> None:
        prefix = f"{PREFIX}.{re.sub('^.*[/@]|:[0-9]+$', '', endpoint)}."
        user = re.sub("^.*?://|[^@]*$", "", endpoint)
        self._links: dict[str, str | None] = {}  # by path, with "" for the root. None needs Java's client.
        self._patterns: list[str] = []  # of paths that need Java's client
        for name, target in settings.items():
            kind, _, path = name.removeprefix(prefix).partition(".")
            if not name.startswith(prefix) or not kind.startswith("link"):
                continue
            if kind in ("link", "linkFallback", "linkMergeSlash"):
                self._links[path.rstrip("/")] = re.sub(
                    "^hdfs://(?!/)", lambda hdfs: hdfs[0] + user, urls.make_absolute(target)
                )
            elif kind == "linkRegex":
                self._patterns.append(re.sub(r"\(\?<(?=\w)", "(?P<", path.rpartition("#.")[2]))
            else:
                self._links["/" + path.partition("/")[2].rstrip("/")] = None
        if not self._links and not self._patterns:
            raise SourceError(
                f"{urls.for_display(endpoint)}: the configuration has no mount table {prefix}*. "
                "Check the name, and point HADOOP_CONF_DIR at the cluster's configuration."
            )

    def resolve(self, url: str) -> str:
        """The URL behind the longest mount that `url` lies in."""
        mount = path = urls.path_of(url).rstrip("/")
        while mount and mount not in self._links:
            mount = mount.rpartition("/")[0]
        target = self._links.get(mount, "")
        if (
            target is None
            or urls.scheme(target) == "viewfs"
            or any(re.search(p, path) for p in self._patterns)
        ):
            raise SourceError(
                f"{urls.for_display(url)} lies in a mount that the native client lacks. {OTHER_DRIVER}"
            )
        if not target:
            mounts = urls.for_display(", ".join(sorted(self._links)[:8]))
            raise SourceNotFoundError(
                f"{urls.for_display(url)} does not exist. The table's mounts are {mounts}."
            )
        return urls.join(target, path[len(mount) + 1 :])

    def children(self, url: str) -> Sequence[str]:
        """The names in a folder that are mounts, or lead to some."""
        folder = urls.path_of(url).rstrip("/") + "/"
        return sorted(
            {path[len(folder) :].partition("/")[0] for path in self._links if path.startswith(folder)}
        )

    def list(self, storage: Storage, url: str, depth: int) -> pa.Table:
        """List a folder that contains mounts. A mount hides any real entry of the same name."""
        names = self.children(url)
        try:
            behind = storage.list(self.resolve(url), depth=depth)
        except SourceNotFoundError:
            behind = LISTING.empty_table()
        tops = pc.replace_substring_regex(behind["name"], "(?s)/.*", "")
        tables = [behind.filter(pc.invert(pc.is_in(tops, pa.array(names, pa.large_string()))))]
        for name in names:
            if depth == 1 and self._may_be_foreign(urls.join(url, name)):
                tables.append(pa.table([[name], [True], [0], [0]], schema=LISTING))
                continue
            entry = storage.stat(urls.join(url, name))
            tables.append(pa.table([[name], [entry.is_dir], [entry.size], [entry.stamp]], schema=LISTING))
            if entry.is_dir and depth > 1 and not name.startswith("."):
                inner = storage.list(entry.url, depth=depth - 1)
                head, nothing = (pa.scalar(text, pa.large_string()) for text in (f"{name}/", ""))
                paths = pc.binary_join_element_wise(head, inner["name"], nothing)
                tables.append(inner.set_column(0, LISTING.field("name"), paths))
        return pa.concat_tables(tables).combine_chunks()

    def _may_be_foreign(self, url: str) -> bool:
        """Whether a mount lies outside HDFS and this machine, so that describing it might need a login."""
        target = self._links.get(urls.path_of(url), "")
        return target is None or urls.scheme(target) not in ("", "hdfs")
