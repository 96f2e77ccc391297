"""Train with Hugging Face's Trainer, and go on from the last checkpoint if there is one.

torchrun --nproc-per-node 2 examples/train_transformers.py hdfs://namenode:8020/data/pets.zip
"""

import sys
from pathlib import Path
from typing import Any

import transformers
from train_pytorch import EVAL, TRAIN

import imagedata.torch

FOLDER = Path("transformers-run")
FIELDS = {"pixel_values": "images", "labels": "labels"}


class Trainer(transformers.Trainer):
    def get_train_dataloader(self) -> Any:
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return self.load(self.train_dataset, self.args.train_batch_size, shuffle=True, seed=seed)

    def get_eval_dataloader(self, dataset: Any = None) -> Any:
        if isinstance(dataset, str):  # the name of one of several sets
            dataset = self.eval_dataset[dataset]
        return self.get_test_dataloader(self.eval_dataset if dataset is None else dataset)

    def get_test_dataloader(self, dataset: Any) -> Any:
        return self.load(dataset, self.args.eval_batch_size)

    def load(self, dataset: Any, batch_size: int, **options: Any) -> Any:
        drop_last = self.args.dataloader_drop_last
        loader = imagedata.torch.Loader(dataset, batch_size, drop_last=drop_last, fields=FIELDS, **options)
        return self.accelerator.prepare(loader)


def measure(result: transformers.EvalPrediction) -> dict[str, float]:
    return {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()}


def main() -> None:
    transformers.set_seed(0)
    train, val = imagedata.open(sys.argv[1], transform=TRAIN).split(0.8)
    sizes = {"embedding_size": 16, "hidden_sizes": [16], "depths": [1], "layer_type": "basic"}
    config = transformers.ResNetConfig(num_labels=len(train.classes), **sizes)
    trainer = Trainer(
        transformers.ResNetForImageClassification(config),
        transformers.TrainingArguments(FOLDER, learning_rate=0.01, save_steps=10, report_to=[]),
        train_dataset=train,
        eval_dataset=val.with_transform(EVAL),
        compute_metrics=measure,
    )
    trainer.train(resume_from_checkpoint=any(FOLDER.glob("checkpoint-*")))
    trainer.accelerator.print(
        f"final accuracy {trainer.predict(trainer.eval_dataset).metrics['test_accuracy']:.3f}"
    )


if __name__ == "__main__":
    main()
