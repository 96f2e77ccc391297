"""The tests of `test_device.py` on a GPU, and those that mean nothing without one: make gpu

This file's name keeps it out of all other runs.
"""

import time

import lightning
import pytest
import torch

import imagedata
from imagedata.torch import Loader
from tests import programs, sets
from tests.torch.test_device import *  # noqa: F403
from tests.torch.test_device import CROP, NORMALIZE, assert_same

TENTH_OF_A_SECOND = 200_000_000  # cycles of the GPU, roughly


@pytest.fixture
def device():
    return torch.device("cuda", torch.cuda.current_device())


@pytest.fixture
def dataset(tmp_path):
    return imagedata.open(sets.write_zip(tmp_path / "set.zip", sets.tree(48)), transform=NORMALIZE)


def test_a_device_is_a_name_or_a_number(dataset, device):
    for name in ("cuda", str(device), device.index):
        assert next(iter(Loader(dataset, 4, device=name)))[0].device == device


@pytest.mark.parametrize("options", [{}, {"channels_last": True}, {"pad": (9, 9)}])
def test_without_a_device_images_are_pinned(dataset, options):
    assert all(images.is_pinned() for images, _ in Loader(dataset, 20, **options))


def test_a_pinned_block_is_not_filled_again_while_a_copy_from_it_waits(dataset, device):
    wanted = [images.clone() for images, _ in Loader(dataset, 2)]
    torch.cuda._sleep(5 * TENTH_OF_A_SECOND)
    copies = [images.cuda(non_blocking=True) for images, _ in Loader(dataset, 2)]
    assert not torch.cuda.current_stream().query()
    assert_same(copies, wanted, device)


def test_nor_is_one_of_which_only_a_part_is_copied(scenes, device):
    dataset = imagedata.open(scenes / "images", masks=scenes / "masks", boxes=scenes / "coco.json")
    loader, options = Loader(dataset, 2, shuffle=True), {"non_blocking": True}
    wanted = [labels[1]["mask"].clone() for _ in range(8) for _, labels in loader]
    loader.set_epoch(0)
    torch.cuda._sleep(5 * TENTH_OF_A_SECOND)
    copies = [labels[1]["mask"].cuda(**options) for _ in range(8) for _, labels in loader]
    assert not torch.cuda.current_stream().query()
    assert_same(copies, wanted, device)


@pytest.mark.parametrize("steps", [[NORMALIZE], [NORMALIZE, imagedata.transforms.RandomErasing()]])
@pytest.mark.parametrize("has_own_stream", [False, True])
def test_batches_arrive_while_the_consumers_stream_is_busy_and_stay_whole(
    dataset, device, steps, has_own_stream
):
    """The consumer lets go of each batch, and breaks out of a pass, long before its stream reads them."""
    dataset = dataset.with_transform(steps)

    def copy_two_passes(loader):
        copies = []
        for count in (5, 24):
            for _, batch in zip(range(count), loader, strict=False):
                copies.append([each.clone() for each in batch])
        return copies

    options = {"shuffle": True, "fields": ("images", "indices")}
    with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
        copy_two_passes(
            Loader(dataset, 2, device=device, **options)
        )  # loading a kernel would wait for the GPU
        torch.cuda._sleep(5 * TENTH_OF_A_SECOND)
        copies = copy_two_passes(Loader(dataset, 2, device=device, **options))
        assert not torch.cuda.current_stream().query()
        assert_same(copies, copy_two_passes(Loader(dataset, 2, **options)), device)


def test_a_batch_is_delivered_only_once_its_copy_has_finished(dataset, device):
    from imagedata.torch._device import _copying_stream

    with torch.cuda.stream(_copying_stream(device.index)):
        torch.cuda._sleep(2 * TENTH_OF_A_SECOND)
    assert_same(
        list(Loader(dataset, 4, seed=1, shuffle=True, device=device)),
        list(Loader(dataset, 4, seed=1, shuffle=True)),
        device,
    )


def test_the_gpus_memory_does_not_grow_with_the_passes_and_is_freed(dataset, device):
    loader, before = Loader(dataset, 4, device=device), torch.cuda.memory_allocated()
    reserved = []
    for _ in range(40):
        next(iter(loader))
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[1]
    for _ in range(100):  # the threads end in their own time
        time.sleep(0.05 * (torch.cuda.memory_allocated() > before))
    assert torch.cuda.memory_allocated() <= before


@pytest.mark.filterwarnings("ignore")
def test_lightning_passes_the_batches_on(dataset, device):
    got, dataset = [], dataset.with_transform([CROP, NORMALIZE])

    class Model(lightning.LightningModule):
        def validation_step(self, batch):
            got.append(batch)

    quiet = {"logger": False, "enable_progress_bar": False}
    lightning.Trainer(accelerator="gpu", devices=1, **quiet).validate(
        Model(), Loader(dataset, 4, device="cuda")
    )
    assert_same(got, list(Loader(dataset, 4)), device)


def test_making_a_loader_leaves_cuda_to_a_forked_child_and_one_without_a_device_needs_none(tmp_path, photos):
    program = """
        import multiprocessing, sys
        import imagedata.torch

        def show(loader):
            images, _ = next(iter(loader))
            print(images.device, flush=True)

        def show_in_child(loader):
            child = multiprocessing.get_context("fork").Process(target=show, args=[loader])
            child.start(), child.join()

        dataset = imagedata.open(sys.argv[1])
        show_in_child(loader := imagedata.torch.Loader(dataset, 4, device="cuda"))
        show(loader)
        show_in_child(imagedata.torch.Loader(dataset, 4))
    """
    assert programs.python(tmp_path, program, photos).stdout.split() == ["cuda:0", "cuda:0", "cpu"]
