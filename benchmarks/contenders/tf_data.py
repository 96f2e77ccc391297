"""TensorFlow's input pipeline on a TFRecord file. It gives channels last."""

import numpy as np
import tensorflow as tf

from benchmarks.tasks import MEAN, STD, Epoch, Task

tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)

_FEATURES = {"image": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}


def _train(data: tf.Tensor, antialias: bool) -> tf.Tensor:
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(data),
        tf.zeros((0, 0, 4)),
        min_object_covered=0,
        aspect_ratio_range=(3 / 4, 4 / 3),
        area_range=(0.08, 1),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    image = tf.io.decode_and_crop_jpeg(data, tf.concat([begin[:2], size[:2]], 0), channels=3)
    return tf.image.random_flip_left_right(tf.image.resize(image, (224, 224), antialias=antialias))


def _eval(data: tf.Tensor, antialias: bool) -> tf.Tensor:
    """Decodes only the centre, as TensorFlow's own ImageNet models do."""
    sides = tf.io.extract_jpeg_shape(data)[:2]
    side = tf.reduce_min(sides) * 224 // 256
    image = tf.io.decode_and_crop_jpeg(
        data, tf.concat([(sides - side + 1) // 2, [side, side]], 0), channels=3
    )
    return tf.image.resize(image, (224, 224), antialias=antialias)


def records(source: str, task: Task, antialias: bool = True) -> Epoch:
    def sample(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        fields = tf.io.parse_single_example(record, _FEATURES)
        if task is Task.RAW:
            return tf.cast(tf.io.decode_jpeg(fields["image"], channels=3), tf.float32), fields["label"]
        image = (_train if task is Task.TRAIN else _eval)(fields["image"], antialias)
        return (image - mean) * scale, fields["label"]

    # Whole planes, since broadcasting over three channels is slow.
    mean, scale = (
        np.full((224, 224, 3), each, np.float32)
        for each in (np.multiply(MEAN, 255), 1 / np.multiply(STD, 255))
    )
    dataset = tf.data.TFRecordDataset(source)
    dataset = dataset.shuffle(1000) if task.random else dataset
    return dataset.map(sample).batch(task.batch).__iter__
