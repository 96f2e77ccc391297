import contextlib
import copy
import json
import pickle

import pytest
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

import imagedata.torch
from tests import programs, sets

pytestmark = pytest.mark.frameworks


@pytest.fixture
def dataset(tmp_path):
    return imagedata.open(sets.write_zip(tmp_path / "set.zip", sets.tree(30)))


def test_kept_tensors_are_never_overwritten(dataset):
    part = torch.utils.data.Subset(dataset, range(10, 30))
    loader = imagedata.torch.Loader(part, 2, shuffle=True, fields=("images", "indices", "labels"))
    kept = [(images[1].detach(), indices[1], labels) for _ in range(3) for images, indices, labels in loader]
    assert all(
        sets.is_sample(image, 10 + int(i)) and labels.dtype == torch.int64 for image, i, labels in kept
    )


def test_with_cuda_a_batch_is_the_pinned_block_that_torch_gave(dataset, monkeypatch):
    """With a stand-in for CUDA, since tests need no GPU."""
    empty, pinned = torch.empty, []

    def pinning(*shape, pin_memory, **options):
        pinned.append((pin_memory, empty(*shape, **options)))
        return pinned[-1][1]

    monkeypatch.setattr(torch, "empty", pinning)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(torch.cuda, "device", {1: contextlib.nullcontext()}.get)
    ((images, _),) = imagedata.torch.Loader(dataset, 30)
    assert [(pin, block.untyped_storage() is images.untyped_storage()) for pin, block in pinned] == [
        (True, True)
    ]
    assert sets.is_sample(images[7], 7)


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True, "seed": 3}, {"even": True}, {"weights": range(30)}]
)
def test_the_sampler_gives_a_dataloader_the_loaders_order(dataset, options):
    options = options | {"rank": 3, "world_size": 4}
    sampler = imagedata.torch.Sampler(dataset, **options)
    stock = torch.utils.data.DataLoader(dataset, 3, sampler=sampler, num_workers=1)
    ours = imagedata.torch.Loader(dataset, 3, **options)
    assert len(stock) == len(ours)
    for epoch in (None, None, 7):
        if epoch:
            sampler.set_epoch(epoch), ours.set_epoch(epoch)
        assert all(torch.equal(a[0], b[0]) for a, b in zip(stock, ours, strict=True))


def test_lightning_checkpoints_and_resumes_in_mid_epoch_and_between_epochs(tmp_path, dataset):
    program = """
        import json, lightning, torch, imagedata.torch
        from lightning.pytorch.callbacks import ModelCheckpoint

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

            def training_step(self, batch, _):
                self.seen.append([self.current_epoch, batch[1].tolist()])
                return batch[0].mean() * self.weight

            def validation_step(self, batch, _):
                assert batch[0].shape[1:] == (3, 6, 8)

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.01)

        def fit(checkpoint=None, callbacks=()):
            loader = imagedata.torch.Loader(imagedata.open("set.zip"), 4, shuffle=True, fields=("images", "indices"))
            quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
            saving = {"callbacks": list(callbacks), "enable_checkpointing": bool(callbacks)}
            trainer = lightning.Trainer(max_epochs=3, **saving, **quiet)
            trainer.fit(model := Model(), loader, imagedata.torch.Loader(loader.dataset, 8), ckpt_path=checkpoint)
            return model.seen

        steps = ModelCheckpoint("steps", "{step}", every_n_train_steps=1, save_top_k=-1)
        whole = fit(callbacks=[steps, ModelCheckpoint("epochs", "{epoch}", save_top_k=-1)])
        print(json.dumps([whole, *map(fit, ["steps/step=11.ckpt", "steps/step=16.ckpt", "epochs/epoch=0.ckpt"])]))
    """
    whole, *resumed = json.loads(programs.python(tmp_path, program, cwd=tmp_path).stdout.splitlines()[-1])
    epochs = [[i for number, indices in whole if number == epoch for i in indices] for epoch in range(3)]
    assert [sorted(order) for order in epochs] == [list(range(30))] * 3
    assert epochs[0] != epochs[1] != epochs[2]
    assert resumed == [whole[11:], whole[16:], whole[8:]]


def test_only_a_sampler_that_shards_is_a_distributed_sampler(dataset):
    sharded = pickle.loads(pickle.dumps(imagedata.torch.Sampler(dataset, rank=1, world_size=3)))
    assert isinstance(sharded, torch.utils.data.DistributedSampler)
    assert (sharded.rank, sharded.num_replicas, sharded.epoch, list(sharded)[:2]) == (1, 3, 0, [1, 4])
    assert isinstance(imagedata.torch.Sampler(dataset, distributed=True), torch.utils.data.DistributedSampler)
    assert not isinstance(imagedata.torch.Sampler(dataset), torch.utils.data.DistributedSampler)
    with pytest.warns(UserWarning, match="Make a new one with shuffle="):
        sharded.shuffle = True


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("size", "drop_last"), [(10, False), (8, False), (8, True)])
def test_torchdata_resumes_within_at_and_after_an_epochs_end(dataset, workers, size, drop_last):
    def make(state=None):
        sampler = imagedata.torch.Sampler(dataset, shuffle=True)
        loader = StatefulDataLoader(
            range(30), size, sampler=sampler, num_workers=workers, drop_last=drop_last
        )
        loader.load_state_dict(state or {})
        return loader

    def run(loader, epochs):
        """None leaves the epoch to the sampler."""
        orders = []
        for epoch in epochs:
            if epoch is not None:
                loader.sampler.set_epoch(epoch)
            orders.append([i for batch in loader for i in batch.tolist()])
        return orders

    orders, loader = run(make(), [None] * 6), make()
    loader.sampler.set_epoch(2)
    first, *_, last = [copy.deepcopy(loader.state_dict()) for _ in loader]
    ended = loader.state_dict()
    assert run(make(first), [None, None]) == run(make(first), [2, 3]) == [orders[2][size:], orders[3]]
    assert run(make(last), [2, 3]) == [[], orders[3]]
    assert run(make(ended), [None, None]) == run(make(ended), [3, 4]) == orders[3:5]
    assert run(make(ended), [5]) == orders[5:]
    if not drop_last:
        assert run(make(last), [3, 4]) == orders[3:5]


def test_a_loader_is_no_dataset_for_a_dataloader(dataset):
    with pytest.raises(TypeError, match="get_train_dataloader"):
        list(torch.utils.data.DataLoader(imagedata.torch.Loader(dataset, 2)))
