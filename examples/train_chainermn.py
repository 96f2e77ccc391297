"""Train on several ranks with ChainerMN, and go on from the snapshot on any number of ranks.

mpiexec -n 2 python examples/train_chainermn.py hdfs://namenode:8020/data/pets.zip
"""

import argparse
from pathlib import Path

import imagedata.chainer  # before chainer, which needs its help on NumPy 2

# isort: split
import chainer
import chainermn
from chainer.training import extensions
from train_chainer import EVAL, TRAIN, classifier, report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="anything that imagedata.open takes")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--communicator", default="naive")
    parser.add_argument("--out", type=Path, default=Path("result"))
    args = parser.parse_args()

    communicator = chainermn.create_communicator(args.communicator)
    dataset = imagedata.open(args.source, transform=TRAIN)
    train, val = dataset.split(0.8)
    job = {"rank": communicator.rank, "world_size": communicator.size}
    train_iterator = imagedata.chainer.Iterator(train, 8, **job)
    val_iterator = imagedata.chainer.Iterator(
        val.with_transform(EVAL), 64, repeat=False, shuffle=False, **job
    )

    model = classifier(int(dataset.labels.max()) + 1)
    optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.Adam(0.01), communicator)
    optimizer.setup(model)
    updater = chainer.training.StandardUpdater(train_iterator, optimizer)
    trainer = chainer.training.Trainer(updater, (args.epochs, "epoch"), str(args.out))
    trainer.extend(
        chainermn.create_multi_node_evaluator(extensions.Evaluator(val_iterator, model), communicator)
    )
    if communicator.rank == 0:  # one rank's snapshot does for all
        trainer.extend(report, trigger=(1, "epoch"))
        trainer.extend(extensions.snapshot(filename="snapshot"), trigger=(5, "iteration"))
    if (args.out / "snapshot").exists():
        chainer.serializers.load_npz(args.out / "snapshot", trainer)
    trainer.run()
    if communicator.rank == 0:
        print(dataset.stats())


if __name__ == "__main__":
    main()
