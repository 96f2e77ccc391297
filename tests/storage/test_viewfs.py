"""Mount tables, as Hadoop's own client reads them."""

import pytest

import imagedata
from tests.storage.jobs import check_all, files, opened, put_folder

TABLE = "fs.viewfs.mounttable"


@pytest.fixture
def local(tmp_path):
    for key, data in files(16):
        (tmp_path / "local" / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "local" / key).write_bytes(data)
    return (tmp_path / "local").as_uri()


def check_whole(url, config, **options):
    with opened(url, config=config, **options) as dataset:
        assert (len(dataset), dataset.classes) == (16, [f"class{number}" for number in range(4)])
        check_all(dataset)


@pytest.mark.cluster
@pytest.mark.parametrize("driver", ["native", pytest.param("libhdfs", marks=pytest.mark.slow)])
def test_a_folder_of_mounts_on_hdfs_and_on_disk_needs_no_fallback(hdfs, libhdfs, local, tmp_path, driver):
    remote = put_folder(hdfs, tmp_path)
    config = {
        f"{TABLE}.default.link./data/set/class{number}": f"{remote}/class{number}" for number in range(3)
    }
    config |= {f"{TABLE}.default.link./data/set/class3": f"{local}/class3", "fs.defaultFS": "viewfs:///"}
    check_whole("viewfs:///data/set", config, driver=driver)


@pytest.mark.cluster
def test_a_class_that_is_a_mount_joins_those_of_the_fallback(hdfs, local, tmp_path):
    folder = put_folder(hdfs, tmp_path).removeprefix(hdfs.url)
    hdfs.client().delete(f"{folder}/class1", recursive=True)
    config = {f"{TABLE}.all.linkFallback": hdfs.url, f"{TABLE}.all.link.{folder}/class1": f"{local}/class1"}
    config[f"{TABLE}.all.link.{folder}/class2"] = f"{local}/class2"  # which hides the fallback's own
    check_whole(f"viewfs://all{folder}", config)


@pytest.mark.parametrize("url", ["viewfs:///set", "hdfs:///set", "viewfs://named/set"])
def test_the_default_table_may_have_another_name_and_mounts_that_are_not_used(local, url):
    config = {
        "fs.defaultFS": "viewfs:///",
        f"{TABLE}.default.name.key": "named",
        f"{TABLE}.named.link./set": local,
    }
    check_whole(url, config | {f"{TABLE}.named.link./other": "unknown://storage/other"})


def test_a_root_that_is_merged_is_followed(local):
    check_whole("viewfs://all/local", {f"{TABLE}.all.linkMergeSlash": local.removesuffix("/local")})


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("viewfs://all/nothing", "does not exist. The table's mounts are /copies, /set"),
        ("viewfs://typo/set", "no mount table fs.viewfs.mounttable.typo"),
        ("viewfs://all/copies/set.zip", "'driver': 'libhdfs'"),
        ("viewfs://all/user/me", "'driver': 'libhdfs'"),
    ],
)
def test_what_the_table_cannot_give_is_named(local, url, message):
    links = {"link./set": local, "linkNfly../copies": local, r"linkRegex.^/user/(?<name>\w+)": local}
    with pytest.raises(imagedata.SourceError, match=message):
        opened(url, config={f"{TABLE}.all.{name}": target for name, target in links.items()})
