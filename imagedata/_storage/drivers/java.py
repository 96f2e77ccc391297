"""Finds the three things that libhdfs needs, and names the one that is missing."""

import ctypes
import glob
import os
import re
import shutil
import subprocess

from imagedata._errors import SourceError
from imagedata._storage import hadoop_config

_NATIVE = "Or leave the driver out: the default one needs no Java."


def prepare() -> None:
    """Set this process's environment up for pyarrow's HadoopFileSystem."""
    _load_java()
    _load_libhdfs()
    os.environ["CLASSPATH"] = _find_class_path()
    # The JVM would take a quarter of the node's memory, and leave a file in /tmp when it is killed.
    flags = ["-Xmx1g", "-XX:-UsePerfData"]
    if krb5 := os.environ.get("KRB5_CONFIG"):
        flags.append(f"-Djava.security.krb5.conf={krb5}")
    os.environ["LIBHDFS_OPTS"] = " ".join([*flags, os.environ.get("LIBHDFS_OPTS", "")]).strip()


def _load_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not home and (java := shutil.which("java")):
        home = os.path.dirname(os.path.dirname(os.path.realpath(java)))
    found = glob.glob(f"{glob.escape(home)}/**/server/libjvm.so", recursive=True) if home else []
    if not home or not found:
        cause = f"{home} holds no libjvm.so" if home else "none was found"
        raise SourceError(f"driver='libhdfs' needs Java, and {cause}. Set JAVA_HOME. {_NATIVE}")
    os.environ["JAVA_HOME"] = home
    ctypes.CDLL(found[0], ctypes.RTLD_GLOBAL)


def _load_libhdfs() -> None:
    folder, home = os.environ.get("ARROW_LIBHDFS_DIR"), os.environ.get("HADOOP_HOME")
    if not folder and home and os.path.exists(f"{home}/lib/native/libhdfs.so"):
        folder = f"{home}/lib/native"
    try:
        ctypes.CDLL(os.path.join(folder or "", "libhdfs.so"))
    except OSError as error:
        raise SourceError(
            f"driver='libhdfs' cannot load libhdfs.so ({error}). "
            f"Set ARROW_LIBHDFS_DIR to its folder, or set HADOOP_HOME. {_NATIVE}"
        ) from None


def _find_class_path() -> str:
    entries = _expand_wildcards(os.environ.get("CLASSPATH", ""))
    home = os.environ.get("HADOOP_HOME")
    if not _has_hdfs(entries) and (hadoop := shutil.which("hadoop", path=home and f"{home}/bin")):
        entries += _expand_wildcards(
            subprocess.run([hadoop, "classpath"], capture_output=True, text=True).stdout
        )
    if not _has_hdfs(entries):
        raise SourceError(
            "driver='libhdfs' finds no Hadoop jars on the class path. "
            f"Set HADOOP_HOME, or CLASSPATH to the output of `hadoop classpath`. {_NATIVE}"
        )
    return ":".join(filter(None, [hadoop_config.find_folder(), *entries]))


def _expand_wildcards(class_path: str) -> list[str]:
    """A JVM that is started as a library does not expand ``*`` itself."""
    return [
        path
        for entry in class_path.strip().split(":")
        for path in (sorted(glob.glob(f"{glob.escape(entry[:-1])}*.jar")) if entry.endswith("*") else [entry])
    ]


def _has_hdfs(entries: list[str]) -> bool:
    return any(re.match("hadoop-(hdfs|client-api)", os.path.basename(entry)) for entry in entries)
