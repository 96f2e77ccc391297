"""Each image's height and width, without decoding it."""

import contextlib

import numpy as np

from imagedata._dataset import columns, headers
from imagedata._dataset.indexed_source import IndexedSource
from imagedata._dataset.pipeline import Pipeline
from imagedata._errors import SampleError


def find_sizes(pipeline: Pipeline) -> np.ndarray:
    """After the EXIF turn, if that is applied. An image without a readable header has zeros, if it may be skipped."""
    sizes = np.zeros((pipeline.count, 2), np.int32)
    for part, positions, sample_ids in pipeline.samples.group(np.arange(pipeline.count)):
        source = pipeline.samples.sources[part]
        found = _find_stated_sizes(source, sample_ids)
        if len(unknown := np.flatnonzero(found.min(1, initial=1) < 1)):
            stored = headers.read_sizes(source, sample_ids[unknown].astype(np.int64))
            is_turned = (stored[:, 2:] > 4) & pipeline.decoders[part].exif
            found[unknown] = np.where(is_turned, stored[:, 1::-1], stored[:, :2])
        sizes[slice(None) if isinstance(positions, range) else positions] = found
    for i in np.flatnonzero(sizes[:, 0] < 1).tolist():  # they are tried again, to learn the cause
        try:
            sizes[i] = find_size(pipeline, i)
        except SampleError as error:
            pipeline.handle_bad_sample(i, error)
    return sizes


def find_size(pipeline: Pipeline, i: int) -> tuple[int, ...]:
    """From one image's header. A SampleError gives only the cause."""
    (part, sample_id), decoder = pipeline.samples.find(i), pipeline.decoder_of(i)
    reader, rows = pipeline.samples.schemas[part].images
    if size := headers.peek_sizes(reader, [rows.item(sample_id)])[0]:
        return size[1::-1] if decoder.exif and size[2] > 4 else size[:2]
    payload, _ = pipeline.extract(pipeline.read_out_of_order([i]).data[0])
    return decoder.describe_source(payload).shape[1:]


def _find_stated_sizes(source: IndexedSource, sample_ids: np.ndarray) -> np.ndarray:
    """Those of the annotations, or else of the set's own columns. Zeros stand for what is not stated."""
    for field in source.schema.targets:
        if (stated := field.find_sizes(sample_ids)) is not None and stated.any():
            return stated.astype(np.int32)
    names = {name.lower(): name for name in source.column_names}
    with contextlib.suppress(KeyError, ValueError, TypeError):
        sides = [
            columns.to_numpy(source.column(names[side], "name"))[sample_ids] for side in ("height", "width")
        ]
        stated = np.nan_to_num(np.column_stack(sides).astype(np.float32))
        if ((stated % 1 == 0) & (stated < 1 << 24)).all():  # fractions would be the sizes of something else
            return stated.astype(np.int32)
    return np.zeros((len(sample_ids), 2), np.int32)
