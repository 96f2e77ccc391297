import multiprocessing
import pickle
import signal
import threading
import time

import numpy as np
import pytest

import imagedata
from imagedata import transforms as T
from imagedata._storage.local import LocalStorage
from tests import programs, sets


@pytest.fixture
def source(tmp_path):
    return sets.write_zip(tmp_path / "set.zip", sets.tree(60))


def loader_threads():
    deadline = time.monotonic() + 10
    while (
        found := [t for t in threading.enumerate() if t.name == "imagedata-loader"]
    ) and time.monotonic() < deadline:
        time.sleep(0.01)
    return found


def test_fields(source):
    fields = ("keys", "sizes", "labels", "indices", "images")
    keys, sizes, labels, indices, images = list(imagedata.Loader(imagedata.open(source), 29, fields=fields))[
        -1
    ]
    assert (keys, sizes.tolist(), labels.tolist()) == (
        ["dog/00058.png", "dog/00059.png"],
        [[6, 8]] * 2,
        [2, 2],
    )
    assert (images.shape, images.dtype, labels.dtype) == ((2, 3, 6, 8), np.float32, np.int64)
    assert all(map(sets.is_sample, images, indices))


def test_a_mapping_of_fields_gives_dicts(source):
    fields = {"pixel_values": "images", "labels": "labels", "id": "indices"}
    batch = list(imagedata.Loader(imagedata.open(source), 29, fields=fields))[-1]
    assert (list(batch), batch["labels"].tolist()) == (list(fields), [2, 2])
    assert all(map(sets.is_sample, batch["pixel_values"], batch["id"]))
    with pytest.raises(imagedata.Error, match="'pixel_values'"):
        imagedata.Loader(imagedata.open(source), 29, fields={"images": "pixel_values"})


def test_a_batch_transform_runs_in_the_threads_and_its_results_keep_their_order(source):
    def describe(batch):
        time.sleep(0.03 if batch["id"][0] % 12 == 0 else 0)  # so that later batches finish first
        return threading.current_thread().name, batch["id"].tolist()

    dataset = imagedata.open(source)
    loader = imagedata.Loader(dataset, 6, threads=3, fields={"id": "indices"}, batch_transform=describe)
    assert list(loader) == [("imagedata-loader", list(range(at, at + 6))) for at in range(0, 60, 6)]
    assert dataset.stats().batch_transform.total >= 5 * 0.03
    assert "per batch, in batch_transform" in str(dataset.stats())
    assert dataset.stats().limit == "batch_transform"
    assert list(imagedata.Loader(dataset, 30, batch_transform=lambda batch: None)) == [None, None]


def test_a_batch_transforms_error_reaches_the_loop_in_its_turn_with_its_traceback(source):
    def tokenise(batch):
        return 1 / (int(batch[0][0]) - 12)

    received = []
    with pytest.raises(ZeroDivisionError) as caught:
        received.extend(
            imagedata.Loader(imagedata.open(source), 6, fields=["indices"], batch_transform=tokenise)
        )
    assert (len(received), caught.traceback[-1].name) == (2, "tokenise")


def test_a_batch_or_a_slice_that_is_kept_is_never_overwritten(source):
    loader = imagedata.Loader(
        imagedata.open(source), 2, shuffle=True, threads=3, fields=("images", "indices")
    )
    kept = [(images[1].T, indices[1]) for _ in range(3) for images, indices in loader]
    assert all(sets.is_sample(view.T, i) for view, i in kept)


def test_memory_is_used_again_and_reading_ahead_is_bounded(source, monkeypatch):
    monkeypatch.setattr("imagedata._loader.fetching._SLOW_READ", 60)  # or a busy core passes for a slow disk
    dataset = imagedata.open(source)
    loader = imagedata.Loader(dataset, 2, threads=1)
    batches = iter(loader)
    next(batches)
    time.sleep(0.2)
    assert dataset.stats().count <= 2 * 3
    assert len({images.ctypes.data for images, _ in batches}) <= 6


def test_different_sizes_need_a_resize_or_padding(tmp_path):
    sizes = [(4, 9), (6, 3), (2, 2)]
    dataset = imagedata.open(
        sets.write_zip(tmp_path / "a.zip", {f"{i}.png": sets.png(i, size) for i, size in enumerate(sizes)})
    )
    with pytest.raises(
        ValueError, match=r"0\.png is \(3, 4, 9\) and 1\.png is \(3, 6, 3\).*Resize.*pad=True"
    ):
        list(imagedata.Loader(dataset, 3))
    for pad, shape in ((True, (6, 9)), ((7, 10), (7, 10))):
        ((images, true_sizes),) = imagedata.Loader(dataset, 3, pad=pad, fields=("images", "sizes"))
        assert (images.shape[2:], true_sizes.tolist()) == (shape, list(map(list, sizes)))
        for i, (height, width) in enumerate(sizes):
            assert sets.is_sample(images[i, :, :height, :width], i, (height, width))
            assert images[i].sum() == sets.pixels(i, (height, width)).sum()
    with pytest.raises(ValueError, match=r"1\.png is \(6, 3\), larger than pad"):
        list(imagedata.Loader(dataset, 3, pad=(5, 9)))


def test_users_steps_may_change_the_shape_or_give_several_views(source):
    dataset = imagedata.open(source, transform=lambda image: image[:1, :2])
    assert next(iter(imagedata.Loader(dataset, 5)))[0].shape == (5, 1, 2, 8)
    views = dataset.with_transform(T.Pillow(lambda image: [np.asarray(image), np.asarray(image)[:2]]))
    assert [view.shape for view in next(iter(imagedata.Loader(views, 5)))[0]] == [(5, 6, 8, 3), (5, 2, 8, 3)]


def test_an_error_reaches_the_consumer_after_the_batches_before_it(tmp_path):
    dataset = imagedata.open(sets.write_zip(tmp_path / "a.zip", sets.tree() | {"dog/00009.png": b"x"}))
    loader, received = imagedata.Loader(dataset, 4), []
    with pytest.raises(imagedata.SampleError, match=r"a\.zip: dog/00009\.png"):
        received.extend(loader)
    assert (len(received), loader.state_dict()["position"], loader_threads()) == (2, 8, [])


def test_break_and_close_end_the_threads_without_waiting_for_a_stuck_one(source):
    for _ in imagedata.Loader(imagedata.open(source), 2):
        break
    assert loader_threads() == []
    stuck, received = threading.Event(), []
    loader = imagedata.Loader(imagedata.open(source, transform=lambda image: (stuck.wait(), image)[1]), 2)
    consumer = threading.Thread(target=received.extend, args=[loader])
    consumer.start()
    time.sleep(0.2)
    loader.close()
    consumer.join(10)
    assert (consumer.is_alive(), received) == (False, [])
    stuck.set()
    assert loader_threads() == []
    assert len(list(loader)) == 30


@pytest.mark.slow
def test_ctrl_c_ends_a_program_whose_threads_are_stuck(tmp_path, source):
    """The signal goes to the stuck thread, so it interrupts no wait, like one that comes just before the wait."""
    program = """
        import signal, sys, time, imagedata
        def stuck(image):
            time.sleep(0.2)
            signal.raise_signal(signal.SIGINT)
            time.sleep(600)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        list(imagedata.Loader(imagedata.open(sys.argv[1], transform=stuck), 2, threads=1))
    """
    assert "KeyboardInterrupt" in programs.python(tmp_path, program, source, code=-signal.SIGINT).stderr


def test_after_a_fork_the_old_pass_is_refused_and_a_new_one_works(source):
    loader = imagedata.Loader(imagedata.open(source), 2)
    next(batches := iter(loader))

    def child():
        with pytest.raises(imagedata.Error, match="after a fork"):
            next(batches)
        assert len(list(loader)) == 30

    (process := multiprocessing.get_context("fork").Process(target=child, daemon=True)).start()
    process.join(30)
    assert process.exitcode == 0


def test_a_loader_pickles_in_mid_epoch(source):
    loader = imagedata.Loader(imagedata.open(source), 2)
    next(batches := iter(loader))
    assert pickle.loads(pickle.dumps(loader)).state_dict() == loader.state_dict()
    assert len(list(batches)) == 29


def test_slow_local_reads_are_overlapped_and_blamed(tmp_path, monkeypatch):
    dataset = imagedata.open(sets.write_zip(tmp_path / "set.zip", sets.tree(120)))
    read, under_way, most = LocalStorage.read, [], []

    def slow_read(*arguments, **options):
        under_way.append(None)
        most.append(len(under_way))
        time.sleep(0.05)
        under_way.pop()
        return read(*arguments, **options)

    monkeypatch.setattr(LocalStorage, "read", slow_read)
    assert len(list(imagedata.Loader(dataset, 2, threads=1))) == 60
    assert max(most) > 8
    assert str(dataset.stats()).splitlines()[-1].startswith("Storage limits the job")
    assert "but read ahead" not in str(dataset.stats())


@pytest.mark.slow
def test_slow_reads_that_hold_nobody_up_are_marked_so(source, monkeypatch):
    dataset, read = imagedata.open(source), LocalStorage.read
    monkeypatch.setattr(LocalStorage, "read", lambda *args, **kw: time.sleep(0.02) or read(*args, **kw))
    for _ in imagedata.Loader(dataset, 2, threads=1):
        time.sleep(0.05)
    assert dataset.stats().limit != "read"
    assert str(dataset.stats()).splitlines()[2].endswith("slowest stage, but read ahead")


@pytest.mark.parametrize(
    ("transform", "step_seconds", "verdict"),
    [
        (None, 0.05, "The training itself limits the job"),
        (lambda image: time.sleep(0.005) or image, 0, "A Python step limits the job"),
        (T.Resize(900), 0, "Decoding limits the job"),
    ],
)
def test_the_stats_end_in_what_limits_the_job(source, transform, step_seconds, verdict):
    dataset = imagedata.open(source, transform=transform)
    for _ in imagedata.Loader(dataset, 6, threads=1):
        time.sleep(step_seconds)
    assert dataset.stats().wait.mean > 0
    assert str(dataset.stats()).splitlines()[-1].startswith(verdict)


def test_a_batch_takes_a_number_type_that_holds_all_its_images(source):
    results = iter([np.full((3, 2, 2), 7, np.uint8), np.full((3, 2, 2), 0.5, np.float32)])
    dataset = imagedata.open(source, transform=T.Pillow(lambda _: next(results))).subset([0, 1])
    ((images, _),) = imagedata.Loader(dataset, 2, threads=1)
    assert images[:, 0, 0, 0].tolist() == [7, 0.5]
