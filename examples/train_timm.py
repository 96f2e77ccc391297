"""Train with timm's transforms and repeated augmentation, through our Loader.

python examples/train_timm.py hdfs://namenode:8020/data/pets.zip/train hdfs://namenode:8020/data/pets.zip/val
"""

import sys

import timm.data
import torch
from train_pytorch import network

from imagedata.torch import ImageFolder, Loader


def main() -> None:
    torch.manual_seed(0)
    train = ImageFolder(sys.argv[1], timm.data.create_transform(32, is_training=True, re_prob=0.25))
    val = ImageFolder(sys.argv[-1], timm.data.create_transform(32))
    loader = Loader(train, 16, shuffle=True, repeats=3)
    model = network(len(train.classes))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(5):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
    with torch.no_grad():
        right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in Loader(val, 64))
    print(f"final accuracy {right / len(val):.3f}")


if __name__ == "__main__":
    main()
