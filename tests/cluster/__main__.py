"""Start the tests' HDFS cluster, to try things on."""

import argparse
import contextlib
import signal
from pathlib import Path

from tests.cluster.hadoop import running_hdfs


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.cluster", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders to copy into /data")
    paths = parser.parse_args().paths
    if missing := [path for path in paths if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), running_hdfs() as cluster:
        print(cluster.url)
        for path in paths:
            print(cluster.put(path, f"/data/{path.resolve().name}"))
        print(f"For hdfs:/// URLs: export HADOOP_CONF_DIR={cluster.conf_dir}")
        print("Ctrl-C stops the cluster and deletes its data.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
