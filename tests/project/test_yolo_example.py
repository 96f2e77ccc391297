"""Ultralytics trains through the example, from a zip in HDFS, offline and without pretrained weights."""

import json
import re
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests import programs, sets
from tests.project.test_examples import EXAMPLES, OFF_THE_NETWORK, TORCHRUN

pytestmark = [pytest.mark.frameworks, pytest.mark.cluster]

SIZE, EPOCHS, BATCH = 64, 16, 8
HEADS = {
    "detect": ["Detect", ["nc"]],
    "segment": ["Segment", ["nc", 8, 16]],
    "pose": ["Pose", ["nc", "kpt_shape"]],
}

# The example validates its weights, and then Ultralytics does, and trains. One process saves an import of torch.
COMPARISON = """
import runpy, sys
from ultralytics import YOLO
size, epochs, batch, ours = *map(int, sys.argv[1:4]), sys.argv[4]
sys.argv = [*sys.argv[5:], ours, "--epochs", "0"]
runpy.run_path(sys.argv[0], run_name="__main__")
options = dict(data="set/data.yaml", imgsz=size, batch=batch, device="cpu", plots=False, workers=0)
print("ours:", YOLO(ours).val(**options).box.map)
print("stock:", YOLO("detect.yaml").train(epochs=epochs, nbs=batch, amp=False, **options).box.map)
"""


def draw_set(task, counts):
    """Red and blue triangles on noise. A triangle's corners are its polygon and its key points."""
    rng, about = (
        np.random.default_rng(0),
        {"train": "images/train", "val": "images/val", "names": ["red", "blue"]},
    )
    about |= {"kpt_shape": [3, 3], "flip_idx": [0, 2, 1]} if task == "pose" else {}
    members = {
        "data.yaml": "".join(f"{name}: {json.dumps(value)}\n" for name, value in about.items()).encode()
    }
    for split, count in zip(("train", "val"), counts, strict=True):
        for number in range(count):
            image, lines = Image.fromarray(sets.pixels(number, (96, 128)) // 3), []
            for half in (0, 0.5):
                label, (width, height) = rng.integers(2), rng.uniform(0.3, 0.48, 2)
                left, top = half + rng.uniform(0, 0.5 - width), rng.uniform(0, 1 - height)
                corners = np.array([(0.5, 0), (0, 1), (1, 1)]) * (width, height) + (left, top)
                ImageDraw.Draw(image).polygon((corners * image.size).ravel().tolist(), ("red", "blue")[label])
                box = [left + width / 2, top + height / 2, width, height]
                points = np.pad(corners, ((0, 0), (0, 1)), constant_values=2).ravel()
                values = {"detect": box, "segment": corners.ravel(), "pose": [*box, *points]}[task]
                lines.append(" ".join(map(str, [label, *values])))
            members[f"images/{split}/{number}.jpg"] = sets.encoded(np.asarray(image), "JPEG", quality=90)
            members[f"labels/{split}/{number}.txt"] = "\n".join(lines).encode()
    return members


@pytest.fixture
def prepare(tmp_path, hdfs):
    """Gives a function that runs a program with a small model and a drawn set for the task at hand."""

    def prepare(task, counts):
        members = draw_set(task, counts)
        sets.write_folder(tmp_path / "set", members)
        url = hdfs.put(sets.write_zip(tmp_path / "set.zip", members), f"/yolo/{task}.zip")
        layers = [
            [-1, 1, "Conv", [width, 3, stride]]
            for width, stride in [(8, 2), (16, 2), (32, 2), (32, 1), (32, 1), (32, 2)]
        ]
        model = {"nc": 2, "backbone": layers, "head": [[[4, 5], 1, *HEADS[task]]]}
        (tmp_path / f"{task}.yaml").write_text(
            json.dumps(model | ({"kpt_shape": [3, 3]} if task == "pose" else {}))
        )
        sets.write_folder(tmp_path / "settings", {"Ultralytics/Arial.ttf": b""})  # or it would fetch the font
        offline = {
            "YOLO_OFFLINE": "1",
            "YOLO_AUTOINSTALL": "false",
            "YOLO_CONFIG_DIR": str(tmp_path / "settings"),
        }
        options = {"cwd": tmp_path, "OMP_NUM_THREADS": "1"} | offline | OFF_THE_NETWORK
        example = [EXAMPLES / "train_yolo.py", url, "--size", str(SIZE), "--batch", str(BATCH)]
        return example, lambda *command: programs.run(*command, **options).stdout

    return prepare


def find(name, out):
    return float(re.findall(rf"{re.escape(name)}: (\S+)", out)[-1])


def test_detection_learns_and_validates_as_with_the_stock_loader(prepare):
    example, run = prepare("detect", (128, 32))
    trained = find("mAP50-95(B)", run(sys.executable, *example, "detect.yaml", "--epochs", str(EPOCHS)))
    weights = "runs/detect/weights/last.pt"
    out = run(sys.executable, "-c", COMPARISON, *map(str, (SIZE, EPOCHS, BATCH)), weights, *example)
    assert find("mAP50-95(B)", out) == pytest.approx(find("ours", out), abs=0.01)
    assert trained > max(find("stock", out) - 0.1, 0.4)


@pytest.mark.parametrize(("task", "ranks", "metric"), [("segment", 2, "mAP50(M)"), ("pose", 1, "mAP50(P)")])
def test_the_other_tasks_learn(prepare, task, ranks, metric):
    example, run = prepare(task, (128, 16))
    start = [*TORCHRUN, f"--nproc-per-node={ranks}"] if ranks > 1 else [sys.executable]
    found = find(metric, run(*start, *example, f"{task}.yaml", "--epochs", "9"))
    assert found > 0.3
