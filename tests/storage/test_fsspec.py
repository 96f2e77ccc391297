"""What the conformance suite leaves out: web servers' habits, missing back ends, and secrets."""

import logging
import uuid
from pathlib import Path

import hdfs_native
import psutil
import pytest

import imagedata
from imagedata._stats import Counters
from imagedata._storage import TO_END, UNKNOWN, Router, Span
from imagedata._storage.aliases import Aliases
from imagedata._storage.drivers.any_fsspec import status_of
from imagedata._storage.drivers.redaction import redact
from tests import sets
from tests.cluster.web import running_http
from tests.storage.jobs import Job, check, check_all, files, opened, write_zip


@pytest.mark.cluster
def test_forked_workers_read_from_s3_http_and_webhdfs(s3, http, hdfs, tmp_path):
    name = f"{uuid.uuid4().hex}.zip"
    archive = write_zip(http.folder / name)
    s3.fs.put_file(str(archive), f"{s3.url}/{name}")
    hdfs.put(archive, name)
    datasets = [
        opened(f"{s3.url}/{name}", **s3.options),
        opened(f"{http.url}/{name}?signature=a%2Fb"),
        opened(f"webhdfs://{hdfs.host}:{hdfs.http_ports[0]}/{name}", user=hdfs.user),
    ]
    with Job(*datasets) as job:
        job.advance(40)


@pytest.mark.cluster
def test_a_server_that_ignores_ranges_is_refused_by_name_unless_whole_files_will_do():
    with running_http(ranges=False) as server:
        write_zip(server.folder / "set.zip")
        with pytest.raises(imagedata.SourceError, match=f"{server.url}/set.zip: the server ignores Range"):
            opened(f"{server.url}/set.zip")
        for key, data in files(8):
            (server.folder / "set" / key).parent.mkdir(parents=True, exist_ok=True)
            (server.folder / "set" / key).write_bytes(data)
        with opened(f"{server.url}/set") as dataset:
            check_all(dataset)


@pytest.mark.cluster
def test_an_outage_is_reported_redact_and_is_over_when_the_server_is_back(tmp_path, cache_folder, caplog):
    caplog.set_level(logging.DEBUG, "imagedata")
    with running_http() as server:
        write_zip(server.folder / "set.zip")
        url = server.url.replace("://", "://me:hush-password@") + "/set.zip?signature=hush-signature"
        options = {"timeout": 3, "headers": {"X-Token": "hush-header"}}
        with imagedata.open(url, dtype="uint8", cache=tmp_path / "cache", storage_options=options) as dataset:
            check(dataset, 0)
            commands = [process.cmdline() for process in psutil.Process().children(recursive=True)]
            server.daemon.kill()
            with pytest.raises(
                imagedata.StorageError, match=f"{server.url}/set.zip: gave up after 3 s"
            ) as caught:
                dataset[1]
            server.daemon.start().wait()
            check_all(dataset)
            told = [caught.value, caplog.text, dataset, dataset.stats(), commands]
    assert "still waiting" in caplog.text
    assert "hush" not in repr(told)
    kept = [path for folder in (tmp_path, cache_folder) for path in folder.rglob("*") if path.is_file()]
    assert kept
    assert not any(b"hush-" in bytes(path) + path.read_bytes() for path in kept)


def test_resolved_urls_hold_no_secret_and_still_tell_files_apart():
    aliases, urls = Aliases(), [f"https://me:hush@host/get?id={number}&sig=hush/" for number in (1, 2)]
    hidden = [aliases.hide(url) for url in urls]
    assert "hush" not in repr(hidden)
    assert [aliases.reveal(aliases.hide(url)) for url in hidden] == urls


def test_secrets_are_cut_out_of_a_librarys_message():
    options = {"key": "hush-1", "client_kwargs": {"aws_session_token": "hush-2", "region_name": "north"}}
    text = "hush-1 hush-2 in north: 'http://me:hush-3@host/a.zip?delegation=hush-4&op=OPEN' failed"
    assert redact(text, "s3://bucket", options) == "*** *** in north: 'http://host/a.zip' failed"


def test_a_missing_back_end_says_what_to_install():
    with pytest.raises(imagedata.SourceError, match=r"(?i)install .*ocifs"):
        opened("oci://bucket/set.zip")


def test_an_unknown_scheme_is_named():
    with pytest.raises(imagedata.Error, match="Protocol not known: hfds"):
        opened("hfds://cluster/set.zip")


@pytest.mark.slow
def test_a_back_end_that_is_not_asynchronous_reads_and_writes(tmp_path):
    router, url = Router(None, Counters()), f"local://{tmp_path}/new/set.zip"
    with router.create(f"{url}.part") as file:
        file.write(write_zip(tmp_path / "set.zip").read_bytes())
    router.rename(f"{url}.part", url)
    router.close()
    with opened(url) as dataset:
        check_all(dataset)


@pytest.mark.cluster
def test_one_read_may_span_several_storages_each_with_its_own_options(s3, hdfs, tmp_path):
    Path(local := f"{tmp_path}/file").write_bytes(b"local")
    s3.fs.pipe_file(in_s3 := f"{s3.url}/{tmp_path.name}", b"s3")
    (tmp_path / "upload").write_bytes(b"hdfs")
    in_hdfs = hdfs.put(tmp_path / "upload", f"/{tmp_path.name}")
    router = Router({"user": hdfs.user, "s3": s3.options}, Counters())
    parts = router.read([Span(url, UNKNOWN, UNKNOWN, 0, TO_END) for url in (in_s3, local, in_hdfs, in_s3)])
    router.close()
    assert parts == [b"s3", b"local", b"hdfs", b"s3"]


def test_an_etag_is_one_version_whether_it_is_quoted_or_bare():
    first, *others = (
        status_of({"type": "file", "size": 1, "etag": etag}) for etag in ('"0x8D"', "0x8D", "0x8E")
    )
    assert [first == other for other in others] == [True, False]


@pytest.mark.cluster
def test_webhdfs_notices_a_file_that_was_put_with_the_old_size_and_time(hdfs, tmp_path):
    def put(number):
        image = sets.encoded(sets.pixels(number), "BMP")
        with hdfs.client().create("/same-time.tar", hdfs_native.WriteOptions(overwrite=True)) as file:
            file.write(sets.write_tar(tmp_path / "a.tar", {"a.bmp": image}).read_bytes())
        hdfs.client().set_times("/same-time.tar", 1000, 1000)

    url = f"webhdfs://{hdfs.host}:{hdfs.http_ports[0]}/same-time.tar"
    call = {"source": url, "storage_options": {"user": hdfs.user}}
    put(0)
    with imagedata.open(**call) as running, imagedata.open(**call, cache=tmp_path / "cache") as cached:
        assert sets.is_sample(cached[0][0], 0)
        put(1)
        with pytest.raises(imagedata.SourceError, match="has changed"):
            running[0]
    with imagedata.open(**call, cache=tmp_path / "cache") as later:
        assert sets.is_sample(later[0][0], 1)
