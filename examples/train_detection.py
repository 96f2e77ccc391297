"""Train torchvision's FCOS with a small backbone from scratch, and score it with pycocotools.

python examples/train_detection.py coco/val2017 coco/annotations/instances_val2017.json
"""

import argparse

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import Conv2dNormActivation, box_convert

import imagedata
import imagedata.torch
from imagedata import transforms as T

TO_FRACTIONS = T.Normalize(0, 1)  # the model normalises by itself, from values of 0 to 1


def network(classes: int, size: int) -> FCOS:
    backbone = torch.nn.Sequential(*(Conv2dNormActivation(inputs, 32, stride=2) for inputs in (3, 32, 32)))
    backbone.out_channels = 32
    anchors = AnchorGenerator(((8,),), ((1.0,),))
    return FCOS(backbone, classes, min_size=size, max_size=size, anchor_generator=anchors)


def to_original(boxes: torch.Tensor, matrix: torch.Tensor, size: torch.Tensor) -> torch.Tensor:
    """Boxes on the loader's image, in the pixels of the original one. `matrix` maps the other way."""
    back = matrix.inverse()
    corners = boxes.reshape(-1, 2) @ back[:2, :2].T + back[:2, 2]
    return corners.clamp(min=0).minimum(size.flip(0)).reshape(-1, 4)


def average_precision(model: FCOS, loader: imagedata.Loader, annotations: str) -> float:
    """At an IoU of 0.5."""
    model.eval()
    results, ids = [], []
    with torch.no_grad():
        for images, *fields in loader:
            for found, target, matrix, size in zip(model(list(images)), *fields, strict=True):
                ids.append(int(target["image_id"]))
                boxes = box_convert(to_original(found["boxes"], matrix, size), "xyxy", "xywh").tolist()
                results += [
                    {"image_id": ids[-1], "category_id": label, "bbox": box, "score": score}
                    for box, label, score in zip(
                        boxes, found["labels"].tolist(), found["scores"].tolist(), strict=True
                    )
                ]
    if not results:
        return 0
    truth = COCO(annotations)
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.params.imgIds = ids
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="anything that imagedata.open takes")
    parser.add_argument("annotations", help="a local COCO file, since pycocotools reads it too")
    parser.add_argument("--size", type=int, default=480)
    parser.add_argument("--epochs", type=int, default=15)
    args = parser.parse_args()

    steps = [T.Letterbox(args.size), TO_FRACTIONS]
    dataset = imagedata.open(args.images, boxes=args.annotations, transform=steps)
    train, val = dataset.split(0.8)
    train_loader = imagedata.torch.Loader(
        train.with_transform([T.RandomHorizontalFlip(), *steps]), 8, shuffle=True
    )
    val_loader = imagedata.torch.Loader(val, 8, fields=("images", "labels", "matrices", "original_sizes"))

    torch.manual_seed(0)
    model = network(len(dataset.classes), args.size)
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(args.epochs):
        for images, targets in train_loader:
            optimizer.zero_grad()
            sum(model(list(images), targets).values()).backward()
            optimizer.step()
    score = average_precision(model, val_loader, args.annotations)
    print(f"AP at IoU 0.5: {score:.3f}")


if __name__ == "__main__":
    main()
