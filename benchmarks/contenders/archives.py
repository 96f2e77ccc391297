"""Pillow on the members of an archive."""

import io
import zipfile
from typing import Any
from urllib.parse import urlsplit

import hdfs_native
import pyarrow.fs
import webdataset
from PIL import Image

from benchmarks.contenders.pytorch import batched, on_pillow
from benchmarks.tasks import Epoch, Task
from imagedata._storage.drivers import java


def decode_rgb(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data))
    return image if image.mode == "RGB" else image.convert("RGB")


class _Zipped:
    owner: Any = None

    def __init__(self, file: Any, task: Task) -> None:
        self.archive, self.steps = zipfile.ZipFile(file), on_pillow(task)
        self.names = [name for name in self.archive.namelist() if name.endswith(".jpg")]
        self.labels = {name: n for n, name in enumerate(sorted({name.split("/")[0] for name in self.names}))}

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        name = self.names[index]
        return self.steps(decode_rgb(self.archive.read(name))), self.labels[name.split("/")[0]]


def zip_on_disk(source: str, task: Task) -> Epoch:
    return batched(_Zipped(source, task), task)


def zip_over_pyarrow(source: str, task: Task) -> Epoch:
    java.prepare()  # only the variables that pyarrow asks its users to set
    system, path = pyarrow.fs.FileSystem.from_uri(source)
    dataset = _Zipped(system.open_input_file(path), task)
    dataset.owner = system  # its files close with it
    return batched(dataset, task)


class Bufferable(hdfs_native.FileReader):
    """What BufferedReader needs and the library lacks."""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        super().seek(offset, whence)
        return self.tell()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def zip_over_hdfs_native(source: str, task: Task) -> Epoch:
    url = urlsplit(source)
    file = Bufferable(hdfs_native.Client(f"hdfs://{url.netloc}").read(url.path).inner)
    # Without a buffer, zipfile would ask the DataNode three times for each member.
    return batched(_Zipped(io.BufferedReader(file, 1 << 17), task), task)


def web_dataset(source: str, task: Task) -> Epoch:
    steps, samples = on_pillow(task), webdataset.WebDataset(source, shardshuffle=False)
    samples = samples.shuffle(1000) if task.random else samples
    return batched(samples.map(lambda sample: (steps(decode_rgb(sample["jpg"])), int(sample["cls"]))), task)
