"""Run users' programs in processes of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.cluster.daemon import SHORT_LIVED_JVM

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
PYTHONPATH = f"{ROOT}:{ROOT}/tests/startup"


def environment(**more):
    return os.environ | {"PYTHONPATH": PYTHONPATH, "OMP_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "2"} | more


def run(*command, code=0, cwd=None, **variables):
    command = [str(part) for part in command]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=280, cwd=cwd, env=environment(**variables)
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def script(folder, source):
    path = folder / "program.py"
    path.write_text(textwrap.dedent(source))
    return path


def python(folder, source, *arguments, **options):
    return run(sys.executable, script(folder, source), *arguments, **options)


SPARK = {
    "PYSPARK_PYTHON": sys.executable,
    "PYTHONPATH": PYTHONPATH,
    "SPARK_SUBMIT_OPTS": " ".join(SHORT_LIVED_JVM),
    "PYSPARK_SUBMIT_ARGS": "--master local[2] --conf spark.ui.enabled=false --conf spark.sql.shuffle.partitions=2 "
    "--conf spark.driver.host=127.0.0.1 --conf spark.hadoop.dfs.replication=1 pyspark-shell",
}
