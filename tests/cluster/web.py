"""S3 and HTTP servers."""

import contextlib
import sys
import tempfile
import types
from pathlib import Path

from tests.cluster.daemon import HOST, Daemon, free_port

# Python's own server ignores ranges; aiohttp's honours them, and gives ETags and index pages.
_AIOHTTP = """
import sys
from aiohttp import web
app = web.Application()
app.router.add_static("/", sys.argv[1], show_index=True)
web.run_app(app, host=sys.argv[2], port=int(sys.argv[3]), access_log=None)
"""


@contextlib.contextmanager
def running_http(*, ranges=True):
    """A web server with `.url`, `.daemon`, and the `.folder` that it serves."""
    with _running(
        lambda folder, port: (
            ["-c", _AIOHTTP, folder, HOST, port]
            if ranges
            else ["-m", "http.server", "-d", folder, "-b", HOST, port]
        )
    ) as server:
        yield server


@contextlib.contextmanager
def running_s3():
    """moto's S3 with an empty bucket at `.url`, to be reached with the storage_options `.options`."""
    import s3fs

    with _running(lambda folder, port: ["-m", "moto.server", "-H", HOST, "-p", port]) as server:
        server.options = {"endpoint_url": server.url, "key": "tester", "secret": "made-up-s3-secret"}
        server.url = "s3://bucket"
        server.fs = s3fs.S3FileSystem(**server.options, use_listings_cache=False, skip_instance_cache=True)
        server.fs.mkdir("bucket")
        yield server


@contextlib.contextmanager
def _running(arguments):
    with tempfile.TemporaryDirectory(prefix="web-") as scratch:
        (folder := Path(scratch, "files")).mkdir()
        port = free_port()
        daemon = Daemon([sys.executable, *arguments(folder, str(port))], Path(scratch, "server.log"), port)
        try:
            daemon.start().wait()
            yield types.SimpleNamespace(url=f"http://{HOST}:{port}", folder=folder, daemon=daemon)
        finally:
            daemon.kill()
