"""Train a line reader on records of varying width with text labels.

    python examples/ocr_tensorflow.py hdfs://namenode:8020/data/lines.tfrecords

The records may hold raw pixels (height, width, depth, image_raw, label) or encoded images.
"""

import argparse

import keras
import tensorflow as tf

import imagedata.tensorflow
from imagedata import transforms as T

HEIGHT = 16
WIDTHS = 16  # pixels by which the resized lines of one batch may differ
STRIDE = 2  # pixels per output step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="anything that imagedata.open takes")
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    steps = [T.Resize((HEIGHT, None)), T.Normalize(0.5, 0.5)]  # a fixed height, in proportion
    lines = imagedata.open(args.source, mode="L", label_dtype=str, transform=steps)
    fields = ("images", "labels", "sizes")
    heights, widths = lines.sizes.T
    groups = widths * HEIGHT // heights // WIDTHS  # so that little of a batch is padding
    batches = imagedata.tensorflow.as_dataset(lines, 16, shuffle=True, groups=groups, pad=True, fields=fields)

    alphabet = keras.layers.StringLookup(vocabulary=sorted(set("".join(lines.labels))))  # 0 is CTC's blank
    model = keras.Sequential(
        [
            keras.Input((HEIGHT, None, 1)),
            keras.layers.Conv2D(32, 5, STRIDE, padding="same", activation="relu"),
            keras.layers.Permute((2, 1, 3)),
            keras.layers.Reshape((-1, 32 * HEIGHT // STRIDE)),
            keras.layers.Conv1D(64, 3, padding="same", activation="relu"),
            keras.layers.Dense(alphabet.vocabulary_size()),
        ]
    )
    optimizer = keras.optimizers.Adam(0.003)

    @tf.function(input_signature=batches.element_spec)
    def step(images: tf.Tensor, texts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        letters = tf.cast(alphabet(tf.strings.unicode_split(texts, "UTF-8")), tf.int32)
        true_steps = tf.cast(sizes[:, 1] + STRIDE - 1, tf.int32) // STRIDE  # the padding must not count
        with tf.GradientTape() as tape:
            losses = tf.nn.ctc_loss(
                letters.to_sparse(), model(images), None, true_steps, False, blank_index=0
            )
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    for epoch in range(args.epochs):
        print(f"epoch {epoch}: loss {tf.reduce_mean([step(*batch) for batch in batches]):.3f}")
    print(lines.stats())


if __name__ == "__main__":
    main()
