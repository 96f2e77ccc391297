"""imagedata as a tf.data.Dataset."""

import benchmarks.contenders.tf_data  # noqa: F401  (it limits TensorFlow's threads)
from benchmarks.contenders.ours import opened
from benchmarks.tasks import Epoch, Task
from imagedata.tensorflow import as_dataset


def dataset(source: str, task: Task) -> Epoch:
    return as_dataset(opened(source, task), task.batch, shuffle=task.random, threads=1).__iter__
