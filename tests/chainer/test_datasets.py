"""A program that was written for the script runs after changing its import."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

import imagedata.chainer as script
from imagedata import transforms as T
from imagedata._storage.local import LocalStorage
from imagedata.chainer import _hdfs
from tests import programs, sets

pytestmark = pytest.mark.frameworks

MEMBERS = {
    "n01/colour.JPEG": sets.encoded(sets.pixels(0, (20, 30)), "JPEG"),
    "n01/grey.JPEG": sets.encoded(sets.pixels(1, (20, 30))[:, :, 0], "JPEG"),
    "n02/alpha.png": sets.encoded(np.dstack([sets.pixels(2), sets.pixels(3)[:, :, 0]])),
    "n02/deep.png": sets.encoded(sets.pixels(4)[:, :, 0].astype(np.uint16) * 200),
}
PAIRS = [(path, 10 + i) for i, path in enumerate(MEMBERS)]


@pytest.fixture(autouse=True)
def _no_cluster_set_up(monkeypatch):
    monkeypatch.setattr(_hdfs, "_cluster", None)


def assert_as_the_script(dataset, labelled=True):
    for copy in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert len(copy) == len(copy[:]) == len(MEMBERS)
        for i, data in enumerate(MEMBERS.values()):
            image = copy.get_example(np.int64(i))
            if labelled:
                image, label = image
                assert (type(label), label.shape, label.dtype, label) == (np.ndarray, (), np.int32, 10 + i)
            expected = np.atleast_3d(np.asarray(Image.open(io.BytesIO(data)), np.float32)).transpose(2, 0, 1)
            assert (image.dtype, image.tolist()) == (np.float32, expected.tolist())
    mean, count = dataset.stats()
    assert (mean > 0, count) == (True, 4 * len(MEMBERS))
    dataset.finalize()


def zipped(path, top="ILSVRC2012/", more=None):
    return sets.write_zip(path, {top + name: data for name, data in MEMBERS.items()} | (more or {}))


@pytest.mark.cluster
def test_all_five_classes_after_setup_hdfs(tmp_path, hdfs):
    hdfs.put(sets.write_folder(tmp_path / "images", MEMBERS), f"/user/{hdfs.user}/images")
    url = hdfs.put(zipped(tmp_path / "a.zip"), "/chainer/a.zip")
    (tmp_path / "pairs.txt").write_text("".join(f"{path} {label}\n" for path, label in PAIRS))
    script.setup_hdfs(hdfs.host, hdfs.port, hdfs.user)
    assert_as_the_script(script.ImageDataset([f"images/{path}" for path in MEMBERS]), labelled=False)
    assert_as_the_script(
        script.ImageDataset([f"/user/{hdfs.user}/images/{path}" for path in MEMBERS], "/"), labelled=False
    )
    assert_as_the_script(script.LabeledImageDataset(str(tmp_path / "pairs.txt"), f"/user/{hdfs.user}/images"))
    assert_as_the_script(
        script.ZippedImageDataset([f"ILSVRC2012/{path}" for path in MEMBERS], url), labelled=False
    )
    assert_as_the_script(script.ZippedLabeledImageDataset(str(tmp_path / "pairs.txt"), url))
    assert_as_the_script(script.ZippedLabeledImageDataset(PAIRS, "/chainer/a.zip"))
    assert_as_the_script(script.ZippedLabeledImageDataset2(PAIRS, str(tmp_path / "a.zip")))


@pytest.mark.parametrize(
    ("top", "more"), [("other/", None), ("", None), ("ILSVRC2012/", {"n01/colour.JPEG": sets.png(9)})]
)
def test_any_top_folder_works_and_ilsvrc2012_comes_first(tmp_path, top, more):
    assert_as_the_script(script.ZippedLabeledImageDataset2(PAIRS, str(zipped(tmp_path / "a.zip", top, more))))


def test_every_line_of_a_list_counts_though_files_lack_a_suffix(tmp_path):
    (tmp_path / "list.txt").write_text("x 3\ny 5\nant/0.png 4\n")
    root = sets.write_folder(tmp_path / "images", sets.named("x", "y", "ant/0.png"))
    assert [label for _, label in script.LabeledImageDataset(str(tmp_path / "list.txt"), root)[:]] == [
        3,
        5,
        4,
    ]


def test_a_folder_is_never_walked_so_a_missing_file_shows_when_it_is_read(tmp_path, monkeypatch):
    root = sets.write_folder(tmp_path / "images", MEMBERS)
    monkeypatch.setattr(LocalStorage, "list", None)
    dataset = script.LabeledImageDataset(
        [(str(root / "n01/grey.JPEG"), "3"), ("gone.jpg", 4)], "/", np.uint8, np.int64
    )
    assert (dataset[0][0].dtype, dataset[0][1].dtype, dataset[0][1]) == (np.uint8, np.int64, 3)
    with pytest.raises(FileNotFoundError, match="gone.jpg"):
        dataset[1]


@pytest.mark.cluster
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_every_sample_arrives_through_chainers_iterators(tmp_path, hdfs, method):
    program = """
        import multiprocessing, sys
        from imagedata.chainer import ZippedLabeledImageDataset
        from chainer import iterators
        from tests import sets

        if __name__ == "__main__":
            multiprocessing.set_start_method(sys.argv[2])
            dataset = ZippedLabeledImageDataset([(key, i) for i, key in enumerate(sets.tree(24))], sys.argv[1])
            for iterator in (
                iterators.SerialIterator(dataset, 4, repeat=False),
                iterators.MultithreadIterator(dataset, 4, repeat=False, n_threads=3),
                iterators.MultiprocessIterator(dataset, 4, repeat=False, n_processes=2),
            ):
                right = [int(i) for batch in iterator for image, i in batch if sets.is_sample(image, int(i))]
                iterator.finalize()
                assert sorted(right) == list(range(24))
            assert dataset.stats()[1] == 3 * 24
    """
    url = hdfs.put(sets.write_zip(tmp_path / "a.zip", sets.tree(24)), f"/chainer/{method}.zip")
    programs.python(tmp_path, program, url, method)


def test_an_error_in_the_process_iterator_is_logged_since_it_hangs(tmp_path):
    program = """
        import os, sys, threading, multiprocessing
        from imagedata.chainer import ZippedImageDataset
        from chainer import iterators

        dataset = ZippedImageDataset(["good.png", "bad.png"], sys.argv[1])
        iterator = iterators.MultiprocessIterator(dataset, 1, repeat=False, shuffle=False, n_processes=1)
        threading.Thread(target=list, args=[iterator], daemon=True).start()
        while not dataset.stats().errors:
            threading.Event().wait(0.05)
        threading.Event().wait(1)
        for child in multiprocessing.active_children():
            child.kill()
        os._exit(0)
    """
    path = sets.write_zip(tmp_path / "a.zip", {"good.png": sets.png(0), "bad.png": b""})
    assert (
        f"{path}: bad.png: the file is empty"
        in programs.python(tmp_path, program, path).stderr.splitlines()[0]
    )


def test_an_assigned_transform_takes_effect_and_assigned_labels_are_refused(tmp_path):
    dataset = script.ZippedLabeledImageDataset(PAIRS, sets.write_zip(tmp_path / "a.zip", MEMBERS))
    dataset.transform = T.CenterCrop(2)
    assert dataset[0][0].shape == (3, 2, 2)
    with pytest.raises(AttributeError, match="assigning labels would not change"):
        dataset.labels = [0] * len(PAIRS)
