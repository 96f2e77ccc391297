"""Train a tiny text-to-image denoiser under Accelerate, with aspect buckets and SDXL's conditioning.

    accelerate launch examples/train_text_to_image.py "hdfs://namenode:8020/data/captioned-{000..127}.tar" runs/one

Each image has its caption beside it in a .txt. Started again, it goes on from the last checkpoint.
"""

import argparse
import os
import zlib
from typing import Any

import torch
from accelerate import Accelerator

import imagedata
import imagedata.torch
from imagedata import transforms as T

WORDS, LENGTH, WIDTH = 4096, 16, 32
FIELDS = {name: name for name in ("images", "labels", "original_sizes", "crop_offsets")}


def tokenise(batch: dict[str, Any]) -> dict[str, Any]:
    """It runs in the Loader's threads. A real model would call its own tokenizer here."""
    tokens = torch.zeros(len(batch["labels"]), LENGTH, dtype=torch.int64)
    for row, caption in zip(tokens, batch.pop("labels"), strict=True):
        words = [1 + zlib.crc32(word.encode()) % (WORDS - 1) for word in caption.lower().split()[:LENGTH]]
        row[: len(words)] = torch.tensor(words)
    return batch | {"tokens": tokens}


class Denoiser(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = torch.nn.EmbeddingBag(WORDS, WIDTH, padding_idx=0)
        self.numbers = torch.nn.Linear(7, WIDTH)
        self.first = torch.nn.Conv2d(3, WIDTH, 3, padding="same")
        self.last = torch.nn.Conv2d(WIDTH, 3, 3, padding="same")

    def forward(self, noisy: torch.Tensor, tokens: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        condition = self.words(tokens) + self.numbers(numbers)
        return self.last(torch.nn.functional.silu(self.first(noisy) + condition[..., None, None]))


def measure_loss(model: Denoiser, batch: dict[str, Any]) -> torch.Tensor:
    images = batch["images"]
    level = torch.rand(len(images), 1, device=images.device)
    noisy = torch.lerp(images, torch.randn_like(images), level[..., None, None])
    # SDXL's conditioning: the original size, the crop's corner and the size of the result.
    size = images.new_tensor(images.shape[2:]).expand(len(images), 2)
    geometry = torch.cat([batch["original_sizes"], batch["crop_offsets"], size], 1) / 1024
    return torch.nn.functional.mse_loss(
        model(noisy, batch["tokens"], torch.cat([level, geometry], 1)), images
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="anything that imagedata.open takes")
    parser.add_argument("checkpoint", help="a folder")
    parser.add_argument("--size", type=int, default=256, help="the side of the square bucket")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()

    steps = [T.AspectBuckets(args.size, "random", "lanczos"), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5)]
    dataset = imagedata.open(args.source, label_field="txt", label_dtype=str, transform=steps)
    loader = imagedata.torch.Loader(
        dataset, args.batch, shuffle=True, fields=FIELDS, batch_transform=tokenise
    )

    accelerator = Accelerator()
    torch.manual_seed(0)
    model = Denoiser()
    model, optimizer, loader = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 0.003), loader)
    step = 0
    if os.path.isdir(args.checkpoint):
        accelerator.load_state(args.checkpoint)  # the Loader's place in its epoch too
        step = int(next(iter(optimizer.state.values()))["step"])
    while step < args.steps:
        for batch in loader:
            optimizer.zero_grad()
            accelerator.backward(loss := measure_loss(model, batch))
            optimizer.step()
            step += 1
            about = f"size {list(batch['images'].shape[2:])}, corners {batch['crop_offsets'].tolist()}"
            accelerator.print(f"step {step}: {about}, loss {loss:.4f}")
            if step == args.steps:
                break
    accelerator.save_state(args.checkpoint)
    accelerator.end_training()


if __name__ == "__main__":
    main()
