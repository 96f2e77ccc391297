"""Our Loader as a ``tf.data.Dataset``."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from imagedata._dataset import Skipper
from imagedata._errors import ArgumentError
from imagedata._loader import Loader
from imagedata._sampling import Sharding

__all__ = ["as_dataset"]


def as_dataset(
    dataset: Any, batch_size: int, *, channels_last: bool = True, **options: Any
) -> "tf.data.Dataset":
    """Batches with their shapes and cardinality set, as Keras' ``fit`` takes them. Each pass is a new epoch.

    Args:
        dataset: What `imagedata.open` gave.
        batch_size: Samples per batch.
        channels_last: Give NHWC. Otherwise NCHW.
        options: Those of `imagedata.Loader`, such as `shuffle`, `pad` and `fields`.
    """
    if options.get("batch_transform") is not None:
        raise ArgumentError(
            "as_dataset cannot declare what a batch_transform gives. Call map() on its result instead."
        )
    return _Loader(dataset, batch_size, channels_last=channels_last, **options).to_tf_data()


class _Loader(Loader):
    def _replaces_bad_samples(self, sharding: Sharding) -> bool:
        return True  # so that the cardinality holds

    def to_tf_data(self) -> "tf.data.Dataset":
        pipeline = self._pipeline
        channels_last = self._channels_last
        if not pipeline.count:
            raise ArgumentError("as_dataset needs a dataset with at least one sample")
        image, label = pipeline.make_pair(Skipper(pipeline).fetch([0], [0])[0])
        if isinstance(label, dict) and "labels" in self._fields:
            raise ArgumentError(
                "as_dataset cannot give boxes, whose number differs from image to image. Use imagedata.Loader, and pad "
                "them as your model needs."
            )
        if isinstance(image, tuple):
            raise ArgumentError(
                "as_dataset needs steps that give one image for each sample. Use imagedata.Loader."
            )
        self._schedule.require_stated_sharding()  # now, since TensorFlow would wrap the error of a pass in its own
        rows = self.batch_size if self._schedule.options.drop_last else None
        channels, height, width = self._image_shape(image := np.asarray(image))
        specs = {
            "images": tf.TensorSpec(
                (rows, height, width, channels) if channels_last else (rows, channels, height, width),
                image.dtype,
            ),
            "indices": tf.TensorSpec((rows,), tf.int64),
            "keys": tf.TensorSpec((rows,), tf.string),
            **dict.fromkeys(("sizes", "original_sizes", "crop_offsets"), tf.TensorSpec((rows, 2), tf.int64)),
            "matrices": tf.TensorSpec((rows, 3, 3), tf.float32),
        }
        if "labels" in self._fields:
            shape = (height, width) if pipeline.samples.schema.annotations else np.shape(label)
            specs["labels"] = tf.TensorSpec(
                (rows, *shape), tf.string if isinstance(label, str) else label.dtype
            )

        def as_batch(values: Iterable[Any]) -> Any:
            keys = self._dict_keys
            return tuple(values) if keys is None else dict(zip(keys, values, strict=True))

        def batches() -> Iterator[Any]:
            for batch in self:
                yield as_batch(
                    field.transpose(0, 2, 3, 1) if channels_last and name == "images" else field
                    for name, field in zip(
                        self._fields, batch.values() if isinstance(batch, dict) else batch, strict=True
                    )
                )

        signature = as_batch(
            specs[name] if name in specs else self._column_spec(name, rows) for name in self._fields
        )
        result = tf.data.Dataset.from_generator(batches, output_signature=signature)
        return result.apply(tf.data.experimental.assert_cardinality(len(self)))

    def _column_spec(self, name: str, rows: int | None) -> "tf.TensorSpec":
        column = self._pipeline.samples.whole_column(name, "fields")
        first = self._pipeline.samples.column(name, np.arange(1))
        if first.dtype.kind in "buif":
            return tf.TensorSpec((rows, *first.shape[1:]), first.dtype)
        if column.null_count or not isinstance(first[0], str | bytes):
            raise ArgumentError(
                f"the column {name!r} has gaps or lists that no tensor holds. Leave it out of fields."
            )
        return tf.TensorSpec((rows,), tf.string)

    def _image_shape(self, first: np.ndarray) -> list[int | None]:
        """The first image's shape, less the sides that may vary from batch to batch."""
        if first.ndim != 3:
            raise ArgumentError(
                f"as_dataset needs steps that give one CHW image, not the shape {first.shape}"
            )
        shape: list[int | None] = list(first.shape)
        if isinstance(self._pad, tuple):
            shape[1:] = self._pad
        elif self._pad or self.batch_size == 1 or self._schedule.options.groups is not None:
            plans = [self._planned_shape(first.shape[0], size) for size in ((1500, 2100), (2300, 1100))]
            shape[1:] = [a if a == b else None for a, b in zip(*plans, strict=True)]
        return shape

    def _planned_shape(self, channels: int, size: tuple[int, int]) -> tuple[int | None, ...]:
        shape = self._pipeline.decoder_of(0).planned_shape((channels, *size))
        return shape[1:] if shape else (None, None)
