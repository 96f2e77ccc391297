"""Whether a pretrained classifier sees the same in our EVAL as in torchvision's."""

from pathlib import Path

import numpy as np
import timm
import torch

from benchmarks.contenders import ours, pytorch
from benchmarks.tasks import STD, Epoch, Task

MODEL = "resnet18.a1_in1k"  # from huggingface.co


def report(folder: Path) -> None:
    model = timm.create_model(MODEL, pretrained=True).eval()

    @torch.inference_mode()
    def outcome(epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        images = torch.cat([torch.as_tensor(images) for images, _ in epoch()])
        return images.numpy(), torch.cat([model(part).argmax(1) for part in images.split(16)]).numpy()

    (own, own_top), (other, other_top) = (
        outcome(make(str(folder), Task.EVAL)) for make in (ours.loader, pytorch.image_folder)
    )
    errors = np.abs(own - other).mean(axis=(2, 3)) @ STD * 255 / 3
    print(f"\n{MODEL} gives the same top class on {np.sum(own_top == other_top)} of {len(own)} photos.")
    print(
        f"EVAL pixels differ by {errors.mean():.2f} of 255 on average, and {errors.max():.2f} in the worst photo."
    )
