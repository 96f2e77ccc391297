"""S3, HTTP, SFTP and FTP servers, and an imitation of the Hugging Face Hub."""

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

_PYFTPDLIB = """
import sys
from pyftpdlib import authorizers, handlers, servers
folder, host, port, user, password, plain, connections = sys.argv[1:]
handler = handlers.FTPHandler
handler.authorizer, handler.auth_failed_timeout = authorizers.DummyAuthorizer(), 0
handler.authorizer.add_user(user, password, folder, "elradfmw")
server = servers.FTPServer((host, int(port)), handler)
if plain:
    handler.proto_cmds = {name: about for name, about in handler.proto_cmds.items() if name[:3] != "MLS"}
server.max_cons_per_ip = int(connections)
server.serve_forever()
"""

USER, PASSWORD = "tester", "made-up-password"
HERE = Path(__file__).parent


@contextlib.contextmanager
def running_sftp():
    with _running(
        lambda folder, port: [HERE / "sftp_server.py", folder, HOST, port, USER, PASSWORD]
    ) as server:
        server.url = server.url.replace("http://", f"sftp://{USER}:{PASSWORD}@")
        server.options = {"allow_agent": False, "look_for_keys": False}
        yield server


@contextlib.contextmanager
def running_ftp(*, plain=False, connections=0):
    """A `plain` one has no MLSD, like vsftpd. `connections` limits the logins."""
    with _running(
        lambda folder, port: [
            "-c",
            _PYFTPDLIB,
            folder,
            HOST,
            port,
            USER,
            PASSWORD,
            "yes" * plain,
            str(connections),
        ]
    ) as server:
        server.url, server.options = server.url.replace("http://", f"ftp://{USER}:{PASSWORD}@"), {}
        yield server


@contextlib.contextmanager
def running_hub():
    with _running(lambda folder, port: [HERE / "hub_server.py", folder, HOST, port]) as server:
        server.url, server.options = "hf://datasets/team/set", {"endpoint": server.url, "token": False}
        yield server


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
