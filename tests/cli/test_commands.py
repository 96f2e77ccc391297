import csv
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import imagedata
from imagedata import _cli
from imagedata._opening import Indexer
from tests import programs, sets


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.formatwarning", None)

    def command(*words, code=0):
        monkeypatch.setattr(sys, "argv", ["imagedata", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            _cli.main()
        out, err = capsys.readouterr()
        assert ended.value.code == code, out + err
        return json.loads(out) if "--json" in words else out + err

    return command


@pytest.mark.slow
def test_the_demo_loads_through_workers_and_prints_the_table(command, tmp_path):
    (path := tmp_path / "shapes.zip").write_text("old")
    assert "pass --overwrite" in command("demo", "--save", path, code=2)
    out = programs.run(programs.BIN / "imagedata", "demo", "--save", path, "--overwrite").stdout
    assert "384 samples, 0 errors" in out
    assert "slowest stage" in out
    assert imagedata.open(path).classes == ["circle", "square", "triangle"]


def test_describe(command, tmp_path):
    members = {"cat/1.png": sets.encoded(np.full((4, 6), 51, np.uint8)), "cat/2.png": b""}
    members["dog/1.png"] = sets.encoded(np.full((8, 2, 3), (153, 51, 255), np.uint8))
    path = sets.write_zip(tmp_path / "a.zip", members)
    about = command("describe", path, "--json")
    assert (about["format"], about["samples"], about["bytes"], about["bad"]) == (
        "zip",
        3,
        path.stat().st_size,
        1,
    )
    assert (about["classes"], about["modes"]) == ({"cat": 2, "dog": 1}, {"L": 1, "RGB": 1})
    assert (about["width"]["max"], about["mean"], about["std"]) == (6, [0.4, 0.2, 0.6], [0.2, 0, 0.4])
    assert "2 classes, of 1 to 2 samples each" in command("describe", path)


def test_verify_finds_everything_and_writes_a_list_that_open_takes(command, tmp_path):
    train = {
        "bird/bad.png": b"x",
        "cat/1.png": sets.png(1),
        "cat/1 copy.png": sets.png(1),
        "cat/2.png": sets.png(2),
    }
    train |= {"dog/2.png": sets.png(2), "dog/3.png": sets.png(3), "dog/4.png": sets.png(4)}
    sets.write_zip(tmp_path / "a.zip", train)
    sets.write_folder(tmp_path / "b", {"x.png": sets.png(3), "y.png": sets.png(5)})
    found = command("verify", "a.zip", "b", "--clean", "clean.csv", "--json", code=1)
    assert [(entry["key"], bool(entry["cause"])) for entry in found["bad"]] == [("bird/bad.png", True)]
    assert {
        kind: [[entry["key"] for entry in group] for group in found[kind]]
        for kind in ("duplicates", "conflicts", "leaks")
    } == {
        "duplicates": [["cat/1 copy.png", "cat/1.png"]],
        "conflicts": [["cat/2.png", "dog/2.png"]],
        "leaks": [["dog/3.png", "x.png"]],
    }
    clean = imagedata.open("a.zip", "clean.csv")
    assert (sets.keys(clean), clean.labels.tolist(), clean.classes) == (
        ["cat/1 copy.png", "dog/4.png"],
        [1, 2],
        sets.CLASSES,
    )
    assert "Every image decodes" in command("verify", "a.zip", "--labels", "clean.csv")
    assert "cat/2.png (cat) = dog/2.png (dog)" in command("verify", "a.zip", code=1)
    assert "--overwrite" in command("verify", "a.zip", "--clean", "clean.csv", code=2)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        (["=1+1", "@x"], []),
        (["=1+1", " 007"], ["--label-dtype", "str"]),
        ([[0.1, 2], [3, 4]], []),
        ([0.5, 1.0], []),
        ([None, None], []),
    ],
)
def test_names_stay_text_in_the_clean_list(command, tmp_path, labels, flags):
    members, options = sets.named("=cmd().png", '-a, "b".png'), {"label_dtype": str} if flags else {}
    dataset = imagedata.open(
        sets.write_zip(tmp_path / "in.zip", members), zip(members, labels, strict=True), **options
    )
    imagedata.pack(dataset, "a.parquet")
    command("verify", "a.parquet", "--clean", "clean.csv", *flags)
    with open("clean.csv", encoding="utf-8-sig", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))]
    clean = imagedata.open("a.parquet", "clean.csv", **options)
    assert (sets.keys(clean), clean.classes) == (list(members), dataset.classes)
    assert np.array_equal(clean.labels, dataset.labels)


def test_names_cannot_steer_the_terminal(command, tmp_path):
    sets.write_zip(tmp_path / "a.zip", {"\x1b[2J[red]/\x07.png": b"", "b/1.png": sets.png(0)})
    for text in (
        command("describe", "a.zip"),
        command("verify", "a.zip", code=1),
        command("bench", "a.zip", code=2),
    ):
        assert r"\x1b[2J[red]" in text
        assert not {"\x1b", "\x07"} & set(text)


def test_preview_bench_and_pack(command, tmp_path):
    sets.write_zip(tmp_path / "a.zip", sets.tree())
    command("preview", "a.zip", "--transform", "train", "--count", 7)
    assert Image.open("preview.png").size == (1016, 400)
    result = command("bench", "a.zip", "--seconds", 0, "--size", 16, "--json")
    assert (result["stats"]["count"], "limits the job" in result["remedy"]) == (12, True)
    assert "Would write 12 samples" in command("pack", "a.zip", "out/b.tar", "--dry-run")
    assert (
        len(
            command("pack", "a.zip", "out/b.tar", "--shards", 2, "--classes", "dog,cat,bird", "--json")[
                "files"
            ]
        )
        == 2
    )
    assert imagedata.open("out").classes == ["dog", "cat", "bird"]


def test_a_mistake_gets_one_line_and_the_flag_to_use(command, tmp_path):
    sets.write_zip(tmp_path / "a.zip", sets.tree())
    assert (
        command("describe", "gone.zip", code=2)
        == f"error: {tmp_path}/gone.zip does not exist. Check the path.\n"
    )
    assert command("describe", "a.zip", "--limit", "members=3", code=2).endswith(
        "(On the command line: --limit.)\n"
    )
    assert "NAME=VALUE" in command("describe", "a.zip", "--limit", "members", code=2)
    assert "No such option" in command("describe", "a.zip", "--colour", code=2)


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    words = [programs.BIN / "imagedata", "verify", sets.write_zip(tmp_path / "a.zip", sets.tree()), "--json"]
    done = subprocess.run(
        words, stdout=subprocess.PIPE, stderr=theirs, env=programs.environment(TERM="xterm"), check=True
    )
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert json.loads(done.stdout)["ok"]
    assert b"Indexing" in shown
    assert b"Verifying" in shown


def test_the_label_options_and_what_describe_says_of_them(command, tmp_path):
    path = sets.write_zip(tmp_path / "a.zip", sets.named("a.png", "x/b.png", "x/c.png"))
    (tmp_path / "list.csv").write_text("file,tags,site\na.png,sun|rain,n\nb.png,sun,s\nc.png,,s\n")
    flags = ["--labels", "list.csv", "--label-field", "2", "--label-separator", "|"]
    assert "--missing-label" in command("describe", path, *flags, code=2)
    about = command("describe", path, *flags, "--missing-label", "0", "--json")
    assert (about["samples"], about["classes"], about["columns"]) == (3, {"rain": 1, "sun": 2}, ["site"])
    flags += ["--missing-label", "drop"]
    assert f"from the column 'tags' of {tmp_path}/list.csv\ncolumns   'site'" in command(
        "describe", path, *flags
    )
    command("preview", path, *flags)
    command("verify", path, *flags, "--clean", "clean.csv")
    command("pack", path, "packed.tar", *flags)
    for dataset in (imagedata.open(path, "clean.csv"), imagedata.open("packed.tar")):
        assert (dataset.classes, dataset.labels.tolist()) == (["rain", "sun"], [[1, 1], [0, 1]])
    assert command("describe", path, "--no-labels", "--json")["samples"] == 3


def test_bench_streams_a_set_that_cannot_be_unpacked(command, tmp_path):
    sets.write_tar(tmp_path / "a.tar.gz", sets.tree(12), "w:gz")
    result = command("bench", "a.tar.gz", "--cache", "store", "--cache-limit", 1, "--seconds", 0.1, "--json")
    assert result["epochs"] >= 1


def test_storage_options_are_refused_unless_some_location_is_remote(command, tmp_path, recwarn):
    path, options = sets.write_zip(tmp_path / "a.zip", sets.tree(12)), {"storage_options": {"timeout": 9}}
    dataset = imagedata.open(path, index="memory://unused-options/index", **options)
    command("pack", path, "memory://unused-options/a.zip", "--storage-option", "timeout=9")
    assert not [each for each in recwarn if "storage_options" in str(each.message)]
    for call in (
        lambda: imagedata.open(path, **options),
        lambda: imagedata.pack(dataset, "b.zip", **options),
        lambda: Indexer(path, "index", **options),
    ):
        with pytest.raises(ValueError, match=r"storage_options has no effect, since .*\.zip is a local path"):
            call()
