"""The HDFS that roots without a scheme are in."""

import getpass
import os
import posixpath
from typing import Any, NamedTuple

from imagedata._storage import urls


class _Cluster(NamedTuple):
    url: str
    user: str | None


_cluster: _Cluster | None = None


def setup_hdfs(host: str | None, port: int | None, user: str | None = None) -> None:
    """From now on, a dataset's root without a scheme is a path in this HDFS.

    The host "default" means the cluster of HADOOP_CONF_DIR, and port 0 a name service. Datasets connect by
    themselves in every process, so workers need not call this.
    """
    global _cluster
    authority = "" if host in (None, "default") else str(host).removeprefix("hdfs://").rstrip("/")
    _cluster = _Cluster(f"hdfs://{authority}:{port}" if authority and port else f"hdfs://{authority}", user)


def resolve_root(root: Any, options: dict[str, Any], *, local: bool) -> tuple[Any, dict[str, Any]]:
    """The source and the options for ``open``, as `setup_hdfs` makes them."""
    if _cluster is None or not isinstance(root, str | os.PathLike):
        return root, options
    root, given = os.fspath(root), options.get("storage_options") or {}
    if not urls.scheme(root) and not root.startswith("file:") and not local:
        user = given.get("user") or _cluster.user or os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
        root = _cluster.url + posixpath.normpath(posixpath.join("/user", user, root))
    elif root.startswith("hdfs:///"):
        root = _cluster.url + root.removeprefix("hdfs://")
    if _cluster.user and urls.scheme(root) == "hdfs":
        options = options | {"storage_options": {"user": _cluster.user} | dict(given)}
    return root, options
