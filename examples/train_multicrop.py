"""Learn features without labels, from two large and four small views of each image.

python examples/train_multicrop.py hdfs://namenode:8020/data/pets.zip
"""

import argparse
from typing import Any

import torch
from torch import nn

import imagedata.torch
from imagedata import transforms as T


def view(size: int, scale: tuple[float, float]) -> list[Any]:
    return [
        T.RandomResizedCrop(size, scale, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        T.RandomGrayscale(0.1),
        T.RandomApply([T.GaussianBlur(5)], 0.5),
        T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD),
    ]


def network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.BatchNorm1d(32), nn.Linear(32, 16)),
    )


def contrastive_loss(features: list[torch.Tensor]) -> torch.Tensor:
    """Each view has to pick out its own image among the batch's large views."""
    own = torch.arange(len(features[0]))
    pairs = [(one, large) for one in features for large in features[:2] if one is not large]
    return torch.stack([nn.functional.cross_entropy(one @ large.T / 0.2, own) for one, large in pairs]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="anything that imagedata.open takes")
    parser.add_argument("--size", type=int, default=32, help="of the large views")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()

    views = T.Views([view(args.size, (0.4, 1))] * 2 + [view(args.size // 2, (0.05, 0.4))] * 4)
    dataset = imagedata.open(args.source, labels=False, transform=views)
    loader = imagedata.torch.Loader(dataset, 16, shuffle=True, drop_last=True, channels_last=True)

    torch.manual_seed(0)
    model = network().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(args.epochs):
        total = 0.0
        for batches, _ in loader:  # one batch for each view
            loss = contrastive_loss([nn.functional.normalize(model(batch)) for batch in batches])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")
    print(dataset.stats())


if __name__ == "__main__":
    main()
