"""``index=`` on a local folder. A node is a store of its own."""

import itertools
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imagedata
from imagedata import _progress
from imagedata._index import claims
from imagedata._source import Scanner
from imagedata._storage.local import LocalStorage
from tests import programs, sets


def write_shard(folder, number, mode="w"):
    members = {}
    for i in range(5 * number, 5 * number + 5):
        members |= {f"{i:05d}.png": sets.png(i), f"{i:05d}.cls": b"%d" % (i % 3)}
    return sets.write_tar(folder / f"{number:03d}.tar{'.gz' * (mode != 'w')}", members, mode)


@pytest.fixture
def shards(tmp_path):
    for number in range(6):
        write_shard(tmp_path / "shards", number)
    return tmp_path / "shards"


@pytest.fixture
def scanned(monkeypatch):
    """The names of the files that are scanned."""
    names, scan = [], Scanner._scan

    def counted(self, entry, reach):
        names.append(os.path.basename(entry.url))
        return scan(self, entry, reach)

    monkeypatch.setattr(Scanner, "_scan", counted)
    return names


@pytest.fixture
def open_on_new_node(tmp_path, shards):
    nodes = itertools.count()

    def open_there(source=shards, index=tmp_path / "index", **options):
        dataset = imagedata.open(source, index=index, cache=tmp_path / f"node{next(nodes)}", **options)
        assert dataset.labels.tolist() == [i % 3 for i in range(len(dataset))]
        assert sets.is_sample(dataset[len(dataset) - 1][0], len(dataset) - 1)
        return dataset

    return open_there


def entries(folder):
    return sorted(folder.glob("*.index"))


def test_only_new_and_changed_shards_are_scanned(shards, scanned, open_on_new_node):
    open_on_new_node()
    assert len(scanned) == 6
    scanned.clear()
    open_on_new_node(label_field="cls")
    assert scanned == []
    write_shard(shards, 6)
    before = (shards / "002.tar").stat()
    write_shard(shards, 2)
    os.utime(shards / "002.tar", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(open_on_new_node()) == 35
    assert sorted(scanned) == ["002.tar", "006.tar"]


def test_a_node_shares_what_it_has_scanned_before(tmp_path, shards, scanned, open_on_new_node):
    imagedata.open(shards)
    imagedata.open(shards, index=tmp_path / "index")
    open_on_new_node()
    assert len(scanned) == 6


@pytest.mark.slow
def test_parquets_keys_and_labels_are_shared_too(tmp_path, open_on_new_node, monkeypatch):
    columns = {"image": list(map(sets.png, range(9))), "label": [0, 1, 2] * 3, "path": list("abcdefghi")}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    programs.run(programs.BIN / "imagedata", "index", tmp_path / "a.parquet", tmp_path / "index")
    monkeypatch.setattr("imagedata._formats.parquet.read_field", lambda *_: pytest.fail("it was read"))
    assert sets.keys(open_on_new_node(tmp_path / "a.parquet")) == columns["path"]


def test_compressed_shards_leave_no_copy_on_the_node_that_scans_them(tmp_path, cache_folder):
    for number in range(3):
        write_shard(tmp_path / "packed", number, "w:gz")
    assert len(imagedata.open(tmp_path / "packed", index=tmp_path / "index")) == 15
    assert not list(cache_folder.rglob("*.bin"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda data, other: b"",
        lambda data, other: data[: len(data) // 2],
        lambda data, other: data[:200] + bytes([data[200] ^ 1]) + data[201:],
        lambda data, other: other,
        lambda data, other: pickle.dumps(print),
    ],
)
def test_a_damaged_entry_is_scanned_again_and_mended(tmp_path, scanned, open_on_new_node, damage):
    open_on_new_node()
    first, second, *_ = entries(tmp_path / "index")
    first.write_bytes(damage(first.read_bytes(), second.read_bytes()))
    open_on_new_node()
    open_on_new_node()
    assert len(scanned) == 7


def test_a_folder_that_cannot_be_written_still_serves(shards, scanned, open_on_new_node, monkeypatch, caplog):
    open_on_new_node()
    write_shard(shards, 6)

    def refuse(self, url):
        raise imagedata._errors.SourcePermissionError(f"{url}: permission denied.")

    monkeypatch.setattr(LocalStorage, "create", refuse)
    open_on_new_node()
    assert scanned[6:] == ["006.tar"]
    assert caplog.text.count("Nothing is added to index=") == 1


def test_a_folder_whose_listing_lags_still_serves(scanned, open_on_new_node, monkeypatch):
    open_on_new_node()
    monkeypatch.setattr("imagedata._index.SharedIndex._list", lambda _: set())
    open_on_new_node()
    assert len(scanned) == 6


@pytest.mark.slow
def test_a_file_in_place_of_the_folder_costs_only_a_warning(tmp_path, open_on_new_node, caplog):
    (tmp_path / "index").write_text("notes")
    open_on_new_node()
    assert "Nothing is added to index=" in caplog.text
    assert (tmp_path / "index").read_text() == "notes"


def test_the_folder_may_lie_among_the_shards(shards, scanned, open_on_new_node):
    for _ in range(2):
        open_on_new_node(index=shards / "index")
    assert len(scanned) == 6


@pytest.mark.slow
def test_loose_files_have_nothing_to_share(tmp_path):
    folder = sets.write_folder(tmp_path / "loose", sets.tree(6))
    with pytest.raises(ValueError, match="index= has no effect"):
        imagedata.open(folder, index=tmp_path / "index")
    done = programs.run(programs.BIN / "imagedata", "index", folder, tmp_path / "index", code=2)
    assert "needs no index" in done.stderr


@pytest.mark.slow
def test_nodes_that_start_together_divide_the_shards(
    tmp_path, shards, scanned, open_on_new_node, monkeypatch
):
    for number in range(6, 40):
        write_shard(shards, number)
    scan, opened = Scanner._scan, []
    monkeypatch.setattr(Scanner, "_scan", lambda *given: time.sleep(0.1) or scan(*given))
    nodes = [threading.Thread(target=lambda: opened.append(open_on_new_node())) for _ in range(4)]
    for node in nodes:
        node.start()
    for node in nodes:
        node.join()
    assert (len(opened), len(set(scanned))) == (4, 40)
    assert len(scanned) <= 44
    assert list((tmp_path / "index/_work").iterdir()) == []


@pytest.mark.slow
def test_a_killed_node_blocks_nobody_and_its_work_is_kept(
    tmp_path, shards, scanned, open_on_new_node, monkeypatch
):
    program = """
        import sys, time, imagedata
        from imagedata._source import Scanner
        scan = Scanner._scan
        Scanner._scan = lambda *given: time.sleep(99 * given[1].url.endswith("003.tar")) or scan(*given)
        imagedata.open(sys.argv[1], index=sys.argv[2])
    """
    command = [sys.executable, programs.script(tmp_path, program), shards, tmp_path / "index"]
    with subprocess.Popen(command, env=programs.environment()) as node:
        while len(entries(tmp_path / "index")) < 5 or not list(tmp_path.glob("index/_work/*.1")):
            assert node.poll() is None
            time.sleep(0.05)
        node.send_signal(signal.SIGKILL)
    monkeypatch.setattr(claims, "DEAD_SECONDS", 1.0)
    open_on_new_node()
    assert scanned == ["003.tar"]


def test_a_long_scan_is_logged_with_the_remedy(shards, monkeypatch, caplog):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    with caplog.at_level(logging.WARNING):
        imagedata.open(shards)
    assert f"Indexing {shards}: " in caplog.text
    assert "pass index=" in caplog.text


@pytest.mark.slow
def test_the_command_fills_the_folder_and_mends_it(tmp_path, shards, scanned, open_on_new_node):
    command = programs.BIN / "imagedata", "index", shards, tmp_path / "index"
    assert "scans of 6 files, with 60 members" in programs.run(*command).stdout
    entries(tmp_path / "index")[0].write_bytes(b"")
    programs.run(*command, "--processes", 1)
    open_on_new_node()
    assert scanned == []
    (tmp_path / "file").touch()
    assert "is a file" in programs.run(*command[:3], tmp_path / "file", code=2).stderr


@pytest.mark.slow
def test_the_command_takes_all_splits_of_a_folder(tmp_path, scanned):
    for split in ("train", "val"):
        sets.write_tar(tmp_path / f"set/{split}/0.tar", sets.tree())
    programs.run(programs.BIN / "imagedata", "index", tmp_path / "set", tmp_path / "index", "--processes", 1)
    assert len(imagedata.open(tmp_path / "set/val", index=tmp_path / "index", cache=tmp_path / "node")) == 12
    assert scanned == []
