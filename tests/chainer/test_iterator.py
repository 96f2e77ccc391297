import numpy as np
import pytest

import imagedata.chainer
from imagedata.chainer._importing import chainer
from tests import sets

pytestmark = pytest.mark.frameworks


@pytest.fixture
def dataset(tmp_path):
    members = sets.tree(10)
    return imagedata.open(
        sets.write_zip(tmp_path / "a.zip", members), [(key, i) for i, key in enumerate(members)]
    )


def step(iterator):
    images, labels = chainer.dataset.concat_examples(next(iterator))
    assert (all(map(sets.is_sample, images, labels)), labels.dtype) == (True, np.int32)
    return (
        labels.tolist(),
        iterator.epoch,
        iterator.is_new_epoch,
        iterator.epoch_detail,
        iterator.previous_epoch_detail,
    )


def test_epochs_are_counted_as_by_serial_iterator(dataset):
    ours = imagedata.chainer.Iterator(dataset, 4, repeat=False, shuffle=False)
    for _ in range(2):
        theirs = chainer.iterators.SerialIterator(
            [(image, np.int32(i)) for image, i in dataset], 4, False, False
        )
        assert [step(ours) for _ in range(3)] == [step(theirs) for _ in range(3)]
        assert list(ours) == []
        ours.reset()


@pytest.mark.parametrize("taken", range(5))
@pytest.mark.parametrize("groups", [None, [0, 1] * 5])
def test_a_snapshot_resumes_where_it_was(tmp_path, dataset, taken, groups):
    first, second = (imagedata.chainer.Iterator(dataset, 4, seed=seed, groups=groups) for seed in (1, 2))
    for _ in range(taken):
        step(first)
    step(second)
    chainer.serializers.save_npz(tmp_path / "snapshot.npz", first)
    chainer.serializers.load_npz(tmp_path / "snapshot.npz", second)
    assert (second.is_new_epoch, second.previous_epoch_detail) == (
        first.is_new_epoch,
        first.previous_epoch_detail,
    )
    assert [step(second) for _ in range(5)] == [step(first) for _ in range(5)]


def test_a_part_from_split_dataset(dataset):
    part = chainer.datasets.split_dataset(chainer.datasets.split_dataset_random(dataset, 8, seed=0)[0], 3)[1]
    assert step(imagedata.chainer.Iterator(part, 5, shuffle=False))[0] == [label for _, label in part[:]]


def test_the_scripts_classes_give_their_own_examples(tmp_path, dataset):
    images = imagedata.chainer.ZippedImageDataset(list(sets.tree(10)), str(tmp_path / "a.zip"))
    assert sets.is_sample(next(imagedata.chainer.Iterator(images, 2, shuffle=False))[1], 1)


@pytest.mark.parametrize(("name", "value"), [("batch_size", 3), ("shuffle", False), ("dataset", [])])
def test_assigning_an_option_is_refused(dataset, name, value):
    with pytest.raises(AttributeError, match=f"Make a new one with {name}="):
        setattr(imagedata.chainer.Iterator(dataset, 2), name, value)
