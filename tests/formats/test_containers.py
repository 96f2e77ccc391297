"""What Arrow, LMDB, RecordIO and MDS have in common, on files from their own writers."""

import io
import json
import pickle
import shutil
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from tests import sets
from tests.formats import containers
from tests.formats.containers import CORPUS

CASES = json.loads((CORPUS / "cases.json").read_text())
every_case = pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])


def check(case, folder, **more):
    options = {name: str if value == "str" else value for name, value in case["options"].items()}
    dataset = imagedata.open(f"{folder}/{case['source']}", **options, **more)
    samples = list(pickle.loads(pickle.dumps(dataset)))
    assert [int(image[:, 0, 0] @ (65536, 256, 1)) for image, _ in samples] == case["numbers"]
    assert ([label for _, label in samples], dataset.classes) == (case["labels"], case["classes"])
    assert dataset.sizes.tolist() == [list(image.shape[1:]) for image, _ in samples]
    return dataset


@every_case
def test_a_set_opens_as_its_writer_left_it(case, tmp_path, cache_folder):
    dataset = check(case, CORPUS, index=tmp_path / "index")
    assert not list(cache_folder.rglob("*-all.bin")) + list(cache_folder.rglob("*.0.bin"))
    loader = imagedata.Loader(dataset, 1, shuffle=True, shuffle_buffer=8, fields=["indices"])
    assert sorted(indices[0] for (indices,) in loader) == list(range(len(dataset)))


@pytest.mark.cluster
def test_the_sets_open_in_hdfs(hdfs):
    folder = hdfs.put(CORPUS, "/containers")
    for case in CASES:
        check(case, folder)
    for name in ("mds-zstd", "mds-snappy", "recordio-faces", "recordio-split"):
        assert all(
            sets.is_sample(image, i) for i, (image, _) in enumerate(imagedata.open(f"{folder}/{name}"))
        )


def test_the_imitated_writers_agree_with_the_real_ones(tmp_path):
    dataset = imagedata.open(CORPUS / "recordio")
    images, labels = list(map(dataset.read_bytes, range(len(dataset)))), dataset.labels.tolist()
    path = containers.write_recordio(tmp_path / "train.rec", images, labels)
    for name in ("train.rec", "train.idx"):
        assert (path.parent / name).read_bytes() == (CORPUS / "recordio" / name).read_bytes()
    dataset = imagedata.open(real := CORPUS / "mds/shard.00000.mds")
    columns = {
        "image": list(map(dataset.read_bytes, range(10))),
        "class": [each.tobytes() for each in dataset.labels],
    }
    ours = containers.write_mds(tmp_path / "shard", columns, {"image": "png", "class": "int"}).read_bytes()
    samples = ours[struct.unpack_from("<I", ours, 4)[0] :]
    assert real.read_bytes().endswith(samples) and real.read_bytes()[:4] == ours[:4]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.mark.parametrize("format", ["lmdb", "recordio", "mds", "arrow"])
def test_pickles_are_refused(tmp_path, format):
    value, path = pickle.dumps(Trap()), tmp_path / "set"
    {
        "lmdb": lambda: containers.write_lmdb(path, {"0": value, "__len__": pickle.dumps(1)}),
        "recordio": lambda: containers.write_recordio(path, [value], [0]),
        "mds": lambda: shutil.copytree(CORPUS / "mds-pickles", path),
        "arrow": lambda: containers.write_arrow(path, {"image": [sets.png(0), value]}),
    }[format]()
    with pytest.raises(imagedata.Error, match="Pickles are never loaded"):
        list(imagedata.open(path))


FILES = [
    "arrow-saved/data-00000-of-00003.arrow",
    *("lmdb-images/data.mdb", "lmdb-ocr/data.mdb"),
    *("recordio-split/train.rec", "recordio-vectors/train.rec"),
    *("mds/shard.00000.mds", "mds-snappy/shard.00000.mds.snappy"),
]


@pytest.mark.parametrize("name", FILES)
def test_a_cut_off_file_is_named(tmp_path, name):
    data, path = (CORPUS / name).read_bytes(), tmp_path / name.partition("/")[2]
    for kept in (len(data) // 3 + 1, len(data) // 2 + 1, len(data) - 9):
        path.write_bytes(data[:kept])
        with pytest.raises(imagedata.SourceError, match=f"{path.name}: .*truncated"):
            imagedata.open(path)


def write_feather():
    images = pa.array([{"bytes": sets.png(i), "path": str(i)} for i in range(4)])
    table, out = (
        pa.table({"image": images, "label": pa.array(list("abab")).dictionary_encode()}),
        io.BytesIO(),
    )
    with pa.ipc.new_file(out, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table, 2)
    return out.getvalue()


@pytest.mark.parametrize("name", [*FILES, "mds-encodings/shard.00000.mds", "made/set.feather"])
@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    changes=st.lists(
        st.tuples(st.integers(0, 1 << 20), st.sampled_from([1, 8, 64, 128, 255])), min_size=1, max_size=3
    )
)
def test_damage_anywhere_gives_our_error_or_images(tmp_path, name, changes):
    data = np.frombuffer(
        write_feather() if name.startswith("made") else (CORPUS / name).read_bytes(), np.uint8
    ).copy()
    used = np.flatnonzero(np.convolve(data, np.ones(8), "same"))
    for place, flip in changes:
        data[used[place % len(used)]] ^= flip
    (path := tmp_path / name.partition("/")[2]).write_bytes(data)
    try:
        dataset = imagedata.open(path, label_field=[], image_field="fixed" if "encodings" in name else None)
        assert all(dataset[i][0].ndim == 3 for i in range(min(len(dataset), 6)))
    except imagedata.Error as error:
        assert path.name in str(error)
