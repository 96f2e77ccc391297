"""Shortens the start and the end of each program that tests/programs.py starts, and of that program's workers."""

import atexit
import gc
import sys

# Spark gives its workers a zip of the installed pyspark, which each of them would compile again.
sys.path[:] = [entry for entry in sys.path if not entry.endswith("/pyspark.zip")]

# The garbage collector takes a third of a program that only imports torch, most of that at the exit.
gc.set_threshold(100_000)


@atexit.register
def _skip_last_collections():
    if "torch" in sys.modules:  # all other programs end as they do for users
        gc.freeze()
