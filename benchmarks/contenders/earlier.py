"""Another version of imagedata, from a checkout whose kernel is built."""

import importlib
import sys

from benchmarks.tasks import MEAN, STD, Epoch, Task


def loader(source: str, task: Task, checkout: str) -> Epoch:
    for name in [name for name in sys.modules if name.partition(".")[0] == "imagedata"]:
        del sys.modules[name]
    sys.path.insert(0, checkout)
    imagedata = importlib.import_module("imagedata")
    T, flip = imagedata.transforms, imagedata.transforms.RandomHorizontalFlip()
    geometry = [T.RandomResizedCrop(224), flip] if task is Task.TRAIN else [T.Resize(256), T.CenterCrop(224)]
    dataset = imagedata.open(source, transform=[*geometry, T.Normalize(MEAN, STD)])
    return imagedata.Loader(dataset, task.batch, shuffle=task.random, threads=1).__iter__
