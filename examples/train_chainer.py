"""Train a small network with Chainer's Trainer and its own MultiprocessIterator.

python examples/train_chainer.py hdfs://namenode:8020/data/pets.zip
"""

import argparse

import imagedata.chainer  # before chainer, which needs its help on NumPy 2

# isort: split
import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer.training import extensions

from imagedata import transforms as T

NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
TRAIN = [T.RandomResizedCrop(32, scale=(0.5, 1)), T.RandomHorizontalFlip(), NORMALIZE]
EVAL = [T.Resize(32), T.CenterCrop(32), NORMALIZE]


def classifier(classes: int) -> L.Classifier:
    np.random.seed(0)
    layers = (L.Convolution2D(3, 16, 3, 2), F.relu, L.Convolution2D(16, 32, 3, 2), F.relu)
    return L.Classifier(chainer.Sequential(*layers, lambda x: F.mean(x, (2, 3)), L.Linear(32, classes)))


def report(trainer: chainer.training.Trainer) -> None:
    accuracy = float(trainer.observation["validation/main/accuracy"])
    print(f"epoch {trainer.updater.epoch - 1}: accuracy {accuracy:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="anything that imagedata.open takes")
    parser.add_argument("--labels", help="a list file")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", default="result")
    args = parser.parse_args()

    dataset = imagedata.open(args.source, args.labels, transform=TRAIN, label_dtype="int32")
    train, val = dataset.split(0.8)
    train_iterator = chainer.iterators.MultiprocessIterator(train, 16, n_processes=args.workers)
    val_iterator = chainer.iterators.SerialIterator(val.with_transform(EVAL), 64, repeat=False, shuffle=False)

    model = classifier(int(dataset.labels.max()) + 1)
    updater = chainer.training.StandardUpdater(train_iterator, chainer.optimizers.Adam(0.01).setup(model))
    trainer = chainer.training.Trainer(updater, (args.epochs, "epoch"), args.out)
    trainer.extend(extensions.Evaluator(val_iterator, model))
    trainer.extend(report, trigger=(1, "epoch"))
    trainer.run()
    print(dataset.stats())


if __name__ == "__main__":
    main()
