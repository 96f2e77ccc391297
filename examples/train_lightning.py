"""Train with Lightning, and go on from the last checkpoint if there is one.

python examples/train_lightning.py hdfs://namenode:8020/data/pets.zip
"""

import sys

import lightning
import torch
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint
from train_pytorch import EVAL, TRAIN, network

import imagedata.torch


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = network(classes)
        self.accuracy = torchmetrics.Accuracy(
            "multiclass", num_classes=classes
        )  # exact on any number of ranks

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> None:
        self.accuracy.update(self.network(batch[0]), batch[1])
        self.log("accuracy", self.accuracy)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.01)


def main() -> None:
    torch.manual_seed(0)
    train, val = imagedata.open(sys.argv[1], transform=TRAIN).split(0.8)
    saving = ModelCheckpoint("lightning-run", every_n_train_steps=10, save_last=True)
    trainer = lightning.Trainer(max_epochs=5, callbacks=[saving], logger=False, enable_progress_bar=False)
    model = Classifier(len(train.classes))
    loader = imagedata.torch.Loader(train, 16, shuffle=True, distributed=True)
    val_loader = imagedata.torch.Loader(val.with_transform(EVAL), 64, distributed=True)
    trainer.fit(model, loader, val_loader, ckpt_path="last")
    (metrics,) = trainer.validate(model, val_loader, verbose=False)
    trainer.print(f"final accuracy {metrics['accuracy']:.3f}")


if __name__ == "__main__":
    main()
