"""One module per client library. Drivers run in client processes, and know no forks or deadlines."""

import abc
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from imagedata._errors import Error, SourcePermissionError, printable
from imagedata._storage.drivers.redaction import redact
from imagedata._storage.spans import Bytes, make_changed_error, translate_path_error
from imagedata._storage.urls import for_display
from imagedata._storage.wire import UnavailableError

RangeReader = Callable[[int, int | None], Bytes]  # (offset, length or None for all) to bytes, cut at the end
Status = tuple[bool, int, int]  # is_dir, size, stamp
Child = tuple[str, bool, int, int]  # a name, then its Status


class Version(NamedTuple):
    size: int
    stamp: int


class Writer(Protocol):
    def write(self, data: bytes, /) -> Any: ...

    def close(self) -> None: ...


class Driver(abc.ABC):
    """Called from many threads. Methods raise whatever their library does, and `explain` translates."""

    # An open file may start to deliver a newer version. So when the last check is this many seconds old, the
    # version is checked again after a read, before the bytes are handed over.
    recheck_seconds = math.inf

    def __init__(self, endpoint: str, options: dict[str, Any]) -> None:
        self.endpoint = endpoint
        self.options = options

    @abc.abstractmethod
    def start(self) -> None:
        """Import the library and set it up, without waiting for the network."""

    @abc.abstractmethod
    def stat(self, url: str) -> Status: ...

    @abc.abstractmethod
    def list(self, url: str) -> Sequence[Child]: ...

    @abc.abstractmethod
    def open(self, url: str, version: Version | None) -> RangeReader:
        """A thread-safe reader. Unless `recheck_seconds` is 0, it must be one of `version`."""

    @abc.abstractmethod
    def create(self, url: str) -> Writer: ...

    @abc.abstractmethod
    def rename(self, url: str, to: str) -> None: ...

    @abc.abstractmethod
    def remove(self, url: str) -> None: ...

    def check(self, url: str, version: Version) -> None:
        """Raise unless `version` is there now."""
        if self.stat(url) != (False, *version):
            raise make_changed_error(url)

    def explain(self, url: str, error: BaseException) -> Exception:
        """Translate a library's error into one of ours, or into UnavailableError if a retry may help."""
        if isinstance(error, Error | UnavailableError):
            return error
        if isinstance(error, PermissionError):
            return SourcePermissionError(
                f"{for_display(url)}: permission denied ({self.cause(error)}). "
                "Check its owner and mode, and the user or credentials in storage_options."
            )
        return translate_path_error(url, error) or UnavailableError(url, self.cause(error))

    def cause(self, error: BaseException | str) -> str:
        """The first line of a library's message, fit to be shown."""
        text = redact(str(error), self.endpoint, self.options)
        return printable(text.partition("\n")[0][:300].rstrip(". \r")) or type(error).__name__

    @contextlib.contextmanager
    def translate_errors(self, url: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # a Rust panic is no Exception
            raise self.explain(url, error) from None
