"""A small labelled set whose every sample can be checked, and worker processes that keep reading it."""

import io
import logging
import multiprocessing
import random
import time
import uuid
import zipfile

import numpy as np
from PIL import Image

import imagedata
from tests.cluster.daemon import wait_until

BLOCK = 1 << 16
CLASSES = 4
DRIVERS = ("native", "libhdfs")
SOON = 60  # seconds: far below the default timeout, with room for a JVM to start on a busy machine


def pixels(key, edition=0):
    """What the image at `key` shows, as CHW."""
    return np.random.default_rng([edition, *key.encode()]).integers(0, 256, (3, 32, 32), np.uint8)


def files(count=200, edition=0):
    for number in range(count):
        key, file = f"class{number % CLASSES}/{number}.png", io.BytesIO()
        Image.fromarray(pixels(key, edition).transpose(1, 2, 0)).save(file, "PNG")
        yield key, file.getvalue()


def write_zip(path, **options):
    with zipfile.ZipFile(path, "w") as archive:
        for key, data in files(**options):
            archive.writestr(key, data)
    return path


def put_zip(cluster, scratch, path=None, edition=0, **write_options):
    """The URL of a zip of 200 images in ten blocks."""
    local = write_zip(scratch / "set.zip", edition=edition)
    return cluster.put(local, path or f"/{uuid.uuid4().hex}/set.zip", block_size=BLOCK, **write_options)


def put_folder(cluster, scratch):
    """The URL of a folder of images, where every read needs the NameNode."""
    for key, data in files(16):
        (scratch / "set" / key).parent.mkdir(parents=True, exist_ok=True)
        (scratch / "set" / key).write_bytes(data)
    return cluster.put(scratch / "set", f"/{uuid.uuid4().hex}")


def opened(url, **storage_options):
    """With on_error="skip", which must never hide a fault of the storage."""
    return imagedata.open(url, dtype="uint8", on_error="skip", storage_options=storage_options)


def check(dataset, index, sample=None, edition=0):
    image, label = dataset[index] if sample is None else sample
    key = dataset.key(index)
    assert np.array_equal(image, pixels(key, edition)), f"wrong pixels for {key}"
    assert dataset.classes[int(label)] == key.partition("/")[0], f"wrong label for {key}"


def check_all(dataset, edition=0):
    assert len(dataset)
    for index in range(len(dataset)):
        check(dataset, index, edition=edition)


class Job:
    """Two forked workers per dataset go through shuffled epochs and check every sample, until `with` ends."""

    def __init__(self, *datasets):
        self.datasets = datasets
        self.workers = [_Worker(dataset, batch) for dataset in datasets for batch in (1, 40)]

    def __enter__(self):
        try:
            for worker in self.workers:
                worker.process.start()
            self.advance(50)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            if worker.process.pid:
                worker.process.kill()
                worker.process.join()
        for dataset in self.datasets:
            dataset.close()

    def advance(self, samples=400):
        """Wait until every worker has had that many more samples, all of them right."""
        for worker in self.workers:
            worker.goal.value = worker.samples.value + samples
        for worker in self.workers:
            wait_until(lambda w=worker: w.samples.value >= w.goal.value or w.failure(), "more samples")
        assert [worker.failure() for worker in self.workers] == [""] * len(self.workers)

    def failures(self):
        """Wait until every worker has failed, and return each one's error as text."""
        return [wait_until(worker.failure, "a worker to fail") for worker in self.workers]

    def longest_wait(self):
        """The most seconds that a read has taken since the last call."""
        longest = max(worker.longest.value for worker in self.workers)
        for worker in self.workers:
            worker.longest.value = 0
        return longest


class _Worker(logging.Handler):
    def __init__(self, dataset, batch):
        super().__init__(logging.WARNING)
        context = multiprocessing.get_context("fork")
        self.samples, self.goal = context.RawValue("q"), context.RawValue("q")
        self.longest = context.RawValue("d")
        self.warning, self._error = context.RawArray("c", 2000), context.RawArray("c", 2000)
        self.process = context.Process(target=self._run, args=(dataset, batch), daemon=True)

    def emit(self, record):
        self.warning.value = record.getMessage().encode()[:1999]

    def failure(self):
        return "" if self.process.is_alive() else self._error.value.decode() or "it died"

    def _rest(self, batch):
        """Unless the test waits for it, a worker leaves most of the time to the daemons."""
        end = time.monotonic() + min(0.1 * batch, 1.5)
        while self.samples.value >= self.goal.value and time.monotonic() < end:
            time.sleep(0.05)

    def _run(self, dataset, batch):
        logging.getLogger("imagedata").addHandler(self)
        parent = multiprocessing.parent_process()
        try:
            while parent.is_alive():
                order = random.sample(range(len(dataset)), len(dataset))
                for start in range(0, len(order), batch):
                    indices, began = order[start : start + batch], time.monotonic()
                    samples = dataset.__getitems__(indices) if batch > 1 else [dataset[indices[0]]]
                    self.longest.value = max(self.longest.value, time.monotonic() - began)
                    for index, sample in zip(indices, samples, strict=True):
                        check(dataset, index, sample)
                    self.samples.value += len(indices)
                    self._rest(batch)
        except Exception as error:
            self._error.value = f"{type(error).__name__}: {error}".encode()[:1999]
