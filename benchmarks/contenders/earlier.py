"""Another version of imagedata, from a checkout whose kernel is built."""

import importlib
import os
import sys
from typing import Any

from benchmarks.race import find_maker
from benchmarks.tasks import Epoch, Task


def version(source: str, task: Task, checkout: str, maker: str, options: dict[str, Any]) -> Epoch:
    """One of our makers on that version, with a store of its own."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "imagedata"]:
        del sys.modules[name]
    sys.path.insert(0, checkout)
    assert str(importlib.import_module("imagedata").__file__).startswith(checkout)
    os.environ["IMAGEDATA_CACHE_DIR"] += "/earlier"
    return find_maker(maker)(source, task, **options)
