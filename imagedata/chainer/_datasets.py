"""The script's five classes: pixels as stored, float32 from 0 to 255, CHW, and a 0-d int32 label."""

import logging
import multiprocessing
import os
import threading
from typing import Any, SupportsIndex

import numpy as np

from imagedata import _opening
from imagedata._dataset import Adapter
from imagedata._errors import Error
from imagedata.chainer._hdfs import resolve_root
from imagedata.chainer._importing import chainer

_log = logging.getLogger("imagedata")


class ChainerDataset(Adapter):
    """`options` are those of `imagedata.open`."""

    _local = False
    _under = ""

    def _open(self, listed: Any, root: Any, dtype: Any, options: dict[str, Any]) -> None:
        source, options = resolve_root(root, {"mode": None} | options, local=self._local)
        adapter = _opening.AdapterOptions(walk="never", under=self._under)
        self.dataset = _opening.open(
            source, listed, dtype=chainer.get_dtype(dtype), **options, _adapter=adapter
        )

    def get_example(self, i: SupportsIndex) -> Any:
        try:
            return self._make_example(*self.dataset[i])
        except Error as error:
            # MultiprocessIterator hangs when a worker raises, and the log is all that its user gets.
            if multiprocessing.parent_process() or threading.current_thread() is not threading.main_thread():
                _log.error("%s", error)
            raise

    def _make_example(self, image: Any, label: Any) -> Any:
        raise NotImplementedError

    def finalize(self) -> None:
        """End the connections. Reading again makes new ones."""
        self.dataset.close()


class ImageDataset(ChainerDataset, chainer.datasets.ImageDataset):
    """Images at `paths` (a list file, or a sequence) under the folder `root`, which is never walked."""

    def __init__(self, paths: Any, root: Any = ".", dtype: Any = np.float32, **options: Any) -> None:
        self._open(paths, root, dtype, {"label_field": []} | options)

    def _make_example(self, image: Any, label: Any) -> Any:
        return image


class LabeledImageDataset(ChainerDataset, chainer.datasets.LabeledImageDataset):
    """(image, label) for `pairs` (a list file, or a sequence) under the folder `root`, which is never walked."""

    def __init__(
        self, pairs: Any, root: Any, dtype: Any = np.float32, label_dtype: Any = np.int32, **options: Any
    ) -> None:
        is_table = hasattr(pairs, "itertuples") or hasattr(pairs, "__arrow_c_stream__")
        has_targets = any(options.get(name) for name in ("masks", "mask_field", "boxes"))
        if not (is_table or has_targets or isinstance(pairs, str | os.PathLike) or label_dtype is str):
            pairs = [(path, _parse_label(label)) for path, label in pairs]
        self._label_dtype = label_dtype
        self._open(pairs, root, dtype, options | {"label_dtype": str if label_dtype is str else None})
        self._require_labels()

    def _make_example(self, image: Any, label: Any) -> Any:
        return image, label if isinstance(label, dict | tuple) else np.array(label, self._label_dtype)


def _parse_label(label: Any) -> Any:
    """NumPy, and so the script, takes the text "3" for the label 3."""
    return int(label) if isinstance(label, str) and label.strip().removeprefix("-").isdecimal() else label


class ZippedImageDataset(ImageDataset):
    """Images at `paths` in the zip `root`."""


class ZippedLabeledImageDataset(LabeledImageDataset):
    """(image, label) for `pairs` in the zip `root`: under ``ILSVRC2012/``, another top folder, or none."""

    _under = "ILSVRC2012/"


class ZippedLabeledImageDataset2(ZippedLabeledImageDataset):
    """The same, but a `root` without a scheme is local even after `setup_hdfs`."""

    _local = True
