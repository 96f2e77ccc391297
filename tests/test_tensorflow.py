"""In a process of its own, since TensorFlow's threads do not mix with the forks of other tests."""

import pytest

from tests import programs, sets

pytestmark = pytest.mark.frameworks


def test_keras_fits_batches_whose_shapes_and_cardinality_are_set(tmp_path):
    program = """
        import keras, numpy as np, tensorflow as tf, imagedata
        from imagedata import transforms as T
        from imagedata.tensorflow import as_dataset

        dataset = imagedata.open("a.zip", transform=[T.CenterCrop((8, 12)), T.Normalize(0.5, 0.25)])
        batches = as_dataset(dataset, 16, shuffle=True)
        assert batches.element_spec == (tf.TensorSpec((None, 8, 12, 3)), tf.TensorSpec((None,), tf.int64))
        assert len(batches) == 8

        keyed = as_dataset(dataset, 16, shuffle=True, drop_last=True, fields=("images", "indices", "keys"))
        epochs = [list(keyed), list(keyed)]
        assert keyed.element_spec[0].shape == (16, 8, 12, 3) and len(epochs[0]) == 7
        assert epochs[0][0][1].numpy().tolist() != epochs[1][0][1].numpy().tolist()
        for images, indices, keys in epochs[0]:
            for image, i, key in zip(images.numpy(), indices.numpy(), keys.numpy()):
                assert np.array_equal(image.transpose(2, 0, 1), dataset[i][0]) and key.decode() == dataset.key(i)

        kept = list(as_dataset(dataset, 4, channels_last=False))
        assert np.array_equal(np.concatenate([images for images, _ in kept]), [image for image, _ in dataset])
        lines = as_dataset(dataset.with_transform(T.Resize((10, None))), 4, pad=True)
        assert lines.element_spec[0].shape.as_list() == [None, 10, None, 3]

        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax")])
        model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
        assert model.fit(batches, epochs=4, verbose=0).history["accuracy"][-1] > 0.9
    """
    sets.write_zip(tmp_path / "a.zip", sets.learnable())
    programs.python(tmp_path, program, cwd=tmp_path)


def test_tf_data_reads_what_pack_wrote_and_we_read_every_compression(tmp_path):
    program = """
        import tensorflow as tf, imagedata
        from tests import sets

        files = imagedata.pack(imagedata.open("a.zip"), "a.tfrecord", shards=2).files
        kinds = {"image": tf.string, "key": tf.string, "label": tf.int64}
        features = {name: tf.io.FixedLenFeature([], kind) for name, kind in kinds.items()}
        records = list(tf.data.TFRecordDataset(files).as_numpy_iterator())
        rows = [tf.io.parse_single_example(record, features) for record in records]
        assert {row["key"].numpy().decode(): row["image"].numpy() for row in rows} == sets.tree()
        assert [int(row["label"]) for row in rows] == [i // 4 for i in range(12)]

        for compression in ("GZIP", "ZLIB"):
            with tf.io.TFRecordWriter(compression, compression) as writer:
                for record in records:
                    writer.write(record)
            dataset = imagedata.open(compression)
            assert [sets.is_sample(image, i) for i, (image, _) in enumerate(dataset)] == [True] * 12
    """
    sets.write_zip(tmp_path / "a.zip", sets.tree())
    programs.python(tmp_path, program, cwd=tmp_path)
