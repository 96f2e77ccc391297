"""The examples, run as users run them, on real HDFS."""

import json
import math
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from PIL import Image

import imagedata
from tests import programs, sets

pytestmark = [pytest.mark.frameworks, pytest.mark.cluster]

EXAMPLES = programs.ROOT / "examples"
TORCHRUN = [
    programs.BIN / "torchrun",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]
OFF_THE_NETWORK = {
    "GLOO_SOCKET_IFNAME": "lo",
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
}


@pytest.fixture(scope="module")
def url(hdfs, tmp_path_factory):
    return hdfs.put(
        sets.write_zip(tmp_path_factory.mktemp("set") / "a.zip", sets.learnable()), "/examples/a.zip"
    )


def accuracies(out):
    return {int(epoch): float(value) for epoch, value in re.findall(r"epoch (\d+): accuracy (\S+)", out)}


@pytest.mark.parametrize("example", ["train_pytorch.py", "train_chainer.py"])
def test_the_example_learns(tmp_path, url, example):
    out = programs.run(sys.executable, EXAMPLES / example, url, cwd=tmp_path).stdout
    assert accuracies(out)[4] > 0.9
    assert "slowest stage" in out


def test_the_multi_crop_example_learns_without_labels(tmp_path, url):
    out = programs.run(sys.executable, EXAMPLES / "train_multicrop.py", url, cwd=tmp_path).stdout
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", out)]
    assert losses[-1] < min(losses[0], 0.8 * math.log(16))  # guessing within a batch gives log(16)
    assert "kernel: decode, Views\n" in out


def test_torchrun_is_killed_on_two_ranks_and_resumes_on_one(tmp_path, url):
    arguments = [EXAMPLES / "train_torchrun.py", url, "--batch-size", "2", "--epochs", "3"]
    command = [*TORCHRUN, "--nproc-per-node=2", *arguments, "--seen", "before"]
    with subprocess.Popen(command, cwd=tmp_path, env=programs.environment(**OFF_THE_NETWORK)) as job:
        log = tmp_path / "before"
        while not log.exists() or log.read_text().count('"epoch": 1') < 10:
            assert job.poll() is None
            time.sleep(0.002)
        for process in [*psutil.Process(job.pid).children(), job]:
            os.kill(process.pid, signal.SIGKILL)
    out = programs.run(
        *TORCHRUN, "--nproc-per-node=1", *arguments, "--seen", "after", cwd=tmp_path, **OFF_THE_NETWORK
    ).stdout

    before, after = (
        [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
        for name in ("before", "after")
    )
    checkpoint = after[0]["epoch"], after[0]["position"] - 2
    assert (1, 0) < checkpoint < (1, 96)
    steps = [step for step in before if (step["epoch"], step["position"]) <= checkpoint] + after
    with imagedata.open(url) as dataset:
        expected = sorted(sets.keys(dataset.split(0.8)[0]))
    for epoch in range(3):
        assert sorted(key for step in steps if step["epoch"] == epoch for key in step["keys"]) == expected
    assert accuracies(out)[2] > 0.9


def test_chainermn_learns_on_two_ranks_and_resumes_in_mid_epoch_on_one(tmp_path, url):
    def run(ranks, epochs):
        command = [
            programs.BIN / "mpiexec.gforker",
            "-n",
            ranks,
            sys.executable,
            EXAMPLES / "train_chainermn.py",
        ]
        return programs.run(*command, url, "--epochs", epochs, cwd=tmp_path, **OFF_THE_NETWORK).stdout

    assert accuracies(run(2, 4))[3] > 0.9  # 24 steps of 16 samples; the last snapshot is of step 20
    out = run(1, 5)
    assert accuracies(out).keys() == {3, 4}
    assert accuracies(out)[4] > 0.9
    read = int(re.search(r"(\d+) samples, 0 errors", out)[1])
    assert read == (96 - 2 * 16) + 96 + 2 * 24


def test_the_ocr_example_learns_from_raw_records_of_varying_width(tmp_path, hdfs):
    writer = """
        import random, tensorflow as tf
        from PIL import Image, ImageDraw

        random.seed(0)
        number = lambda value: tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))
        data = lambda value: tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        with tf.io.TFRecordWriter("lines.tfrecords") as writer:
            for _ in range(200):
                text = "".join(random.choices("0178", k=random.randint(2, 6)))
                image = Image.new("RGB", (4 + 7 * len(text), 14), "white")
                ImageDraw.Draw(image).text((2, 0), text, "black")
                features = {"height": number(14), "width": number(image.width), "depth": number(3)}
                features |= {"label": data(text.encode()), "image_raw": data(image.tobytes())}
                writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())
    """
    programs.python(tmp_path, writer, cwd=tmp_path)
    url = hdfs.put(tmp_path / "lines.tfrecords", "/examples/lines.tfrecords")
    losses = re.findall(
        r"loss (\S+)", programs.run(sys.executable, EXAMPLES / "ocr_tensorflow.py", url).stdout
    )
    assert float(losses[-1]) < float(losses[0]) / 4


def test_the_super_resolution_example_beats_bicubic(tmp_path):
    members = {}
    for n in range(40):
        large = Image.fromarray(sets.pixels(n, (6, 8))).resize((64, 48), Image.Resampling.NEAREST)
        members[f"HR/{n:04d}.png"] = sets.encoded(np.asarray(large))
        members[f"LR/{n:04d}x2.png"] = sets.encoded(np.asarray(large.resize((32, 24))))
    path = sets.write_zip(tmp_path / "pairs.zip", members)
    command = [EXAMPLES / "train_super_resolution.py", path / "LR", path / "HR", "--patch", 12]
    bicubic, ours = map(float, re.findall(r"\d+\.\d+", programs.run(sys.executable, *command).stdout))
    assert ours > bicubic + 1


def test_the_text_to_image_example_learns_on_two_ranks_and_resumes_in_mid_epoch(tmp_path, hdfs):
    members = list(sets.captioned(72).items())
    for shard in range(2):
        hdfs.put(
            sets.write_tar(tmp_path / "a.tar", dict(members[72 * shard :][:72])), f"/examples/t2i/{shard}.tar"
        )

    def run(checkpoint, steps):
        arguments = [f"{hdfs.url}/examples/t2i", checkpoint, "--size", 32, "--batch", 2, "--steps", steps]
        command = [*TORCHRUN, "--nproc-per-node=2", EXAMPLES / "train_text_to_image.py", *arguments]
        out = programs.run(*command, cwd=tmp_path, ACCELERATE_USE_CPU="1", **OFF_THE_NETWORK).stdout
        return re.findall(r"(step .*), loss (\S+)", out)

    whole, resumed = run("whole", 60), run("halves", 25) + run("halves", 60)
    assert [about for about, _ in resumed] == [about for about, _ in whole] and len(whole) == 60
    assert len({re.search(r"size (.*?),  ?corners", about)[1] for about, _ in whole}) == 3
    losses = [float(loss) for _, loss in resumed]
    assert np.mean(losses[-10:]) < np.mean(losses[:3]) / 4


def test_the_spark_example_drops_bad_small_and_repeated_images(tmp_path, hdfs):
    members = sets.learnable(9)
    dropped = {"cat/bad.jpg": b"x", "cat/small.png": sets.png(0), "dog/again.jpg": members["dog/00002.jpg"]}
    url = hdfs.put(sets.write_zip(tmp_path / "a.zip", members | dropped), "/examples/raw.zip")
    command = [sys.executable, EXAMPLES / "clean_with_spark.py", url, f"{hdfs.url}/examples/clean"]
    assert "kept 9 images" in programs.run(*command, cwd=tmp_path, **programs.SPARK).stdout
    with imagedata.open(f"{hdfs.url}/examples/clean") as clean:
        assert {clean.key(i): clean.read_bytes(i) for i in range(len(clean))} == members
        assert [clean.classes[label] for label in clean.labels] == [
            key.split("/")[0] for key in sets.keys(clean)
        ]
