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
        size = self.args.train_batch_size
        return self.accelerator.prepare(
            imagedata.torch.Loader(self.train_dataset, size, shuffle=True, fields=FIELDS)
        )

    def get_eval_dataloader(self, dataset: Any = None) -> Any:
        dataset = self.eval_dataset if dataset is None else dataset
        return self.accelerator.prepare(
            imagedata.torch.Loader(dataset, self.args.eval_batch_size, fields=FIELDS)
        )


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
    trainer.accelerator.print(f"final accuracy {trainer.evaluate()['eval_accuracy']:.3f}")


if __name__ == "__main__":
    main()
