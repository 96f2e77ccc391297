"""A table gives its live rows or an error, whichever part of it is named. The label says which row a sample is."""

import json
import shutil
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import imagedata
from tests import sets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def rows(*labels):
    days = ["first day" if label < 10 else "b" for label in labels]
    return pa.table({"image": list(map(sets.png, labels)), "label": labels, "day": days})


def labels_of(source):
    with imagedata.open(source) as dataset:
        assert all(sets.is_sample(image, label) for image, label in dataset)
        return sorted(dataset.labels.tolist())


def write_delta(folder):
    import deltalake

    deltalake.write_deltalake(folder, rows(7, 17), partition_by="day")
    deltalake.write_deltalake(folder, rows(0, 1, 2, 10), mode="overwrite")
    deltalake.DeltaTable(folder).create_checkpoint()
    deltalake.DeltaTable(folder).delete("label = 1")
    return folder


def make_iceberg(folder):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=f"file://{folder.parent}")
    catalog.create_namespace("sets")
    table = catalog.create_table("sets.pets", rows(0).schema, location=f"file://{folder}")
    table.update_spec().add_identity("day").commit()
    table.append(rows(0, 1, 2, 10))
    table.delete("label = 1")
    return table


def write_iceberg(folder):
    make_iceberg(folder.with_name("elsewhere"))
    return shutil.move(folder.with_name("elsewhere"), folder)


def write_sink(folder):
    """As Spark logs its batches, after a task that failed and a compaction."""
    files = {"day=first day/a": (0,), "day=first day/failed": (1,), "day=first day/b": (2,), "day=b/c": (10,)}
    for name, labels in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows(*labels).drop_columns("day"), folder / f"{name}.parquet")
    batches = {
        "8": ["day=b/expired"],
        "9.compact": ["day=first%20day/a", "day=b/c"],
        "10": ["day=first%20day/b"],
    }
    for batch, names in batches.items():
        lines = [json.dumps({"path": f"hdfs://old/out/{name}.parquet", "action": "add"}) for name in names]
        sets.write_folder(folder, {f"_spark_metadata/{batch}": "\n".join(["v1", *lines]).encode()})
    return folder


WRITERS = [
    write_sink,
    *(pytest.param(each, marks=pytest.mark.frameworks) for each in (write_delta, write_iceberg)),
]


@pytest.mark.parametrize("write", WRITERS)
def test_only_live_rows_are_read(tmp_path, write):
    top = write(tmp_path / "sets/version=1")
    (partition,) = top.glob("**/day=first*")
    assert labels_of(top) == labels_of(top.parent) == labels_of(top / "**/*.parquet") == [0, 2, 10]
    assert labels_of(partition) == labels_of(partition / "*") == [0, 2]
    with pytest.raises(imagedata.SourceError, match="no live file of its table.*Open the table's folder"):
        imagedata.open(list(partition.iterdir()))
    shutil.rmtree(partition)
    with pytest.raises(imagedata.SourceError, match="log or index names.*not found"):
        imagedata.open(top)


@pytest.mark.cluster
@pytest.mark.parametrize("write", WRITERS)
def test_a_table_opens_in_hdfs(tmp_path, hdfs, write):
    assert labels_of(hdfs.put(write(tmp_path / "sets/table"), f"/{write.__name__}")) == [0, 2, 10]


@pytest.mark.frameworks
def test_a_later_commit_shows_and_a_missing_library_is_named(tmp_path, monkeypatch):
    import deltalake

    assert labels_of(deltalake.DeltaTable(write_delta(tmp_path / "t")).file_uris()) == [0, 2, 10]
    deltalake.write_deltalake(tmp_path / "t", rows(3), mode="append")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "deltalake", None)
        with pytest.raises(imagedata.SourceError, match=r"pip install 'hdfs-imagedata\[delta\]'"):
            imagedata.open(tmp_path / "t")
    assert labels_of(tmp_path / "t") == [0, 2, 3, 10]


@pytest.mark.frameworks
def test_rows_under_a_deletion_vector_are_never_read(tmp_path):
    import deltalake

    deltalake.write_deltalake(tmp_path, rows(0, 1), configuration={"delta.enableDeletionVectors": "true"})
    assert labels_of(tmp_path) == [0, 1]
    # deltalake writes no vectors, so this is the commit that the protocol describes for one.
    first = map(json.loads, (tmp_path / f"_delta_log/{0:020d}.json").read_text().splitlines())
    (add,) = (action["add"] for action in first if "add" in action)
    vector = {
        "storageType": "u",
        "pathOrInlineDv": "0" * 20,
        "offset": 1,
        "sizeInBytes": 34,
        "cardinality": 1,
    }
    actions = [
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector}},
    ]
    (tmp_path / f"_delta_log/{1:020d}.json").write_text("\n".join(map(json.dumps, actions)))
    for source in (tmp_path, [tmp_path / add["path"]]):
        with pytest.raises(imagedata.SourceError, match="deletion vectors.*PURGE"):
            imagedata.open(source)


@pytest.mark.frameworks
def test_an_iceberg_table_whose_files_do_not_tell_its_rows_is_refused(tmp_path):
    make_iceberg(top := tmp_path / "t").update_schema().rename_column("label", "grade").commit()
    with pytest.raises(imagedata.SourceError, match="renamed"):
        imagedata.open(top)
    newest = max(top.glob("metadata/*.metadata.json"))
    shutil.copy(newest, newest.with_name(f"{newest.name[:5]}-failed.metadata.json"))
    with pytest.raises(imagedata.SourceError, match="only its catalog knows"):
        imagedata.open(top)


@pytest.mark.parametrize("marker", ["t/.hoodie/hoodie.properties", "t/2024/01/.hoodie_partition_metadata"])
@pytest.mark.parametrize("source", ["", "t/2024", "t/*/*/*.parquet", "t/2024/01/a.parquet"])
def test_a_hudi_table_is_refused(tmp_path, marker, source):
    sets.write_folder(tmp_path, {marker: b"", "t/2024/01/a.parquet": b""})
    with pytest.raises(imagedata.SourceError, match="Hudi table.*plain Parquet"):
        imagedata.open(tmp_path / source)
