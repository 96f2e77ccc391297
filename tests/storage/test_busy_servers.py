"""Web servers that refuse requests, or answer them in unusual ways."""

import email.utils
import http.server
import itertools
import re
import threading
import time

import pytest

import imagedata
from imagedata._storage.drivers.backoff import make_busy_error
from tests.storage.jobs import check, check_all, opened, write_zip

pytestmark = pytest.mark.cluster


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        data = self.server.data
        with self.server.lock:
            self.server.times.append(time.monotonic())
            refusal = self.server.refuse()
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        last = min(last, start + self.server.most - 1)
        served = {"Content-Range": f"bytes {start}-{last}/{len(data)}", "ETag": next(self.server.etags)}
        status, headers, body = refusal or (206, served, data[start : last + 1])
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    """Serves one zip, unless its `refuse()` gives a status, headers and a body."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(128)
        server.data, server.times = write_zip(tmp_path / "set.zip").read_bytes(), []
        server.most, server.etags = len(server.data), itertools.repeat('"1"')
        server.lock, server.refuse = threading.Lock(), lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/set.zip"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [429, 503])
def test_open_outlasts_a_few_refusals(server, status):
    refusals = iter([(status, {}, b"")] * 2)
    server.refuse = lambda: next(refusals, None)
    with opened(server.url) as dataset:
        check(dataset, 0)


def test_all_threads_keep_the_pause_that_the_server_asks_for(server):
    with opened(server.url) as dataset:
        end = time.monotonic() + 2.5
        server.refuse = lambda: time.monotonic() < end and (429, {"Retry-After": "3"}, b"")
        server.times.clear()
        assert sum(len(labels) for _, labels in imagedata.Loader(dataset, 20, threads=4)) == 200
    first = server.times[0]
    assert not [when for when in server.times if first + 1 < when < first + 3]
    assert len([when for when in server.times if when < end]) <= 100  # those that were under way


def test_a_batch_gets_past_a_rate_limit_that_is_smaller(server):
    with opened(server.url, timeout=20) as dataset:
        server.refuse = lambda: (
            len([when for when in server.times if when > time.monotonic() - 0.2]) > 20 and (429, {}, b"")
        )
        for index, sample in enumerate(dataset.__getitems__(range(60))):
            check(dataset, index, sample)


def test_a_server_that_stays_busy_is_named_and_not_flooded(server):
    with opened(server.url, timeout=2) as dataset:
        server.refuse = lambda: (503, {}, b"")
        server.times.clear()
        with pytest.raises(imagedata.StorageError, match=r"gave up after 2 s: .*HTTP 503"):
            dataset[0]
        assert len(server.times) <= 5
        server.refuse = lambda: None
        check_all(opened(server.url, timeout=20))


def test_a_pause_longer_than_the_timeout_is_an_error_at_once(server):
    server.refuse = lambda: (429, {"Retry-After": "3600"}, b"")
    with pytest.raises(imagedata.StorageError, match=r"HTTP 429.*pause of 3,600 s.*'timeout'"):
        opened(server.url)
    assert len(server.times) == 1


def test_retry_after_may_be_a_date_or_nonsense():
    assert 28 < make_busy_error("", 503, email.utils.formatdate(time.time() + 30, usegmt=True)).args[2] <= 30
    assert make_busy_error("", 503, "soon").args[2:] == (0, False)


@pytest.mark.parametrize(
    "body",
    [
        b"<Error><Code>AccessDenied</Code><Message>Request has expired</Message><Key>hush-key</Key></Error>",
        b"<html><head><title>No</title></head>\n<p>Request has expired: hush/signature\x1b[2J</p></html>",
        b'{"error": "Request has expired", "signature": "hush%2Fsignature"}',
    ],
)
def test_a_403_keeps_the_servers_reason_without_the_signature(server, body):
    server.refuse = lambda: (403, {}, body)
    with pytest.raises(PermissionError, match="HTTP 403.*Request has expired.*sign it again") as caught:
        opened(f"{server.url}?sig=hush%2Fsignature")
    assert "hush" not in str(caught.value) and "\x1b" not in str(caught.value)


def test_short_ranges_and_other_spellings_of_an_etag_are_read(server):
    server.most, server.etags = 3000, itertools.cycle(['"1"', 'W/"1"', "1"])
    with opened(server.url) as dataset:
        check_all(dataset)
        server.etags = itertools.repeat('W/"2"')
        with pytest.raises(imagedata.SourceError, match="has changed"):
            dataset[0]
