"""Accelerate, Hugging Face's Trainer, timm and torchdata. Every run has three epochs of four steps."""

import copy
import itertools

import pytest
import timm.data
import torch
import torch.distributed as dist
import train_transformers
import transformers
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from imagedata.torch import ImageFolder, LabeledImageDataset, Loader, Sampler
from tests import sets
from tests.torch.trainers.recording import COUNT, VALIDATION_COUNT, numbered, record

DICTS = {"pixel_values": "images", "labels": "labels"}


def steps_of(loader, epoch):
    """With the pixels, where they follow from the seed."""
    is_ours = isinstance(loader, Loader) or isinstance(getattr(loader.collate_fn, "__self__", None), Loader)
    return [[epoch, labels.tolist(), *[float(images.sum())] * is_ours] for images, labels in loader]


def run_epochs(loader, epochs, sampler=None):
    steps = []
    for epoch in epochs:
        (sampler or loader).set_epoch(epoch)
        steps += steps_of(loader, epoch)
    return steps


def mean_over_ranks(labels):
    total = torch.tensor([sum(labels), len(labels)], dtype=torch.float64)
    dist.all_reduce(total)
    return [float(total[0] / total[1])]


def with_accelerate(make, validation):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
    loader, validation = accelerator.prepare(make(), validation)
    steps = [step for epoch in range(3) for step in steps_of(loader, epoch)]
    gathered = torch.cat([accelerator.gather_for_metrics(labels) for _, labels in validation]).tolist()
    model, synced = torch.nn.Linear(1, 1), []
    for _ in loader:
        with accelerator.accumulate(model):
            synced.append(accelerator.sync_gradients)

    loader = accelerator.prepare(make())
    loader.set_epoch(1)
    resumed = steps_of(accelerator.skip_first_batches(loader, 2), 1) + run_epochs(loader, [2])
    return {"steps": steps, "gathered": gathered, "synced": synced, "resumed": {6: resumed}}


def accelerate_loader():
    return with_accelerate(lambda: Loader(numbered(), 3, shuffle=True), Loader(numbered(VALIDATION_COUNT), 4))


def accelerate_grouped():
    def make(count=COUNT, **options):
        return Loader(numbered(count), 3, groups=[i % 4 for i in range(count)], **options)

    result = with_accelerate(lambda: make(shuffle=True), make(VALIDATION_COUNT))
    return result | {"gathered": sorted(result["gathered"])}


def stock(count=COUNT, batch_size=3, kind=DataLoader, workers=0, **options):
    return kind(numbered(count), batch_size, sampler=Sampler(numbered(count), **options), num_workers=workers)


def accelerate_sampler():
    return with_accelerate(
        lambda: stock(shuffle=True, distributed=True), stock(VALIDATION_COUNT, 4, distributed=True)
    )


def accelerate_unsharded_sampler():
    return with_accelerate(lambda: stock(shuffle=True), stock(VALIDATION_COUNT, 4))


def accelerate_state():
    return with_saved_state(lambda: Loader(numbered(), 3, shuffle=True, distributed=True))


def accelerate_state_with_sampler():
    stateful = DataLoaderConfiguration(use_stateful_dataloader=True)
    return with_saved_state(lambda: stock(shuffle=True, distributed=True), dataloader_config=stateful)


def with_saved_state(make_loader, **options):
    def make():
        accelerator = Accelerator(cpu=True, **options)
        return accelerator, accelerator.prepare(make_loader())

    accelerator, loader = make()
    steps = run_epochs(loader, range(3))
    loader.set_epoch(1)
    list(itertools.islice(loader, 2))
    accelerator.save_state("state")
    accelerator.wait_for_everyone()
    accelerator, loader = make()
    accelerator.load_state("state")
    if options:
        loader.set_epoch(1)  # Accelerate saves only the number of batches for a stock loader
    return {"steps": steps, "resumed": {6: steps_of(loader, 1) + steps_of(loader, 2)}}


def accelerate_unprepared():
    list(Loader(numbered(VALIDATION_COUNT), 4, distributed=True))
    with pytest.raises(ValueError) as caught:
        list(Loader(numbered(), 4, shuffle=True))
    return {"error": str(caught.value)}


def accelerate_state_of_last_batch():
    """The loop of diffusers' scripts, which take the first epoch from the number of steps."""

    def train(first_step):
        accelerator, steps = Accelerator(cpu=True), []
        loader = accelerator.prepare(Loader(numbered(), 3, shuffle=True))
        if first_step:
            accelerator.load_state("last-batch")
        elif accelerator.is_main_process:
            next(iter(loader))
        for epoch in range(first_step // len(loader), 3):
            for _, labels in loader:
                steps.append([epoch, labels.tolist()])
                if first_step + len(steps) == len(loader):
                    accelerator.save_state("last-batch")
        accelerator.wait_for_everyone()
        return steps

    return {"steps": train(0), "resumed": {4: train(4)}}


def accelerate_refusals():
    splitting = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(split_batches=True))
    with pytest.raises(ValueError) as split:
        splitting.prepare(Loader(numbered(), 4))
    accelerator = Accelerator(cpu=True)
    loader = accelerator.prepare(Loader(numbered(), 3))
    loader.load_state_dict(loader.state_dict() | {"position": 6})
    with pytest.raises(ValueError) as skipped:
        list(accelerator.skip_first_batches(loader, 2))
    return {"errors": [str(split.value), str(skipped.value)]}


class Recorder(transformers.Trainer):
    def training_step(self, model, inputs, *arguments):
        self.steps.append([int(self.state.epoch), inputs["labels"].tolist()])
        return super().training_step(model, inputs, *arguments)


class WithLoader(Recorder, train_transformers.Trainer):
    """With the example's loaders."""


class WithSampler(Recorder):
    def _get_train_sampler(self, dataset=None):
        return Sampler(self.train_dataset, shuffle=True, distributed=True)


def collate(pairs):
    return dict(zip(DICTS, torch.utils.data.default_collate(pairs), strict=True))


def with_trainer(kind):
    def train(folder, checkpoint=None, **seeds):
        sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
        config = transformers.ViTConfig(image_size=4, patch_size=2, num_labels=COUNT, **sizes)
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=3,
            per_device_eval_batch_size=4,
            num_train_epochs=3,
            save_steps=2,
            save_strategy="no" if checkpoint else "steps",
            use_cpu=True,
            ddp_backend="gloo",
            report_to=[],
            disable_tqdm=True,
            **seeds,
        )
        model = transformers.ViTForImageClassification(config)
        trainer = kind(model, arguments, collate, numbered(), numbered(VALIDATION_COUNT))
        trainer.steps = []
        trainer.train(checkpoint)
        dist.barrier()
        return trainer

    folder = kind.__name__
    whole = train(folder)
    resumed = {steps: train(folder, f"{folder}/checkpoint-{steps}").steps for steps in (6, 8)}
    gathered = whole.evaluation_loop(whole.get_eval_dataloader(), "Evaluation").label_ids.tolist()
    result = {"steps": whole.steps, "resumed": resumed, "gathered": gathered}
    if kind is WithLoader:
        result["predicted"] = whole.predict(whole.eval_dataset).label_ids.tolist()
        seeds = [{"seed": 1}, {"seed": 2, "data_seed": 1}]
        result["seeded"] = [train("seeded", **each).steps for each in seeds]
    return result


def trainer_loader():
    return with_trainer(WithLoader)


def trainer_sampler():
    return with_trainer(WithSampler)


def trainer_dataset():
    return with_trainer(Recorder)


def torchdata_sampler():
    def make():
        return stock(kind=StatefulDataLoader, workers=1, shuffle=True, distributed=True)

    loader = make()
    steps = run_epochs(loader, range(3), loader.sampler)
    loader.sampler.set_epoch(1)
    list(itertools.islice(loader, 2))
    state, loader = copy.deepcopy(loader.state_dict()), make()
    loader.load_state_dict(state)
    validation = stock(VALIDATION_COUNT, 4, StatefulDataLoader, distributed=True)
    means = mean_over_ranks([label for _, labels in steps_of(validation, 0) for label in labels])
    return {"steps": steps, "resumed": {6: steps_of(loader, 1) + steps_of(loader, 2)}, "means": means}


def timm_create_loader():
    dataset = LabeledImageDataset([(key, i) for i, key in enumerate(sets.tree(COUNT))], "set.zip")
    options = {"is_training": True, "distributed": True, "num_workers": 0, "device": torch.device("cpu")}
    loader = timm.data.create_loader(dataset, (3, 4, 4), 3, **options)
    assert next(iter(loader))[0].shape == (3, 3, 4, 4)
    steps = []
    for epoch in range(3):
        loader.sampler.set_epoch(epoch)
        steps += [[epoch, labels.tolist()] for _, labels in loader]
    return {"steps": steps}


def timm_transform():
    def make(is_training=True):
        dataset = ImageFolder("set.zip", timm.data.create_transform(4, is_training=is_training)).dataset
        dataset = dataset if is_training else dataset.subset(range(VALIDATION_COUNT))
        return Loader(dataset, 3, shuffle=is_training, distributed=True, fields=("images", "indices"))

    steps, loader = run_epochs(make(), range(3)), make()
    loader.set_epoch(1)
    list(itertools.islice(loader, 2))
    (resumed := make()).load_state_dict(loader.state_dict())
    means = mean_over_ranks([i for _, indices, _ in steps_of(make(False), 0) for i in indices])
    return {"steps": steps, "resumed": {6: run_epochs(resumed, [1, 2])}, "means": means}


if __name__ == "__main__":
    dist.init_process_group("gloo")
    record(
        torchdata_sampler,
        timm_create_loader,
        timm_transform,
        accelerate_loader,
        accelerate_grouped,
        accelerate_sampler,
        accelerate_unsharded_sampler,
        accelerate_state,
        accelerate_state_with_sampler,
        accelerate_state_of_last_batch,
        accelerate_refusals,
        accelerate_unprepared,
        trainer_loader,
        trainer_sampler,
        trainer_dataset,
    )
    dist.destroy_process_group()
