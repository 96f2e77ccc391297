"""What the commands ask about masks and boxes, without decoding their images."""

import collections
import hashlib

import numpy as np

from imagedata._dataset import Pipeline
from imagedata._errors import SampleError
from imagedata._formats import Payload
from imagedata._images import StoredBoxes, StoredTarget
from imagedata._images.masks import Mask
from imagedata._images.reading import read_header
from imagedata._images.source import stored_source

_SLACK = 1.001  # pixels, by which tools that count from 0 and from 1 differ


def check_target(pipeline: Pipeline, payload: Payload, target: StoredTarget) -> tuple[bytes, str | None]:
    """A digest of the mask or boxes, and any box that will be cut or dropped. Raises SampleError if they are bad."""
    limits = pipeline.samples.limits
    image = stored_source(payload, read_header(payload, limits), None, pipeline.decoder.exif, False)
    if isinstance(loaded := target.load(image, limits), Mask):
        return hashlib.sha256(loaded.values.tobytes()).digest(), None
    digest = hashlib.sha256(loaded.corners.tobytes() + loaded.stored.per_box["labels"].tobytes()).digest()
    _, height, width = image.shape
    x0, y0, x1, y1 = loaded.corners.T
    outside = (np.minimum(x0, y0) < -_SLACK) | (x1 > width + _SLACK) | (y1 > height + _SLACK)
    if not (wrong := outside | (x1 <= x0) | (y1 <= y0)).any():
        return digest, None
    corners = ", ".join(f"{corner:g}" for corner in loaded.corners[wrong.argmax()])
    fault = f"reaches outside its {width} x {height} pixels" if outside[wrong.argmax()] else "has no area"
    return digest, f"the box ({corners}) {fault}"


def count_values(values: np.ndarray) -> collections.Counter[float]:
    distinct, counts = np.unique(values, return_counts=True)
    return collections.Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def count_boxes(pipeline: Pipeline) -> collections.Counter[float]:
    """Count the boxes of the whole view by class. No image is read, since all boxes are in the index."""
    labels = [np.empty(0, np.int64)]
    for sample_id in pipeline.to_sample_ids(np.arange(pipeline.count)).tolist():
        try:
            target = pipeline.samples.target(sample_id, None)
        except SampleError:
            continue
        assert isinstance(target, StoredBoxes)
        labels.append(target.per_box["labels"])
    return count_values(np.concatenate(labels))
