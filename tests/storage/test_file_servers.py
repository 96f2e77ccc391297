"""SFTP, FTP and the Hugging Face Hub, beyond the conformance suite."""

import uuid

import pytest

import imagedata
from tests.cluster.web import running_ftp
from tests.storage.jobs import check_all, files, opened, write_zip

pytestmark = pytest.mark.cluster

with_logins = pytest.mark.parametrize("server", ["sftp", "ftp", "plain_ftp"], indirect=True)


@pytest.fixture
def server(request):
    return request.getfixturevalue(request.param)


def write_folder(server):
    folder = server.folder / uuid.uuid4().hex
    for key, data in files(40):
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(data)
    return folder


@pytest.mark.parametrize("server", ["sftp", "ftp", "plain_ftp", "hub"], indirect=True)
def test_a_loader_reads_a_zip_and_a_folder_on_many_threads(server):
    for path in (write_zip(server.folder / f"{uuid.uuid4().hex}.zip", count=40), write_folder(server)):
        expected = [image.tobytes() for image, _ in imagedata.open(path, dtype="uint8")]
        with opened(f"{server.url}/{path.name}", **server.options) as dataset:
            loader = imagedata.Loader(dataset, 8, shuffle=False, threads=4)
            assert [image.tobytes() for images, _ in loader for image in images] == expected


def test_threads_share_as_few_connections_as_the_server_allows():
    with running_ftp(connections=2) as server, opened(f"{server.url}/{write_folder(server).name}") as dataset:
        assert sum(len(labels) for _, labels in imagedata.Loader(dataset, 20, threads=4)) == 40
        assert not dataset.stats().errors


@with_logins
def test_dropped_connections_are_opened_again(server):
    with opened(f"{server.url}/{write_folder(server).name}", **server.options) as dataset:
        dataset.__getitems__(range(40))
        server.daemon.kill()
        server.daemon.start().wait()
        check_all(dataset)
        assert not dataset.stats().errors


@with_logins
def test_a_wrong_password_is_named_and_not_shown(server):
    with pytest.raises(PermissionError, match="refused the login.*Check the user and password") as caught:
        opened(server.url.replace("made-up", "wrong") + "/set.zip", **server.options)
    assert "wrong" not in str(caught.value)


@with_logins
def test_links_are_followed_but_not_round_a_loop(server):
    folder = write_folder(server)
    (folder / "class1").rename(elsewhere := server.folder / uuid.uuid4().hex)
    (folder / "class1").symlink_to(elsewhere)
    (folder / "class0/0.png").rename(image := server.folder / uuid.uuid4().hex)
    (folder / "class0/0.png").symlink_to(image)
    if server.url.startswith("sftp") or "yes" not in server.daemon.command:  # else it cannot tell
        (folder / "class2/loop").symlink_to(folder)
    with opened(f"{server.url}/{folder.name}", **server.options) as dataset:
        assert (len(dataset), len(dataset.classes)) == (40, 4)
        check_all(dataset)


def test_the_hubs_index_and_cache_go_by_the_blobs_id(hub, tmp_path):
    path = write_zip(hub.folder / f"{uuid.uuid4().hex}.zip", count=8)
    options = {"dtype": "uint8", "cache": tmp_path, "storage_options": hub.options}
    check_all(first := imagedata.open(f"{hub.url}/{path.name}", **options))
    check_all(second := imagedata.open(f"{hub.url}/{path.name}", **options))
    assert second.stats().bytes_read < 10
    uncached, size = opened(f"{hub.url}/{path.name}", **hub.options), path.stat().st_size
    assert write_zip(path, count=8, edition=1).stat().st_size == size
    with pytest.raises(imagedata.SourceError, match="has changed"):
        uncached[0]
    check_all(imagedata.open(f"{hub.url}/{path.name}", **options), edition=1)
    check_all(first)


def test_the_hubs_refusals_are_named(hub):
    write_zip(hub.folder / "gated.zip", count=8)
    with pytest.raises(PermissionError, match="403: Access to this dataset is restricted"):
        opened(f"{hub.url}/gated.zip", **hub.options)
    with pytest.raises(FileNotFoundError, match="hf://datasets/team/other/set.zip does not exist"):
        opened("hf://datasets/team/other/set.zip", **hub.options)
