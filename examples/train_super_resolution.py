"""Train a small super-resolution model on patches, and compare it with bicubic enlarging.

python examples/train_super_resolution.py DIV2K_train_LR_bicubic/X4 DIV2K_train_HR
"""

import argparse

import torch
from torch.nn import functional

import imagedata
import imagedata.torch
from imagedata import transforms as T


class Network(torch.nn.Module):
    """It learns what bicubic enlarging leaves out."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale = scale
        last = torch.nn.Conv2d(32, 3 * scale**2, 3, padding="same", padding_mode="replicate")
        first = torch.nn.Conv2d(3, 32, 3, padding="same", padding_mode="replicate")
        self.details = torch.nn.Sequential(first, torch.nn.ReLU(), last, torch.nn.PixelShuffle(scale))

    def enlarge(self, small: torch.Tensor) -> torch.Tensor:
        return functional.interpolate(small, scale_factor=self.scale, mode="bicubic")

    def forward(self, small: torch.Tensor) -> torch.Tensor:
        return self.enlarge(small) + self.details(small - 0.5)


def measure_psnr(errors: list[torch.Tensor]) -> float:
    return float(-10 * torch.stack(errors).log10().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", help="anything that imagedata.open takes")
    parser.add_argument("large", help="the same images, larger by a whole factor")
    parser.add_argument("--patch", type=int, default=48, help="in pixels of the small images")
    parser.add_argument("--epochs", type=int, default=100)
    args = parser.parse_args()

    options = {"labels": False, "transform": T.Normalize(0, 1), "decoded_cache": True}
    small, large = imagedata.open(args.small, **options), imagedata.open(args.large, **options)
    train, val = imagedata.align([small, large]).split(0.9)
    patches = train.with_transform([T.RandomCrop(args.patch), T.RandomHorizontalFlip(), T.RandomRotate90()])
    loader = imagedata.torch.Loader(patches, 16, shuffle=True)

    torch.manual_seed(0)
    (low, high), _ = val[0]
    model = Network(high.shape[1] // low.shape[1])
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(args.epochs):
        for (low, high), _ in loader:
            optimizer.zero_grad()
            functional.mse_loss(model(low), high).backward()
            optimizer.step()

    with torch.no_grad():
        pairs = [pair for pair, _ in imagedata.torch.Loader(val, 1)]
        bicubic, ours = (
            measure_psnr([functional.mse_loss(enlarge(low), high) for low, high in pairs])
            for enlarge in (model.enlarge, model)
        )
    print(f"PSNR: bicubic {bicubic:.2f}, the model {ours:.2f}")


if __name__ == "__main__":
    main()
