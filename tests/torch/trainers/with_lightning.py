"""Started as a plain script, so that Lightning's own launcher starts the second rank."""

import functools
from pathlib import Path

import lightning
import pytest
import torch
import torch.distributed as dist
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from imagedata._sampling import ranks
from imagedata.torch import Loader, Sampler
from tests.torch.trainers.recording import VALIDATION_COUNT, numbered, record


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.steps, self.means = torch.nn.Parameter(torch.ones(1)), [], []
        self.mean = torchmetrics.MeanMetric()

    def training_step(self, batch, _):
        self.steps.append([self.current_epoch, batch[1].tolist()])
        self.ranks_on_node = ranks.count_ranks_on_node()
        return batch[0].mean() * self.weight

    def validation_step(self, batch, _):
        self.mean.update(batch[1].float())
        self.log("mean", self.mean)

    def on_validation_end(self):
        self.means.append(float(self.trainer.callback_metrics["mean"]))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


class Scheduled(Model):
    def configure_optimizers(self):
        self.planned = (
            self.trainer.estimated_stepping_batches
        )  # sets up the loaders before the checkpoint is read
        return super().configure_optimizers()


class LogsNumbers(Model):
    def validation_step(self, batch, _):
        self.log("mean", batch[1].double().mean(), batch_size=len(batch[1]), sync_dist=True)


class Gathers(Model):
    def validation_step(self, batch, number):
        assert self.all_gather(torch.tensor(number)).tolist() == [number, number]
        super().validation_step(batch, number)


def fit(train, validation, folder=None, checkpoint=None, kind=Model, **options):
    callbacks = [
        ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1),
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1, save_on_train_epoch_end=True),
    ]
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=3,
        num_sanity_val_steps=0,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=callbacks if folder else [],
        enable_checkpointing=bool(folder),
        **options,
    )
    trainer.fit(model := kind(), train, validation, ckpt_path=checkpoint)
    return model


def run(folder, make, validation, kind=Model, checkpoints=((6, "step=6"), (8, "step=8"), (4, "epoch=0"))):
    whole = fit(make(), validation, folder, kind=kind)
    resumed = {
        steps: fit(make(), validation, checkpoint=f"{folder}/{name}.ckpt", kind=kind).steps
        for steps, name in checkpoints
    }
    return {"steps": whole.steps, "means": whole.means, "resumed": resumed, "on_node": whole.ranks_on_node}


def ours(batch_size=3):
    return Loader(numbered(), batch_size, shuffle=True, distributed=True)


def validation():
    return Loader(numbered(VALIDATION_COUNT), 4, distributed=True)


def stock(kind, workers=0, **options):
    return kind(numbered(), 3, sampler=Sampler(numbered(), shuffle=True, **options), num_workers=workers)


def stock_validation():
    dataset = numbered(VALIDATION_COUNT)
    return DataLoader(dataset, 4, sampler=Sampler(dataset, distributed=True))


def lightning_loader():
    return run("loader", ours, validation())


def lightning_sampler():
    return run("sampler", lambda: stock(StatefulDataLoader, distributed=True), stock_validation())


def lightning_sampler_with_workers():
    return run("workers", lambda: stock(StatefulDataLoader, 1, distributed=True), stock_validation())


def lightning_scheduled_loader():
    return run("scheduled", ours, validation(), Scheduled)


def lightning_scheduled_sampler():
    make = functools.partial(stock, StatefulDataLoader, 1, distributed=True)
    return run("scheduled-sampler", make, stock_validation(), Scheduled)


def lightning_stateless_dataloader():
    make = functools.partial(stock, DataLoader, 1, distributed=True)
    return run(
        "stateless",
        make,
        stock_validation(),
    )


def lightning_length():
    before = len(loader := ours())
    return {"lengths": [before, fit(loader, validation(), kind=Scheduled).planned]}


def lightning_logged_number():
    return {"means": fit(ours(), validation(), kind=LogsNumbers).means}


def lightning_logged_number_with_sampler():
    return {"means": fit(ours(), stock_validation(), kind=LogsNumbers).means}


def lightning_unsharded_sampler():
    return run("unsharded", lambda: stock(DataLoader, 1), validation(), checkpoints=[(4, "epoch=0")])


def lightning_other_batch_size():
    models = {size: fit(ours(size), validation(), checkpoint="loader/step=6.ckpt") for size in (2, 4, 12)}
    return {"sizes": {size: {"steps": model.steps, "means": model.means} for size, model in models.items()}}


def lightning_other_batch_size_with_a_limit():
    with pytest.raises(ValueError) as caught:
        fit(ours(2), validation(), checkpoint="loader/step=6.ckpt", limit_train_batches=5)
    return {"error": str(caught.value)}


def lightning_unsharded_loader():
    with pytest.raises(ValueError) as caught:
        fit(Loader(numbered(), 3, shuffle=True), validation())
    return {"error": str(caught.value)}


def lightning_collective_in_validation():
    """21 samples in batches of 5 would be three steps on one rank and two on the other."""
    return {"means": fit(ours(), Loader(numbered(VALIDATION_COUNT), 5, distributed=True), kind=Gathers).means}


if __name__ == "__main__":
    # The ranks meet in a file, since the default opens a port that may be taken, on every interface.
    meeting = Path("meeting").resolve().as_uri()
    dist.init_process_group = functools.partial(dist.init_process_group, init_method=meeting)
    record(
        lightning_length,  # first, before there are ranks
        lightning_loader,
        lightning_sampler,
        lightning_sampler_with_workers,
        lightning_scheduled_loader,
        lightning_scheduled_sampler,
        lightning_stateless_dataloader,
        lightning_logged_number,
        lightning_logged_number_with_sampler,
        lightning_unsharded_sampler,
        lightning_other_batch_size,
        lightning_other_batch_size_with_a_limit,
        lightning_unsharded_loader,
        lightning_collective_in_validation,
    )
