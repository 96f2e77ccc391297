"""Train torchvision's Mask R-CNN with a small backbone from scratch, and score its masks with pycocotools.

python examples/train_mask_rcnn.py coco/val2017 coco/annotations/instances_val2017.json
"""

import argparse

import numpy as np
import pycocotools.mask
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.models.detection import MaskRCNN, faster_rcnn, mask_rcnn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign

import imagedata
import imagedata.torch
from imagedata import transforms as T

TO_FRACTIONS = T.Normalize(0, 1)  # the model resizes and normalises by itself, from values of 0 to 1
FIELDS = ("images", "labels", "sizes")
CHANNELS = 16


def network(classes: int, size: int) -> MaskRCNN:
    """Every part is small, so that it trains on a CPU. For real work, take ``maskrcnn_resnet50_fpn``."""
    layers = (Conv2dNormActivation(inputs, CHANNELS, stride=2) for inputs in (3, CHANNELS))
    backbone = torch.nn.Sequential(*layers)
    backbone.out_channels = CHANNELS
    return MaskRCNN(
        backbone,
        min_size=size,
        max_size=size * 5 // 3,
        rpn_anchor_generator=AnchorGenerator(((size // 2,),), ((1.0,),)),
        rpn_post_nms_top_n_train=32,
        rpn_post_nms_top_n_test=32,
        box_roi_pool=MultiScaleRoIAlign(["0"], 7, 1),
        box_head=faster_rcnn.TwoMLPHead(CHANNELS * 7 * 7, 64),
        box_predictor=faster_rcnn.FastRCNNPredictor(64, classes),
        mask_roi_pool=MultiScaleRoIAlign(["0"], 7, 1),
        mask_head=mask_rcnn.MaskRCNNHeads(CHANNELS, [CHANNELS], 1),
        mask_predictor=mask_rcnn.MaskRCNNPredictor(CHANNELS, CHANNELS, classes),
    )


def unpadded(images: torch.Tensor, sizes: torch.Tensor) -> list[torch.Tensor]:
    return [image[:, :height, :width] for image, (height, width) in zip(images, sizes, strict=True)]


def average_precision(model: MaskRCNN, loader: imagedata.Loader, annotations: str) -> float:
    """Of the masks, at an IoU of 0.5. The loader has not resized the images, so they are in COCO's pixels."""
    model.eval()
    results, ids = [], []
    with torch.no_grad():
        for images, targets, sizes in loader:
            for found, target in zip(model(unpadded(images, sizes)), targets, strict=True):
                ids.append(int(target["image_id"]))
                for mask, label, score in zip(found["masks"], found["labels"], found["scores"], strict=True):
                    encoded = pycocotools.mask.encode(np.asfortranarray(mask[0].numpy() > 0.5))
                    result = {"category_id": int(label), "segmentation": encoded, "score": float(score)}
                    results.append({"image_id": ids[-1], **result})
    if not results:
        return 0
    truth = COCO(annotations)
    scoring = COCOeval(truth, truth.loadRes(results), "segm")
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

    dataset = imagedata.open(
        args.images, boxes=args.annotations, object_fields=["masks"], transform=TO_FRACTIONS
    )
    train, val = dataset.split(0.8)
    train = train.with_transform([T.RandomHorizontalFlip(), TO_FRACTIONS])
    train_loader = imagedata.torch.Loader(train, 4, shuffle=True, pad=True, fields=FIELDS)

    torch.manual_seed(0)
    model = network(len(dataset.classes), args.size)
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(args.epochs):
        for images, targets, sizes in train_loader:
            optimizer.zero_grad()
            sum(model(unpadded(images, sizes), targets).values()).backward()
            optimizer.step()
    score = average_precision(
        model, imagedata.torch.Loader(val, 4, pad=True, fields=FIELDS), args.annotations
    )
    print(f"Mask AP at IoU 0.5: {score:.3f}")


if __name__ == "__main__":
    main()
