"""Train a small network with a stock DataLoader.

python examples/train_pytorch.py hdfs://namenode:8020/data/pets.zip
"""

import argparse

import torch
from torch import nn

import imagedata
from imagedata import transforms as T

NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
TRAIN = [T.RandomResizedCrop(32, scale=(0.5, 1)), T.RandomHorizontalFlip(), NORMALIZE]
EVAL = [T.Resize(32), T.CenterCrop(32), NORMALIZE]


def network(classes: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="anything that imagedata.open takes")
    parser.add_argument("--labels", help="a list file")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()

    torch.manual_seed(0)
    dataset = imagedata.open(args.source, args.labels, transform=TRAIN)
    train, val = dataset.split(0.8)
    train_loader = torch.utils.data.DataLoader(train, 16, shuffle=True, num_workers=args.workers)
    val_loader = torch.utils.data.DataLoader(val.with_transform(EVAL), 64, num_workers=args.workers)

    model = network(int(dataset.labels.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(args.epochs):
        for images, labels in train_loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        with torch.no_grad():
            right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in val_loader)
        print(f"epoch {epoch}: accuracy {right / len(val):.3f}")
    print(dataset.stats())


if __name__ == "__main__":
    main()
