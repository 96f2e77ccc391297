"""Train on several ranks, and go on from the checkpoint after a kill, on any number of ranks.

torchrun --nproc-per-node 2 examples/train_torchrun.py hdfs://namenode:8020/data/pets.zip
"""

import argparse
import json
from pathlib import Path

import torch
import torch.distributed as dist
from train_pytorch import EVAL, TRAIN, network

import imagedata.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="anything that imagedata.open takes")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--seen", type=Path, help="a file to which each rank adds the keys of each step")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    dataset = imagedata.open(args.source, transform=TRAIN)
    train, val = dataset.split(0.8)
    fields = ("images", "labels", "keys")
    loader = imagedata.torch.Loader(train, args.batch_size, shuffle=True, distributed=True, fields=fields)
    val_loader = imagedata.torch.Loader(val.with_transform(EVAL), 64, distributed=True)

    model = network(int(dataset.labels.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint).items():
            parts[name].load_state_dict(state)
    parallel = torch.nn.parallel.DistributedDataParallel(model)

    for epoch in range(loader.state_dict()["epoch"], args.epochs):
        loader.set_epoch(epoch)
        for images, labels, keys in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(parallel(images), labels).backward()
            if args.seen:
                with args.seen.open("a") as log:
                    log.write(json.dumps({**loader.state_dict(), "keys": keys}) + "\n")
                dist.barrier()
            optimizer.step()
            if dist.get_rank() == 0:  # one rank's state does for all; a real job saves less often
                draft = args.checkpoint.with_suffix(".draft")
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
                draft.replace(args.checkpoint)

        # The ranks together see each sample once.
        with torch.no_grad():
            right = torch.tensor(sum(int((model(x).argmax(1) == y).sum()) for x, y in val_loader))
        dist.all_reduce(right)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: accuracy {right / len(val):.3f}", flush=True)
    if dist.get_rank() == 0:
        print(dataset.stats())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
