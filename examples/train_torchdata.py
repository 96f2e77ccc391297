"""Train with torchdata's StatefulDataLoader, and go on from the checkpoint if there is one.

python examples/train_torchdata.py hdfs://namenode:8020/data/pets.zip
"""

import sys
from pathlib import Path

import torch
from torchdata.stateful_dataloader import StatefulDataLoader
from train_pytorch import EVAL, TRAIN, network

import imagedata.torch

CHECKPOINT = Path("torchdata-run.pt")


def main() -> None:
    torch.manual_seed(0)
    train, val = imagedata.open(sys.argv[1], transform=TRAIN).split(0.8)
    sampler = imagedata.torch.Sampler(train, shuffle=True)
    loader = StatefulDataLoader(train, 16, sampler=sampler, num_workers=1)
    model = network(len(train.classes))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    saved = torch.load(CHECKPOINT) if CHECKPOINT.exists() else {}
    for name in parts.keys() & saved.keys():
        parts[name].load_state_dict(saved[name])

    for epoch in range(saved.get("epoch", 0), 5):
        sampler.set_epoch(epoch)
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            # A real job saves less often.
            torch.save(
                {name: part.state_dict() for name, part in parts.items()} | {"epoch": epoch}, CHECKPOINT
            )

    with torch.no_grad():
        right = sum(
            int((model(x).argmax(1) == y).sum())
            for x, y in imagedata.torch.Loader(val.with_transform(EVAL), 64)
        )
    print(f"final accuracy {right / len(val):.3f}")


if __name__ == "__main__":
    main()
