"""Files on a web server, through fsspec's session and with its options.

The requests are our own, because fsspec passes a whole file off as the range that was asked for.
Each reply also names its version, so a read needs no second request to check that.
"""

import contextlib
import html
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn
from urllib.parse import quote, unquote, urlsplit

from imagedata._errors import SourceError, SourcePermissionError
from imagedata._storage.drivers import Child, Driver, RangeReader, Status, Version, index_page
from imagedata._storage.drivers.any_fsspec import stamp_of
from imagedata._storage.drivers.backoff import Backoff, is_busy, make_busy_error
from imagedata._storage.spans import UNKNOWN, Bytes, make_changed_error
from imagedata._storage.urls import for_display

_REASON_BYTES = 8192  # of an error page
_PUBLIC_HEADERS = {"host", "range", "accept", "accept-encoding", "user-agent"}


class Http(Driver):
    def start(self) -> None:
        import fsspec

        self._backoff = Backoff()
        options = {name: value for name, value in self.options.items() if name not in ("user", "config")}
        self._has_options = bool(options)
        try:
            self._fs = fsspec.filesystem("http", **options | {"encoded": True})
        except ImportError:
            raise SourceError(
                f"{for_display(self.endpoint)} needs another package: pip install 'aiohttp>=3.12'"
            ) from None

    def stat(self, url: str) -> Status:
        async def describe(reply: Any) -> tuple[bool, Version]:
            return reply.content_type == "text/html", _parse_version(reply)

        is_page, version = self._get(url, "0-0", describe)
        if is_page:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                self._index_page(url)
                return True, 0, 0
        if version.size == UNKNOWN:
            _raise_no_range_support(url)
        return False, version.size, version.stamp

    def list(self, url: str) -> Sequence[Child]:
        children = index_page.parse_children(*self._index_page(url))
        return [(name, is_dir, UNKNOWN, UNKNOWN) for name, is_dir in children.items()]

    def open(self, url: str, version: Version | None) -> RangeReader:
        def read(offset: int, length: int | None) -> Bytes:
            parts, expected = list[bytes](), version
            while length != 0:  # a server may send less than was asked for
                data, expected = self._read_range(url, expected, offset, length)
                parts.append(data)
                offset, length = offset + len(data), None if length is None else length - len(data)
                if not data or offset >= expected.size:
                    break
            return b"".join(parts)

        return read

    def create(self, url: str) -> NoReturn:
        raise SourceError(f"{for_display(url)}: a web server cannot be written to. Use another storage.")

    def rename(self, url: str, to: str) -> None:
        self.create(url)

    def remove(self, url: str) -> None:
        self.create(url)

    def explain(self, url: str, error: BaseException) -> Exception:
        if isinstance(error, _RefusalError):
            return SourceError(f"{for_display(url)}: the server answered {self.cause(error)}. Check the URL.")
        if isinstance(error, PermissionError) and "?" in url:
            return SourcePermissionError(
                f"{for_display(url)}: permission denied ({self.cause(error)}). If the URL is signed, sign it again."
            )
        return super().explain(url, error)

    def _read_range(
        self, url: str, version: Version | None, offset: int, length: int | None
    ) -> tuple[bytes, Version]:
        """What one reply holds of a range, and the version that it is from."""

        async def body(reply: Any) -> tuple[bytes, Version] | None:
            if reply.content_type == "text/html" and not is_file:
                return None
            found = _parse_version(reply)
            if version and found != version:
                raise make_changed_error(url)
            if reply.status == 416:
                return b"", found
            if reply.status == 206:
                is_wanted = (
                    reply.headers.get("Content-Range", "").startswith(f"bytes {offset}-")
                    and found.size != UNKNOWN
                )
            else:  # a whole file will do where that is what is wanted
                is_wanted = not offset and (length is None or length >= found.size)
            if not is_wanted:
                _raise_no_range_support(url)
            return (await reply.read())[:length], found

        wanted, is_file = f"{offset}-{'' if length is None else offset + length - 1}", version is not None
        while (answer := self._get(url, wanted, body)) is None:
            if not (is_file := not self.stat(url)[0]):
                raise IsADirectoryError
        return answer

    def _index_page(self, url: str) -> tuple[str, str]:
        """The text of a folder's page, and the address that its links start from."""

        async def page(reply: Any) -> tuple[str, str]:
            if reply.content_type != "text/html":
                raise NotADirectoryError
            return await reply.text(errors="replace"), str(reply.url.with_query(None))

        return self._get(url.rstrip("/") + "/", None, page)

    def _get(self, url: str, wanted: str | None, consume: Callable[[Any], Any]) -> Any:
        """What `consume` makes of the reply to a request for the range `wanted`."""
        from fsspec.asyn import sync

        async def get() -> Any:
            options = dict(self._fs.kwargs)
            headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
            if wanted:
                headers["Range"] = f"bytes={wanted}"
            session = await self._fs.set_session()
            address = self._fs.encode_url(_escape(url))
            if self._has_options:
                options["middlewares"] = [_keep_headers_on(address), *options.get("middlewares", ())]
            async with session.get(address, headers=headers, auto_decompress=False, **options) as reply:
                await _raise_for_status(url, reply)
                return await consume(reply)

        with self._backoff.request(url):
            return sync(self._fs.loop, get)


def _keep_headers_on(address: Any) -> Callable[[Any, Any], Any]:
    """After a redirect to another host aiohttp drops Authorization, but not such a header as X-Api-Key."""

    async def send(request: Any, handler: Any) -> Any:
        if (request.url.host, request.url.explicit_port) != (address.host, address.explicit_port):
            for name in {name.lower() for name in request.headers} - _PUBLIC_HEADERS:
                del request.headers[name]
        return await handler(request)

    return send


async def _raise_for_status(url: str, reply: Any) -> None:
    status = reply.status
    if status in (404, 410):
        raise FileNotFoundError
    if is_busy(status):
        raise make_busy_error(url, status, reply.headers.get("Retry-After"))
    if status not in (200, 206, 416):
        answer = f"HTTP {status} {await _read_reason(url, reply)}"
        if status in (401, 403):
            raise PermissionError(answer)
        raise _RefusalError(answer)


class _RefusalError(Exception):
    """A status that asking again will not change."""


async def _read_reason(url: str, reply: Any) -> str:
    """The server's own words, without the signature or credentials that an error page may repeat."""
    body = b""
    while len(body) < _REASON_BYTES and (more := await reply.content.read(_REASON_BYTES - len(body))):
        body += more
    text = body.decode(errors="replace")
    # Object stores answer in XML, whose other elements spell out the request.
    text = ": ".join(re.findall(r"<(?:Code|Message|Details|\w+ErrorDetail)>([^<]*)", text)) or text
    text = html.unescape(re.sub(r"(?is)<(head|style|script)\b.*?(</\1>|$)|<[^>]*>", " ", text))
    secrets = [field.split("=", 1)[-1] for field in urlsplit(url).query.split("&")]
    secrets += reply.request_info.headers.get("Authorization", "").split()[1:]
    for secret in sorted({form for each in secrets for form in (each, unquote(each))}, key=len, reverse=True):
        if len(secret) > 7:
            text = text.replace(secret, "***")
    return " ".join(f"{reply.reason or ''}: {text}".split()).strip(": ")


def _parse_version(reply: Any) -> Version:
    if reply.status == 200:
        size = reply.headers.get("Content-Length", "")
    else:
        size = reply.headers.get("Content-Range", "").rpartition("/")[2]
    evidence = reply.headers.get("ETag") or reply.headers.get("Last-Modified")
    return Version(int(size) if size.isdecimal() else UNKNOWN, stamp_of(evidence))


def _raise_no_range_support(url: str) -> NoReturn:
    raise SourceError(
        f"{for_display(url)}: the server ignores Range requests, so parts of the file cannot be read. "
        "Download it, or use a server that honours them, such as nginx."
    )


def _escape(url: str) -> str:
    """Escapes that are there already stay as they are, as a signed URL needs."""
    return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", url), safe="%/:?=&@+,;[]!$'()*~")
