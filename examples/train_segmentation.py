"""Train torchvision's LR-ASPP from scratch on images and their masks.

python examples/train_segmentation.py VOC2012/JPEGImages VOC2012/SegmentationClass --classes 21 \
    --labels VOC2012/ImageSets/Segmentation/train.txt
"""

import argparse

import torch
from torchvision.models.segmentation import lraspp_mobilenet_v3_large

import imagedata
import imagedata.torch
from imagedata import transforms as T

NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
IGNORED = 255  # what masks hold where the image was padded, and where Pascal VOC has no class


def mean_iou(model: torch.nn.Module, loader: imagedata.Loader, classes: int) -> float:
    """Over the classes that occur."""
    model.eval()
    confusion = torch.zeros(classes * classes, dtype=torch.int64)
    with torch.no_grad():
        for images, masks in loader:
            pairs = masks * classes + model(images)["out"].argmax(1)
            confusion += torch.bincount(pairs[masks != IGNORED], minlength=classes * classes)
    confusion = confusion.view(classes, classes)
    iou = confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())
    return float(iou[confusion.sum(1) > 0].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="anything that imagedata.open takes")
    parser.add_argument("masks")
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--labels", help="a list of the images to use")
    parser.add_argument("--size", type=int, default=480)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    steps = [
        T.RandomResize(args.size * 3 // 4, args.size * 3 // 2),
        T.RandomHorizontalFlip(),
        T.RandomCrop(args.size, pad_if_needed=True),
        NORMALIZE,
    ]
    dataset = imagedata.open(args.images, args.labels, masks=args.masks, mask_fill=IGNORED, transform=steps)
    train, val = dataset.split(0.8)
    train_loader = imagedata.torch.Loader(train, 8, shuffle=True, drop_last=True)
    val_loader = imagedata.torch.Loader(val.with_transform([T.Resize(args.size), NORMALIZE]), 8, pad=True)

    torch.manual_seed(0)
    model = lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=args.classes)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.1  # its own 0.01 needs a thousand steps before validation means anything
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for epoch in range(args.epochs):
        model.train()
        for images, masks in train_loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images)["out"], masks, ignore_index=IGNORED).backward()
            optimizer.step()
        print(f"epoch {epoch}: mean IoU {mean_iou(model, val_loader, args.classes):.3f}")


if __name__ == "__main__":
    main()
