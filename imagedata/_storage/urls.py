"""What can be told from a URL's text."""

import functools
import os
import re

from imagedata._errors import printable

TABLE = "table://"  # starts the URL of a table in memory
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)(?:://|::)")
# What strips a URL of its password and of a signed query, as patterns and replacements that both re and Arrow take.
SECRET_PARTS = ((r"://[^/]*@", "://"), (r"(?s)^((?i:https?)(?:://|::)[^?]*)\?.*", r"\1"))


def scheme(url: str) -> str:
    """The scheme in lower case, or "" for a local path."""
    match = _SCHEME.match(url)
    return match[1].lower() if match else ""


def endpoint(url: str) -> str:
    """The URL up to its path, which names one server or cluster; "" for a local path."""
    if url.startswith("/"):
        return ""
    head, separator, rest = url.partition("://")
    return head + separator + rest.partition("/")[0]


def path_of(url: str) -> str:
    """What follows the endpoint, with ``#`` and ``?`` as ordinary characters."""
    return url[len(endpoint(url)) :] or "/"


def make_absolute(path: str | os.PathLike[str]) -> str:
    """A user's path or URL in the form that storages take."""
    url = os.fspath(path)
    url = re.sub(r"^file:(//(localhost)?)?(?=/)", "", url)
    if not scheme(url):
        return os.path.abspath(os.path.expanduser(url))
    head, separator, rest = url.partition("://")
    return head + separator + (rest.rstrip("/") or rest[:1])


def join(url: str, name: str) -> str:
    """The URL of `name` in the folder `url`."""
    return f"{url.removesuffix('/')}/{name}" if name else url


def split(url: str) -> tuple[str, str]:
    """The folder and the last name. At the root the name is empty."""
    head, separator, rest = url.rpartition("://")
    folder, slash, name = rest.rpartition("/")
    return (head + separator + (folder or "/"), name) if slash else (url, "")


@functools.lru_cache(1 << 14)  # each read of an unpacked copy names its shard
def for_display(url: str) -> str:
    """The URL for a message, log or repr: without a password or a signed query."""
    if url.startswith(TABLE):
        return "the table"
    for pattern, replacement in SECRET_PARTS:
        url = re.sub(pattern, replacement, url)
    return printable(url)
