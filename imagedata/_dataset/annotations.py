"""A sample's objects as they are stored."""

from typing import Any

import numpy as np

from imagedata._dataset.pipeline import Pipeline
from imagedata._dataset.sizes import find_size
from imagedata._errors import ArgumentError, SampleError
from imagedata._images.source import array_source


def find_objects(pipeline: Pipeline, i: int) -> dict[str, Any]:
    """Where the annotation states no size, as YOLO's does not, the image's header is read for it."""
    part, sample_id = pipeline.samples.find(i)
    if not (field := next((each for each in pipeline.schemas[part].targets if each.has_boxes), None)):
        raise ArgumentError(f"{pipeline.samples.name} was opened without objects. Pass boxes= to open.")
    try:
        stated = field.find_sizes(np.array([sample_id]))
        size = stated[0].tolist() if stated is not None and stated.all() else find_size(pipeline, i)
        image = array_source(np.broadcast_to(np.uint8(0), (1, *size)))
        objects: Any = field.load(sample_id, None, image)
        return objects.follow_ops([]).finish(lambda *_: None)
    except SampleError as error:
        raise pipeline.add_sample_name(i, error) from None
