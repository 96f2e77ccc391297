"""Resuming under Lightning on one rank, after every way in which a run can stop."""

import contextlib
import importlib

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import imagedata
from imagedata.torch import Loader, Sampler
from tests import sets

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Recording:
    """Notes the epoch and the batch of each step. At step `stop` it raises, or asks to stop as max_time does."""

    def __init__(self, stop=None, raises=False):
        super().__init__()
        self.weight, self.steps = torch.nn.Parameter(torch.ones(1)), []
        self.stop, self.raises = stop, raises

    def training_step(self, batch, number):
        if self.raises and self.global_step == self.stop:
            raise ZeroDivisionError
        self.trainer.should_stop = not self.raises and self.global_step + 1 == self.stop
        self.steps.append((self.current_epoch, number, repr(batch)))
        return self.weight * 2

    def validation_step(self, batch, _):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


class Model(Recording, lightning.LightningModule):
    pass


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    return imagedata.open(sets.write_zip(folder / "set.zip", sets.tree(16)), cache=folder / "store")


def ours(dataset, batch_size=4, **options):
    return Loader(dataset, batch_size, shuffle=True, fields=["indices"], threads=1, **options)


def stock(kind, count=16, **options):
    return kind(range(count), 4, sampler=Sampler(range(count), shuffle=True), **options)


LOADERS = {
    "loader": ours,
    "groups": lambda dataset: ours(dataset, groups=[0, 1] * 8),
    "two loaders": lambda dataset: {"long": ours(dataset), "short": ours(dataset, 8)},
    "one runs out": lambda dataset: CombinedLoader([ours(dataset), ours(dataset, 16)], "max_size"),
    "stateful": lambda dataset: [stock(StatefulDataLoader), stock(StatefulDataLoader, 8)],
    "stateless": lambda dataset: stock(DataLoader),
}


def fit(loaders, model=None, checkpoint=None, validates=False, callbacks=(), **options):
    options = QUIET | {"max_epochs": 3, "enable_checkpointing": bool(callbacks)} | options
    trainer, model = lightning.Trainer(callbacks=list(callbacks), **options), model or Model()
    with contextlib.suppress(ZeroDivisionError):
        trainer.fit(model, loaders, DataLoader([0]) if validates else None, ckpt_path=checkpoint)
    return model.steps


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("cause", ["max_steps", "max_time", "exception", "kill"])
@pytest.mark.parametrize(
    ("validates", "limit"), [(False, {"max_steps": 12}), (True, {})], ids=["steps", "epochs"]
)
def test_a_resumed_run_sees_what_an_unbroken_one_sees(tmp_path, dataset, kind, cause, validates, limit):
    def run(*arguments, **options):
        return fit(LOADERS[kind](dataset), *arguments, validates=validates, **limit | options)

    whole = run(callbacks=[ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)])
    assert len({batch for *_, batch in whole}) == 12
    for stop in (4, 6, 7):
        folder = tmp_path / str(stop)
        path, last = folder / "last.ckpt", ModelCheckpoint(folder, save_last=True)
        if cause == "max_steps":
            run(callbacks=[last], max_steps=stop)
        elif cause == "max_time":
            run(Model(stop), callbacks=[last])
        elif cause == "exception":
            run(Model(stop, raises=True), callbacks=[OnExceptionCheckpoint(folder, "last")])
        else:
            path = tmp_path / f"step={stop}.ckpt"
        assert run(checkpoint=path) == whole[stop:]


def test_a_run_that_was_resumed_can_be_resumed_again(tmp_path, dataset):
    steps, path = [], None
    for stop in (1, 3, 4, 6, 8, 12):
        saving = ModelCheckpoint(tmp_path / str(stop), save_last=True)
        steps += fit(LOADERS["two loaders"](dataset), checkpoint=path, callbacks=[saving], max_steps=stop)
        path = saving.last_model_path
    assert steps == fit(LOADERS["two loaders"](dataset))


def test_a_checkpoint_with_only_the_loaders_state_resumes(tmp_path, dataset):
    """As release 0.1 left them."""
    fit(ours(dataset), callbacks=[ModelCheckpoint(tmp_path, save_last=True)], max_steps=6)
    checkpoint = torch.load(path := tmp_path / "last.ckpt")
    del checkpoint["imagedata_lengths"]
    torch.save(checkpoint, path)
    assert fit(ours(dataset), checkpoint=path) == fit(ours(dataset))[6:]


def test_the_standalone_package_resumes_too(tmp_path, dataset):
    standalone = importlib.import_module("pytorch_lightning")
    kind, steps = type("Model", (Recording, standalone.LightningModule), {}), []
    for stop, path in ((6, None), (12, tmp_path / "saved.ckpt")):
        trainer = standalone.Trainer(max_steps=stop, enable_checkpointing=False, **QUIET)
        trainer.fit(model := kind(), ours(dataset), ckpt_path=path)
        trainer.save_checkpoint(tmp_path / "saved.ckpt")
        steps += model.steps
    assert steps == fit(ours(dataset))


def test_overfitting_names_a_remedy_that_works(dataset):
    with pytest.raises(TypeError, match="limit_train_batches=.*shuffle=False"):
        fit(ours(dataset), overfit_batches=2)
    steps = fit(Loader(dataset, 4, shuffle=False, fields=["indices"]), limit_train_batches=2)
    assert (len(steps), len({batch for *_, batch in steps})) == (6, 2)


def test_fabric_names_a_remedy_that_works(dataset):
    fabric, loader = lightning.Fabric(accelerator="cpu"), Loader(dataset, 4, distributed=True)
    with pytest.raises(TypeError, match="distributed=True.*fabric.to_device"):
        fabric.setup_dataloaders(loader)
    assert [len(fabric.to_device(batch)[0]) for batch in loader] == [4] * 4


def test_a_version_that_would_resume_with_other_batches_is_refused(tmp_path, dataset, monkeypatch):
    fit(ours(dataset), callbacks=[ModelCheckpoint(tmp_path, save_last=True)], max_steps=2)
    monkeypatch.setattr(lightning.pytorch, "__version__", "2.5.2")
    with pytest.raises(imagedata.Error, match="lightning>=2.5.3"):
        fit(ours(dataset), checkpoint=tmp_path / "last.ckpt")
