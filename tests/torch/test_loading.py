import copy
import pickle
import threading
import types
from unittest import mock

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
def cuda(monkeypatch):
    """A stand-in for two GPUs, of which the test's thread has chosen the second. `on_gpu.py` tries a real one.

    It lists each call with the GPU and the stream that were current, and keeps the pinned blocks.
    """
    current, seen = threading.local(), types.SimpleNamespace(calls=[], pinned=[])
    current.gpu, empty, to = 1, torch.empty, torch.Tensor.to

    def note(*call):
        seen.calls.append((*call, getattr(current, "gpu", 0), getattr(current, "stream", None)))

    def pin(*shape, pin_memory, **options):
        note("pin" if pin_memory else "allocate")
        seen.pinned.append(empty(*shape, **options))
        return seen.pinned[-1]

    def copy_to(tensor, target, **options):
        if isinstance(target, torch.dtype):
            return to(tensor, target)
        note("copy", tensor.dtype, target)
        return tensor.clone()

    def select(name):
        return lambda value: mock.patch.object(current, name, value, create=True)

    seen.side = types.SimpleNamespace(synchronize=lambda: note("wait"))
    monkeypatch.setattr("imagedata.torch._device._copying_stream", {1: seen.side}.get)
    monkeypatch.setattr(torch, "empty", pin)
    monkeypatch.setattr(torch.Tensor, "to", copy_to)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, stream: note("record", stream))
    with mock.patch.multiple(
        torch.cuda,
        is_available=lambda: True,
        init=lambda: None,
        device_count=lambda: 2,
        current_device=lambda: getattr(current, "gpu", 0),
        current_stream=lambda gpu: f"current of {gpu}",
        device=select("gpu"),
        stream=select("stream"),
    ):
        yield seen


def test_with_cuda_a_batch_is_the_pinned_block_that_torch_gave(dataset, cuda):
    ((images, _),) = imagedata.torch.Loader(dataset, 30)
    assert cuda.calls == [("pin", 1, None)]
    assert cuda.pinned[0].untyped_storage() is images.untyped_storage()
    assert sets.is_sample(images[7], 7)


def test_so_is_each_samples_part_of_a_batch(tmp_path, cuda):
    folder = sets.write_folder(tmp_path / "scenes", drawing.members(3))
    dataset = imagedata.open(folder / "images", masks=folder / "masks", boxes=folder / "coco.json")
    ((_, labels),) = imagedata.torch.Loader(dataset, 3)
    assert any(block.untyped_storage() is labels[2]["mask"].untyped_storage() for block in cuda.pinned)
    assert labels[2]["mask"].tolist() == drawing.mask(2).tolist()


def test_bytes_are_copied_on_a_side_stream_and_only_the_callers_gpu_is_touched(dataset, cuda):
    ((images, _),) = imagedata.torch.Loader(dataset, 30, device="cuda")
    assert cuda.calls == [
        ("pin", 1, None),
        *[("copy", dtype, 1, 1, cuda.side) for dtype in (torch.uint8, torch.int64)],
        ("wait", 1, cuda.side),
        *[("record", "current of 1", 1, None)] * 2,
    ]
    assert images.dtype == torch.float32 and sets.is_sample(images[7], 7)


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
