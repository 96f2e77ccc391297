"""Which storage serves which scheme."""

import os
import re

from imagedata._errors import SourceError
from imagedata._stats import Counters
from imagedata._storage import hadoop_config, mounts
from imagedata._storage.base import Storage
from imagedata._storage.local import LocalStorage
from imagedata._storage.memory import MemoryStorage
from imagedata._storage.options import StorageOptions
from imagedata._storage.remote import RemoteStorage
from imagedata._storage.urls import endpoint, for_display, path_of, scheme
from imagedata._storage.wire import Setup

# Classes in drivers/, by name because only client processes import them.
_HDFS_DRIVERS = {"native": "native:Native", "libhdfs": "libhdfs:Libhdfs"}
_OTHER_DRIVERS = {
    "http": "http:Http",
    "https": "http:Http",
    "webhdfs": "webhdfs:WebHdfs",
    "hf": "hugging_face:HuggingFace",
    "sftp": "sftp:Sftp",
    "ssh": "sftp:Sftp",
    "ftp": "ftp:Ftp",
}
_ANY_OTHER = "any_fsspec:AnyFsspec"

_HDFS_SCHEMES = ("hdfs", "viewfs")
_CORES_PER_PROCESS = 4  # one client process reads about as fast as that many cores decode


def make_storage(name: str, options: StorageOptions, counters: Counters) -> Storage:
    """The storage for the endpoint `name`."""
    if not name:
        return LocalStorage()
    if scheme(name) == "memory":
        return MemoryStorage()
    processes = max(len(os.sched_getaffinity(0)) // _CORES_PER_PROCESS, 1)
    if (kind := scheme(name)) in _HDFS_SCHEMES:
        values = options.for_hdfs(name)
        if values["driver"] == "libhdfs":
            processes = 1  # a JVM takes hundreds of megabytes
        setup = Setup(
            _HDFS_DRIVERS[values["driver"]],
            endpoint(add_default_cluster(f"{name}/", options)),
            values,
            processes,
        )
    else:
        if kind in ("sftp", "ssh", "ftp"):
            processes = 1  # each would log in several times
        setup = Setup(_OTHER_DRIVERS.get(kind, _ANY_OTHER), name, options.for_fsspec(name), processes)
    return RemoteStorage(setup, options.timeout, counters)


def load_mount_table(name: str, options: StorageOptions) -> mounts.MountTable | None:
    """The table of a ``viewfs://`` endpoint, unless Hadoop's own client is to read it."""
    if (values := options.for_hdfs())["driver"] == "libhdfs":
        return None
    return mounts.MountTable(
        endpoint(add_default_cluster(f"{name}/", options)), hadoop_config.load(values["config"])
    )


def add_default_cluster(url: str, options: StorageOptions) -> str:
    """The URL with the default cluster in place of none."""
    if scheme(url) not in _HDFS_SCHEMES or not endpoint(url).endswith("://"):
        return url
    settings = hadoop_config.load(options.for_hdfs()["config"])
    default = settings.get("fs.defaultFS", "")
    table = settings.get(f"{mounts.PREFIX}.default.name.key", "default")
    if re.fullmatch("viewfs:/*", default) or (
        scheme(url) == "viewfs" != scheme(default)
        and any(name.startswith(f"{mounts.PREFIX}.{table}.") for name in settings)
    ):
        default = f"viewfs://{table}"
    if scheme(default) not in _HDFS_SCHEMES or endpoint(default).endswith("://"):
        folder = hadoop_config.find_folder()
        cause = f"fs.defaultFS in {folder} names none either" if folder else "HADOOP_CONF_DIR is not set"
        raise SourceError(
            f"{for_display(url)} names no cluster, and {cause}. "
            "Write hdfs://host:port/..., or point HADOOP_CONF_DIR at the cluster's configuration."
        )
    return endpoint(default) + path_of(url)
