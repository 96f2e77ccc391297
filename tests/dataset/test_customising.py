"""What users assign or override takes effect, or raises."""

import pytest

import imagedata
from tests import sets


@pytest.fixture
def dataset(tmp_path):
    return imagedata.open(sets.write_zip(tmp_path / "set.zip", sets.tree()))


@pytest.mark.parametrize(
    ("name", "value"),
    [("labels", [0] * 12), ("targets", [0] * 12), ("samples", []), ("target_transform", str)],
)
def test_assigning_to_a_dataset_is_refused(dataset, name, value):
    with pytest.raises(AttributeError, match=f"assigning {name} would not change"):
        setattr(dataset, name, value)
    assert dataset.labels.tolist() == [0] * 4 + [1] * 4 + [2] * 4


def test_a_copy_of_the_labels_and_other_attributes_are_no_mistake(dataset):
    dataset.targets, dataset.name = dataset.labels.tolist(), "pets"
    imagedata.Loader(dataset, 2, seed=3).seed = 3
    assert (dataset.targets[-1], dataset.name) == (2, "pets")


def test_assigning_a_datasets_transform_names_the_remedy(dataset):
    with pytest.raises(AttributeError, match="with_transform.*ImageFolder"):
        dataset.transform = None


@pytest.mark.parametrize(
    ("name", "value"),
    [("shuffle", True), ("seed", 1), ("weights", [1] * 12), ("batch_size", 3), ("fields", ["keys"])],
)
def test_assigning_a_loaders_option_is_refused(dataset, name, value):
    with pytest.raises(AttributeError, match=f"Make a new one with {name}="):
        setattr(imagedata.Loader(dataset, 2), name, value)


def test_a_loaders_state_describes_the_dataset_that_was_assigned(dataset):
    loader, other = imagedata.Loader(dataset, 12, fields=["keys"]), dataset.subset(slice(None, None, -1))
    old = loader.state_dict()
    loader.dataset = other
    assert loader.state_dict() == imagedata.Loader(other, 12).state_dict() != old
    assert list(loader) == [(sets.keys(other),)]


def test_a_subclasss_getitem_is_not_bypassed(dataset):
    class Shifted(imagedata.Dataset):
        def __getitem__(self, i):
            return super().__getitem__(i)[1] + self.target_transform

    dataset.__class__ = Shifted
    dataset.target_transform = 10
    assert dataset.__getitems__([0, 11]) == [10, 12]
    with pytest.raises(TypeError, match="bypass the code that this Shifted adds"):
        imagedata.Loader(dataset, 2)


def test_a_forwarding_wrappers_getitem_is_not_bypassed(dataset):
    class Wrapper:
        def __init__(self, inner):
            self.inner = inner

        def __getitem__(self, i):
            return None, self.inner[i][1] + 10

        def __getattr__(self, name):
            return getattr(self.inner, name)

    assert Wrapper(Wrapper(dataset)).__getitems__([0, 11]) == [(None, 20), (None, 22)]
