"""Import Chainer 7 on today's NumPy and setuptools."""

import importlib
import importlib.util
import sys
import types
from typing import Any

import numpy as np


def _import() -> Any:
    if "chainer" in sys.modules:
        return sys.modules["chainer"]
    if importlib.util.find_spec("chainer") is None:
        raise ModuleNotFoundError(
            'Chainer is not installed. Run: pip install "setuptools<81" wheel && '
            "pip install --no-build-isolation chainer",
            name="chainer",
        )
    # This module only warns of old installations, and needs numpy.distutils and pkg_resources to do so.
    check = sys.modules["chainer._environment_check"] = types.ModuleType("chainer._environment_check")
    vars(check)["check"] = lambda: None
    vars(np)["sctypes"] = {"int": [np.int8, np.int16, np.int32, np.int64]}  # read once, during the import
    try:
        return importlib.import_module("chainer")
    finally:
        del vars(np)["sctypes"]


chainer = _import()
