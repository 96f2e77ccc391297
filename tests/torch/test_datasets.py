import pickle

import pytest
import torch
from torchvision import transforms as v1

import imagedata.torch
from imagedata import transforms as T
from tests import programs, sets

pytestmark = pytest.mark.frameworks


@pytest.fixture
def source(tmp_path):
    return sets.write_zip(tmp_path / "set.zip", sets.tree())


@pytest.mark.parametrize("write", [sets.write_zip, sets.write_folder])
def test_listed_images_come_as_tensors(tmp_path, write):
    root = write(tmp_path / "set", sets.tree())
    for path in ("cat/00005.png", "cat/00005"):
        image, label = pickle.loads(pickle.dumps(imagedata.torch.LabeledImageDataset([(path, 7)], root)))[0]
        assert (sets.is_sample(image, 5), image.dtype, label.item(), label.dtype) == (
            True,
            torch.float32,
            7,
            torch.int64,
        )
    images = imagedata.torch.ImageDataset(["dog/00009.png"], root, dtype="uint8")
    assert (sets.is_sample(images[0], 9), images[0].dtype, images.stats().count) == (True, torch.uint8, 2)


def test_a_subclasss_getitem_is_never_bypassed(source):
    class Doubled(imagedata.torch.LabeledImageDataset):
        def __getitem__(self, i):
            return super().__getitem__(i)[1] * 2

    dataset = Doubled([("cat/00005.png", 7)], source)
    assert next(iter(torch.utils.data.DataLoader(dataset))).tolist() == [14]
    with pytest.raises(TypeError, match="bypass"):
        imagedata.torch.Loader(dataset, 1)


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_and_epochs_never_repeat_crops_and_a_seed_repeats_them_all(tmp_path, persistent):
    path = sets.write_zip(tmp_path / "a.zip", {"a.png": sets.png(0, (200, 200))})
    dataset = imagedata.open(path, transform=T.RandomResizedCrop(4)).subset([0] * 8)
    runs = []
    for _ in range(2):
        torch.manual_seed(1)
        loader = torch.utils.data.DataLoader(dataset, 2, num_workers=2, persistent_workers=persistent)
        runs.append([image.numpy().tobytes() for _ in range(3) for images, _ in loader for image in images])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 24


@pytest.mark.cluster
def test_errors_reach_the_user_through_a_worker(tmp_path, hdfs):
    jpeg = sets.encoded(sets.pixels(0, (200, 200)), "JPEG")
    members = {"crc.png": sets.png(1), "cut.jpg": jpeg[:-2000], "empty.png": b"", "text.jpg": b"hello"}
    path = sets.write_zip(tmp_path / "a.zip", members)
    path.write_bytes(path.read_bytes().replace(sets.png(1), sets.png(1)[:-1] + b"!"))
    with imagedata.open(hdfs.put(path, "/torch/bad.zip"), transform=T.CenterCrop(2)) as dataset:
        for i, cause in enumerate(["CRC", "truncated", "empty", "not an image"]):
            batches = iter(torch.utils.data.DataLoader(dataset.subset([i]), num_workers=1))
            with pytest.raises(imagedata.SampleError, match=f"/torch/bad.zip: {dataset.key(i)}: .*{cause}"):
                next(batches)
            assert list(batches) == []  # which ends the worker. The garbage collector would wait 5 s for it


@pytest.mark.cluster
def test_every_sample_arrives_from_hdfs_while_the_parent_reads_too(tmp_path, hdfs):
    """Each worker that is not forked imports torch, so tests/storage/test_processes.py has the other two pairs."""
    program = """
        import sys, threading, hdfs_native, torch, imagedata.torch
        from tests import sets

        if __name__ == "__main__":
            url, cluster = sys.argv[1:]
            own = hdfs_native.Client(cluster).read(url.removeprefix(cluster))
            dataset = imagedata.torch.LabeledImageDataset([(key, i) for i, key in enumerate(sets.tree(24))], url)
            done, read_here = threading.Event(), []

            def read_meanwhile():
                while not done.wait(0.002):
                    read_here.append(sets.is_sample(dataset[3][0], 3) and own.read_range(0, 2) == b"PK")

            (thread := threading.Thread(target=read_meanwhile)).start()
            try:
                for method, persistent in (("fork", False), ("fork", True), ("spawn", False), ("forkserver", True)):
                    options = {"multiprocessing_context": method, "persistent_workers": persistent, "timeout": 100}
                    loader = torch.utils.data.DataLoader(dataset, 5, shuffle=True, num_workers=2, **options)
                    for epoch in range(1 + persistent):
                        samples = [sample for batch in loader for sample in zip(*batch)]
                        right = [int(i) for image, i in samples if sets.is_sample(image, int(i))]
                        assert sorted(right) == list(range(24))
            finally:
                done.set()
                thread.join()
            assert read_here and all(read_here)
            assert dataset.stats().count == 6 * 24 + len(read_here)
    """
    url = hdfs.put(sets.write_zip(tmp_path / "a.zip", sets.tree(24)), "/torch/workers.zip")
    programs.python(tmp_path, program, url, hdfs.url)


def test_an_assigned_transform_takes_effect_unless_a_subclass_applies_it_itself(source):
    class Own(imagedata.torch.ImageDataset):
        def __getitem__(self, i):
            return self.transform(super().__getitem__(i))

    class Wrapped(imagedata.torch.ImageDataset):
        def __getitem__(self, i):
            return super().__getitem__(i)[None]

    for kind, transform, shape in [
        (imagedata.torch.ImageDataset, T.CenterCrop(2), (3, 2, 2)),
        (imagedata.torch.ImageDataset, v1.Compose([v1.CenterCrop(2), v1.ToTensor()]), (3, 2, 2)),
        (Own, lambda image: image[1:], (2, 6, 8)),
        (Wrapped, T.CenterCrop(2), (1, 3, 2, 2)),
    ]:
        dataset = kind(["cat/00005.png"], source)
        dataset.transform = transform
        assert (dataset.transform, dataset.__getitems__([0])[0].shape) == (transform, shape)


def test_assigned_or_edited_labels_that_would_not_be_delivered_are_refused(source):
    folder = imagedata.torch.ImageFolder(source)
    folder.targets[1] = 9
    for read in (lambda: folder[1], lambda: imagedata.torch.Loader(folder, 2)):
        with pytest.raises(ValueError, match=r"targets\[1\] was changed.*`samples`"):
            read()
    folder.samples[1] = folder.samples[1][0], 9
    assert folder[1][1] == 9
    folder.samples = folder.imgs = folder.samples[::-2]
    assert folder[0][1] == 2  # although `targets` is stale, as it would be in torchvision
    folder.targets = [label for _, label in folder.samples]
    with pytest.raises(AttributeError, match="assigning targets.*`samples`"):
        folder.targets = [9] * 6
    with pytest.raises(AttributeError, match="assigning target_transform"):
        imagedata.torch.LabeledImageDataset([("cat/00005.png", 7)], source).target_transform = str


def test_substitutes_stay_inside_a_subset_and_inside_edited_samples(tmp_path):
    path = sets.write_zip(tmp_path / "a.zip", sets.tree() | {"bird/00003.png": b"x"})
    part = torch.utils.data.Subset(imagedata.open(path, on_error="skip"), range(4))
    assert [labels.tolist() for _, labels in torch.utils.data.DataLoader(part, 2)] == [[0, 0], [0, 0]]
    assert [int(part[i][1]) for i in range(4)] == [0] * 4
    folder = imagedata.torch.ImageFolder(path, on_error="skip")
    folder.samples = [(folder.samples[i][0], 100 + i) for i in (9, 3, 7)]
    assert [label for _, label in (folder[1], *folder.__getitems__([0, 1]))] == [107, 109, 109]
