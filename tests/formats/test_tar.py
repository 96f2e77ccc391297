import json
import os
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from tests import sets

FLAVOURS = [
    *(["tar", f"--format={name}"] for name in ("gnu", "oldgnu", "posix", "ustar", "v7")),
    *(["bsdtar", f"--format={name}"] for name in ("pax", "ustar", "gnutar")),
    *(["bsdtar", option] for option in ("--gzip", "--bzip2", "--xz", "--zstd")),
]


def tarred(folder, *command):
    subprocess.run([*command, "-cf", "../a.tar", "."], cwd=folder, check=True)
    return folder.parent / "a.tar"


@pytest.mark.parametrize("command", FLAVOURS, ids=" ".join)
def test_links_give_their_targets_image_under_their_own_label(tmp_path, command):
    folder = sets.write_folder(tmp_path / "in", sets.named("cat/a.png", ".pool/b.png"))
    (folder / "dog").mkdir()
    os.link(folder / "cat/a.png", folder / "dog/hard.png")
    (folder / "dog/soft.png").symlink_to("../.pool/b.png")
    (folder / "dog/twice.png").symlink_to("soft.png")
    (folder / "fox").symlink_to(".pool")
    dataset = imagedata.open(tarred(folder, *command))
    assert sets.keys(dataset) == ["cat/a.png", "dog/hard.png", "dog/soft.png", "dog/twice.png", "fox/b.png"]
    assert dataset.labels.tolist() == [0, 1, 1, 1, 2]
    assert all(sets.is_sample(dataset[i][0], n) for i, n in enumerate([0, 0, 1, 1, 1]))


def test_a_link_out_of_the_tar_is_never_followed(tmp_path):
    outside = sets.write_folder(tmp_path / "outside", sets.named("secret.png")) / "secret.png"
    folder = sets.write_folder(tmp_path / "in", sets.named("a.png"))
    (folder / "b.png").symlink_to(outside)
    with pytest.raises(imagedata.SampleError, match=r"b\.png: it is a link"):
        imagedata.open(tarred(folder, "tar"))[1]


@pytest.mark.parametrize(
    "command", [["tar", "-S"], ["tar", "-S", "--format=posix"], ["bsdtar"]], ids=" ".join
)
def test_a_file_with_holes(tmp_path, command):
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[0], pixels[-1] = 7, 9
    data = sets.encoded(pixels, "BMP")
    (tmp_path / "in").mkdir()
    with open(tmp_path / "in/a.bmp", "wb") as file:
        file.write(data[:4096])
        file.seek(len(data) - 4096)
        file.write(data[-4096:])
    path = tarred(tmp_path / "in", *command)
    assert path.stat().st_size < len(data) / 4
    assert imagedata.open(path).read_bytes(0) == data


def test_tars_joined_with_cat_are_read_whole(tmp_path):
    parts = [sets.write_tar(tmp_path / "part", {f"{n}.png": sets.png(n)}).read_bytes() for n in range(3)]
    (tmp_path / "a.tar").write_bytes(b"".join(parts))
    assert sets.keys(imagedata.open(tmp_path / "a.tar")) == ["0.png", "1.png", "2.png"]


@pytest.mark.parametrize("damage", [lambda data: data[:2048], lambda data: data[:2048] + b"x" + data[2049:]])
def test_a_cut_or_a_bad_header_between_members_is_not_taken_for_the_end(tmp_path, damage):
    path = sets.write_tar(tmp_path / "a.tar", sets.tree())
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(imagedata.SourceError, match="truncated or damaged after bird/00001"):
        imagedata.open(path)


def test_junk_that_fills_the_last_record_is_ignored(tmp_path):
    path = sets.write_tar(tmp_path / "a.tar", sets.tree(3))
    path.write_bytes(path.read_bytes()[:-100] + b"x" * 100)
    assert len(imagedata.open(path)) == 3


def test_tars_nested_too_deep_are_refused(tmp_path):
    path = sets.write_tar(tmp_path / "a.tar", sets.named("a.png"))
    for _ in range(3):
        sets.write_tar(path, {"inner.tar": path.read_bytes()})
    assert imagedata.open(path).key(0) == "inner.tar/" * 3 + "a.png"
    with pytest.raises(imagedata.SourceError, match="limits={'nesting'"):
        imagedata.open(path, limits={"nesting": 2})


def test_a_folder_of_imagenets_class_tars(tmp_path):
    for number, name in enumerate(["n01440764", "n01443537"]):
        sets.write_tar(tmp_path / f"{name}.tar", {f"{name}_1.JPEG": sets.png(number)})
    dataset = imagedata.open(tmp_path)
    assert (dataset.classes, dataset.labels.tolist()) == (["n01440764", "n01443537"], [0, 1])


def test_names_in_another_encoding_need_the_option(tmp_path):
    path = tmp_path / "a.tar"
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT, encoding="cp1252") as archive:
        archive.addfile(tarfile.TarInfo("café.png"))
    with pytest.raises(imagedata.SourceError, match="metadata_encoding"):
        imagedata.open(path)
    assert imagedata.open(path, metadata_encoding="cp1252").key(0) == "café.png"


@given(st.permutations(range(8)), st.lists(st.integers(0, 999), min_size=4, max_size=4))
def test_pairs_hold_in_any_order_of_members(tmp_path, order, labels):
    members = [(f"s.{n}.png", sets.png(n)) for n in range(4)] + [
        (f"s.{n}.cls", b"%d\n" % labels[n]) for n in range(4)
    ]
    dataset = imagedata.open(sets.write_tar(tmp_path / "a.tar", dict(members[i] for i in order)))
    assert dict(zip(sets.keys(dataset), dataset.labels, strict=True)) == {
        f"s.{n}.png": labels[n] for n in range(4)
    }


def test_labels_from_json_and_text_and_a_choice_of_image(tmp_path):
    members = {}
    for n in range(2):
        members |= {f"{n}.png": sets.png(n), f"{n}.mask.png": sets.png(9), f"{n}.txt": b"00%d" % n}
        members[f"{n}.json"] = json.dumps({"label": 5 + n, "x": 0.5, "y": n}).encode()
    path = sets.write_tar(tmp_path / "a.tar", members)
    with pytest.raises(imagedata.SourceError, match="several images each.*image_field"):
        imagedata.open(path)
    assert imagedata.open(path, image_field="png").labels.tolist() == [5, 6]
    assert imagedata.open(path, image_field="png", label_field=["x", "y"]).labels.tolist() == [
        [0.5, 0],
        [0.5, 1],
    ]
    assert imagedata.open(path, image_field="png", label_field="txt", label_dtype=str).labels.tolist() == [
        "000",
        "001",
    ]
    assert sets.is_sample(imagedata.open(path, image_field="mask.png")[0][0], 9)


def test_a_cls_member_wins_over_folders_and_json_whatever_the_images_suffix(tmp_path):
    members = {}
    for folder, label in (("s1", b"6"), ("s2", b"5")):
        members |= {
            f"{folder}/x.rgb.png": sets.png(0),
            f"{folder}/x.cls": label,
            f"{folder}/x.json": b'{"cls": 0}',
        }
    assert imagedata.open(sets.write_tar(tmp_path / "a.tar", members)).labels.tolist() == [6, 5]
    path = sets.write_tar(
        tmp_path / "b.tar", {name: data for name, data in members.items() if ".cls" not in name}
    )
    with pytest.raises(imagedata.SourceError, match="may be its folders, or 'cls'"):
        imagedata.open(path)
    assert imagedata.open(path, label_field="folder").classes == ["s1", "s2"]


def test_pairs_in_split_folders_open_one_split_at_a_time(tmp_path):
    members = sets.named("train/a.png", "val/a.png") | {"train/a.cls": b"1", "val/a.cls": b"2"}
    with pytest.raises(imagedata.SourceError, match="holds splits"):
        imagedata.open(sets.write_tar(tmp_path / "a.tar", members))
    assert imagedata.open(tmp_path / "a.tar/val").labels.tolist() == [2]


def test_unpacking_says_where_and_checks_the_room(tmp_path, caplog, monkeypatch):
    path = sets.write_tar(tmp_path / "a.tgz", sets.tree(), "w:gz")
    with pytest.raises(imagedata.SourceError, match="cache_limit"):
        list(
            imagedata.Loader(
                imagedata.open(path, cache=tmp_path / "small", cache_limit=5000), 4, shuffle=True
            )
        )
    with monkeypatch.context() as patched:
        patched.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 10))
        with pytest.raises(imagedata.StorageError, match=r"needed and 0\.0 MB free.*cache="):
            list(imagedata.Loader(imagedata.open(path, cache=tmp_path / "full"), 4, shuffle=True))
    dataset = imagedata.open(path, cache=tmp_path / "cache")
    assert f"MB into {tmp_path}/cache" in caplog.text
    shutil.rmtree(tmp_path / "cache")
    assert sets.is_sample(dataset[3][0], 3)
