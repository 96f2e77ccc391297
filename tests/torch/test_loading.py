import contextlib
import copy
import pickle

import pytest
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

import imagedata.torch
from tests import drawing, sets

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


@pytest.fixture
def pinned(monkeypatch):
    """The blocks that torch gives, with a stand-in for CUDA, since tests need no GPU."""
    empty, pinned = torch.empty, []

    def pinning(*shape, pin_memory, **options):
        pinned.append((pin_memory, empty(*shape, **options)))
        return pinned[-1][1]

    monkeypatch.setattr(torch, "empty", pinning)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(torch.cuda, "device", {1: contextlib.nullcontext()}.get)
    return pinned


def test_with_cuda_a_batch_is_the_pinned_block_that_torch_gave(dataset, pinned):
    ((images, _),) = imagedata.torch.Loader(dataset, 30)
    assert [(pin, block.untyped_storage() is images.untyped_storage()) for pin, block in pinned] == [
        (True, True)
    ]
    assert sets.is_sample(images[7], 7)


def test_so_is_each_samples_part_of_a_batch(tmp_path, pinned):
    folder = sets.write_folder(tmp_path / "scenes", drawing.members(3))
    dataset = imagedata.open(folder / "images", masks=folder / "masks", boxes=folder / "coco.json")
    ((_, labels),) = imagedata.torch.Loader(dataset, 3)
    assert any(block.untyped_storage() is labels[2]["mask"].untyped_storage() for _, block in pinned)
    assert labels[2]["mask"].tolist() == drawing.mask(2).tolist()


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


@pytest.mark.parametrize("workers", [0, 1])
def test_peeks_through_a_dataloader_keep_a_sharded_sampler_in_the_others_epoch(workers):
    def make(rank):
        sampler = imagedata.torch.Sampler(range(200), shuffle=True, rank=rank, world_size=2)
        return torch.utils.data.DataLoader(range(200), 5, sampler=sampler, num_workers=workers)

    loaders = [make(0), make(1)]
    assert next(iter(loaders[0])).tolist() != next(iter(loaders[0])).tolist()
    for _ in range(2):
        assert sorted(torch.cat([*loaders[0], *loaders[1]]).tolist()) == list(range(200))


def test_a_sampler_that_shuffles_on_several_ranks_must_be_told_whether_to_shard(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(imagedata.Error, match="distributed=True"):
        list(imagedata.torch.Sampler(range(8), shuffle=True))
    assert len(list(imagedata.torch.Sampler(range(8), shuffle=True, distributed=False))) == 8


def test_only_a_sampler_that_shards_is_a_distributed_sampler(dataset):
    sharded = pickle.loads(pickle.dumps(imagedata.torch.Sampler(dataset, rank=1, world_size=3)))
    assert isinstance(sharded, torch.utils.data.DistributedSampler)
    assert (sharded.rank, sharded.num_replicas, sharded.epoch, list(sharded)[:2]) == (1, 3, 0, [1, 4])
    assert isinstance(imagedata.torch.Sampler(dataset, distributed=True), torch.utils.data.DistributedSampler)
    assert not isinstance(imagedata.torch.Sampler(dataset), torch.utils.data.DistributedSampler)
    with pytest.raises(AttributeError, match="Make a new one with another shuffle"):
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
