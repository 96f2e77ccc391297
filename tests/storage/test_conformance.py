"""What every storage must do. A new one adds a branch to `_make_site`."""

import copy
import multiprocessing
import pickle
import random
import time
import types
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from imagedata._errors import SourceError, SourceNotFoundError
from imagedata._stats import Counters
from imagedata._storage import TO_END, UNKNOWN, CachedStorage, Router, Span
from imagedata._store import Store

DATA = random.Random(0).randbytes(300_000)
ODD_NAMES = ["a b.jpg", "50%.jpg", "a#b.jpg", "[1]*.jpg", "猫 é.jpg", "a+b=c&d.jpg"]

_SERVED = ["hdfs", "libhdfs", "viewfs", "webhdfs", "s3", "http", "sftp", "ftp", "plain_ftp", "hub"]
KINDS = ["local", "cache", "memory", *(pytest.param(kind, marks=pytest.mark.cluster) for kind in _SERVED)]
WRITABLE = [kind for kind in KINDS if getattr(kind, "values", ()) not in [("http",), ("hub",)]]

everywhere = pytest.mark.parametrize("site", KINDS, indirect=True)
where_writable = pytest.mark.parametrize("site", WRITABLE, indirect=True)


@pytest.fixture(scope="module")
def sites():
    """One storage of each kind for the whole file, because a JVM is slow to start."""
    made = {}
    yield made
    for site in made.values():
        site.storage.close()


@pytest.fixture
def site(request, sites, tmp_path_factory):
    """A `storage`, a new folder's `url`, and `put(name, data)`, which writes there behind its back."""
    if request.param == "libhdfs":
        request.getfixturevalue("libhdfs")
    if request.param not in sites:
        sites[request.param] = _make_site(request, tmp_path_factory.mktemp("site"))
    made, folder = sites[request.param], uuid.uuid4().hex

    def put(name, data):
        made.write(f"{folder}/{name}", data)
        return f"{made.root}/{folder}/{name}"

    return types.SimpleNamespace(
        storage=made.storage, url=f"{made.root}/{folder}", put=put, kind=request.param
    )


def _make_site(request, folder):
    kind, root, options = request.param, str(folder), {}

    def write(name, data):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)

    if kind in ("http", "sftp", "ftp", "plain_ftp", "hub"):
        server = request.getfixturevalue(kind)
        root, folder, options = server.url, server.folder, getattr(server, "options", {})
    elif kind == "memory":
        root = "memory://conformance"

        def write(name, data):
            fsspec.filesystem("memory").pipe_file(f"{root}/{name}", data)
    elif kind == "s3":
        server = request.getfixturevalue("s3")
        root, options = server.url, server.options

        def write(name, data):
            server.fs.pipe_file(f"{root}/{name}", data)
    elif kind.endswith("fs"):
        cluster = request.getfixturevalue("hdfs")
        root = f"{cluster.url}/conformance"
        options = {"user": cluster.user, "driver": "libhdfs" if kind == "libhdfs" else "native"}
        if kind == "viewfs":
            options["config"], root = {"fs.viewfs.mounttable.all.link./a/b": root}, "viewfs://all/a/b"
        if kind == "webhdfs":
            root = f"webhdfs://{cluster.host}:{cluster.http_ports[0]}/conformance"

        def write(name, data):
            (folder / "upload").write_bytes(data)
            cluster.put(
                folder / "upload", f"/conformance/{name}", block_size=128 * 1024 if len(data) < 1e6 else None
            )

    storage = Router({**options, "timeout": 60}, Counters())
    if kind == "cache":
        cached, storage = CachedStorage(storage, Store(folder / "cache")), copy.copy(storage)
        storage.read, storage.close = cached.read, cached.close
    return types.SimpleNamespace(storage=storage, root=root, write=write)


def span_of(site, url, offset, length):
    entry = site.storage.stat(url)
    return Span(url, entry.size, entry.stamp, offset, length)


def read(site, *spans, **options):
    return [bytes(part) for part in site.storage.read(spans, **options)]


@everywhere
def test_stat_tells_files_from_folders(site):
    file, folder = site.storage.stat(site.put("a/file", DATA)), site.storage.stat(f"{site.url}/a")
    assert (file.url, file.is_dir, file.size) == (f"{site.url}/a/file", False, len(DATA))
    assert folder.is_dir
    assert site.storage.stat(file.url) == file


@everywhere
@pytest.mark.parametrize("path", ["nothing", "nothing/below", "file/below", "file/far/below"])
def test_what_is_not_there_is_not_found(site, path):
    site.put("file", b"x")
    url = f"{site.url}/{path}"
    with pytest.raises(SourceNotFoundError, match=path):
        site.storage.stat(url)
    with pytest.raises(SourceNotFoundError, match=path):
        site.storage.list(url, depth=1)
    with pytest.raises(SourceNotFoundError, match=path):
        read(site, Span(url, UNKNOWN, UNKNOWN, 0, TO_END))


@everywhere
def test_a_folder_cannot_be_read(site):
    site.put("a/file", b"x")
    with pytest.raises(SourceError, match="is a folder"):
        read(site, Span(f"{site.url}/a", UNKNOWN, UNKNOWN, 0, TO_END))


@everywhere
def test_a_listing_goes_to_its_depth_and_stays_out_of_dot_folders(site):
    for name in ("top", "a/one", "a/b/two", ".git/hidden"):
        site.put(name, b"x")

    def names(depth):
        rows = site.storage.list(site.url, depth=depth).to_pylist()
        return sorted(row["name"] + "/" * row["is_dir"] for row in rows)

    assert names(1) == [".git/", "a/", "top"]
    assert names(2) == [".git/", "a/", "a/b/", "a/one", "top"]
    assert names(9) == [".git/", "a/", "a/b/", "a/b/two", "a/one", "top"]


@everywhere
def test_listed_files_are_read_by_their_listed_names_and_versions(site):
    for name in ODD_NAMES:
        site.put(f"{name}/{name}", name.encode())
    rows = [row for row in site.storage.list(site.url, depth=2).to_pylist() if not row["is_dir"]]
    parts = read(
        site, *(Span(f"{site.url}/{row['name']}", row["size"], row["stamp"], 0, TO_END) for row in rows)
    )
    found = {row["name"]: part for row, part in zip(rows, parts, strict=True)}
    assert found == {f"{name}/{name}": name.encode() for name in ODD_NAMES}


@everywhere
def test_spans_of_several_files_come_back_in_order(site):
    files = {
        span_of(site, site.put(name, data), 0, 0): data for name, data in (("a", DATA), ("b", DATA[::-1]))
    }
    rng = random.Random(1)
    spans = [
        rng.choice([*files])._replace(offset=rng.randrange(len(DATA)), length=rng.randrange(150_000))
        for _ in range(40)
    ]
    expected = [files[span._replace(offset=0, length=0)][span.offset :][: span.length] for span in spans]
    assert read(site, *spans) == expected
    assert read(site, *spans) == expected
    assert read(site) == []


@everywhere
@pytest.mark.parametrize("versioned", [True, False])
def test_spans_are_cut_at_the_end_of_the_file_and_at_most(site, versioned):
    url, empty, size = site.put("file", DATA), site.put("empty", b""), len(DATA)

    def cut(offset, length, url=url, **options):
        span = (
            span_of(site, url, offset, length) if versioned else Span(url, UNKNOWN, UNKNOWN, offset, length)
        )
        return read(site, span, **options)[0]

    assert cut(size - 5, 100) == DATA[-5:]
    assert cut(size, 1) == cut(size + 9, 1) == cut(7, 0) == cut(size, TO_END) == b""
    assert cut(0, TO_END, most=10) == DATA[:10]
    assert cut(0, TO_END) == cut(0, TO_END, most=size + 1) == DATA
    assert cut(5, TO_END) == DATA[5:]
    assert cut(5, 20, most=10) == DATA[5:25]
    assert cut(0, TO_END, empty) == cut(0, 8, empty) == b""


@pytest.mark.slow
@everywhere
def test_a_span_may_be_longer_than_one_call_carries(site):
    data = DATA * 120
    assert read(site, span_of(site, site.put("file", data), 3, len(data) - 5)) == [data[3:-2]]


@everywhere
@pytest.mark.parametrize("was_read", [True, False])
def test_a_replaced_file_gives_its_old_bytes_or_says_that_it_changed(site, was_read):
    old = span_of(site, site.put("file", DATA), 0, 1000)
    if was_read:
        read(site, old)
    # These servers tell the time in whole seconds.
    time.sleep(1.1 if site.kind.endswith(("libhdfs", "ftp")) else 0.02)
    url = site.put("file", DATA[::-1])
    try:
        assert read(site, old._replace(offset=200_000)) == [DATA[200_000:201_000]]
        assert was_read
    except SourceError as error:
        assert "has changed" in str(error)
    assert read(site, span_of(site, url, 0, 1000)) == [DATA[::-1][:1000]]


@everywhere
def test_a_deleted_file_has_changed(site):
    site.put("other", b"x")
    with pytest.raises(SourceError, match="has changed"):
        read(site, Span(f"{site.url}/gone", 100, 12345, 0, 10))


@everywhere
def test_threads_get_their_own_bytes(site):
    span = span_of(site, site.put("file", DATA), 0, 5000)
    offsets = range(0, 200_000, 3001)
    with ThreadPoolExecutor(8) as pool:
        parts = list(pool.map(lambda offset: read(site, span._replace(offset=offset))[0], offsets))
    assert parts == [DATA[offset : offset + 5000] for offset in offsets]


@everywhere
def test_it_works_in_a_forked_child_and_in_the_parent_afterwards(site):
    span = span_of(site, site.put("file", DATA), 0, 1000)
    read(site, span)

    def child():
        assert read(site, span._replace(offset=9)) == [DATA[9:1009]]

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert read(site, span._replace(offset=5)) == [DATA[5:1005]]


@everywhere
def test_it_works_after_pickling_and_after_closing(site):
    span = span_of(site, site.put("file", DATA), 0, 1000)
    copy = pickle.loads(pickle.dumps(site.storage))
    assert copy.read([span]) == [DATA[:1000]]
    copy.close()
    assert copy.read([span._replace(offset=1)]) == [DATA[1:1001]]
    copy.close()


@where_writable
def test_files_are_created_renamed_and_removed(site):
    url, final, data = f"{site.url}/new/folder/[a] #1.tmp", site.put("new/folder/final", b"old"), DATA * 70
    with site.storage.create(url) as file:
        file.write(b"to be replaced")
    with site.storage.create(url) as file:
        file.write(data[:10])
        file.write(memoryview(data)[10:])
        assert file.tell() == len(data)
    site.storage.rename(url, final)
    assert read(site, span_of(site, final, 0, TO_END)) == [data]
    assert site.storage.list(f"{site.url}/new/folder", depth=1)["name"].to_pylist() == ["final"]
    site.storage.remove(final)
    for gone in (url, final):
        with pytest.raises(SourceNotFoundError):
            site.storage.stat(gone)
    with pytest.raises(SourceNotFoundError):
        site.storage.remove(final)


@where_writable
def test_a_write_that_is_given_up_can_be_cleared_away(site):
    site.put("other", b"x")
    with pytest.raises(KeyError), site.storage.create(f"{site.url}/new/file") as file:
        file.write(DATA)
        raise KeyError
    site.storage.remove(f"{site.url}/new/file")
    if site.kind not in ("s3", "memory"):  # where a folder goes with its last file
        site.storage.remove(f"{site.url}/new")
    assert site.storage.list(site.url, depth=3)["name"].to_pylist() == ["other"]
