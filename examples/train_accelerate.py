"""Train with Accelerate, and go on from the saved state if there is one.

accelerate launch examples/train_accelerate.py hdfs://namenode:8020/data/pets.zip
"""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from train_pytorch import EVAL, TRAIN, network

import imagedata.torch

STATE = Path("accelerate-run")


def main() -> None:
    torch.manual_seed(0)
    accelerator = Accelerator()
    train, val = imagedata.open(sys.argv[1], transform=TRAIN).split(0.8)
    model = network(len(train.classes))
    model, optimizer, loader, val_loader = accelerator.prepare(
        model,
        torch.optim.Adam(model.parameters(), 0.01),
        imagedata.torch.Loader(train, 16, shuffle=True),
        imagedata.torch.Loader(val.with_transform(EVAL), 64),
    )
    if STATE.exists():
        accelerator.load_state(STATE)

    for _ in range(loader.state_dict()["epoch"], 5):
        for step, (images, labels) in enumerate(loader, 1):
            optimizer.zero_grad()
            accelerator.backward(torch.nn.functional.cross_entropy(model(images), labels))
            optimizer.step()
            if step % 5 == 0:  # a real job saves less often
                accelerator.save_state(STATE)

    with torch.no_grad():
        right = [accelerator.gather_for_metrics(model(x).argmax(1) == y) for x, y in val_loader]
    accelerator.print(f"final accuracy {torch.cat(right).float().mean():.3f}")


if __name__ == "__main__":
    main()
