"""Deadlines, retries and the warnings that go with them."""

import copy
import logging
import random
import time
from typing import Any

from imagedata._errors import Error, StorageError
from imagedata._storage.link import TICK, Link
from imagedata._storage.urls import shown
from imagedata._storage.wire import BusyError, Channel, UnavailableError

_log = logging.getLogger("imagedata")

_FIRST_ANSWER = 10.0  # seconds for a storage that has never answered: a wrong address should show at once
_FIRST_START = 60.0  # for a client process to come up before that; a JVM on a busy node is slow
_SILENCE = 45.0  # an attempt that takes longer is given up for a new one, which gets twice as long
_WORRY = 2.0  # a call that takes longer is logged
_REPEAT = 30.0  # between such warnings
_LONGEST_PAUSE = 3.0


class Caller:
    """Calls a client process until the storage answers or `timeout` has passed.

    A storage that has never answered this caller, or the one it is a copy of, gets no second try,
    unless it says that it is busy.
    """

    def __init__(self, link: Link, timeout: float) -> None:
        self.link = link
        self.timeout = timeout
        self._answered = False
        self._warned = 0.0

    def call(self, url: str, *request: Any) -> tuple[Any, memoryview]:
        """The reply and its payload. `url` is for messages."""
        # Not tenacity: the deadline must also end an attempt under way, and this runs for every sample.
        wait = Wait(self, url, self.timeout if self._answered else min(self.timeout, _FIRST_ANSWER))
        failures = 0
        while True:
            try:
                return self._attempt(request, wait)
            except BusyError as error:
                self._wait_out(wait, *error.args)
                continue
            except UnavailableError as error:
                wait.url, wait.cause = error.args
                hopeless = not self._answered
            except Error:
                raise
            except OSError as error:
                if not isinstance(error, ConnectionError | BlockingIOError | _SilenceError):
                    raise wait.failure(f"its client process cannot be started or reached: {error}") from None
                self.link.drop_connections()
                if not isinstance(error, _SilenceError):
                    wait.cause = "its client process ended; standard error may say why"
                hopeless = not self._answered and failures >= 3
            if hopeless:
                raise wait.failure(wait.cause)
            # Workers that failed together must not all come back together.
            wait.pause(min(0.02 * 2 ** min(failures, 10), _LONGEST_PAUSE) * random.Random().uniform(0.5, 1))
            failures += 1

    def warn(self, wait: "Wait", waited: float) -> None:
        if (self._answered or wait.busy) and abs(time.time() - self._warned) > _REPEAT:
            self._warned = time.time()
            message = "%s: still waiting after %.0f s (%s); giving up after %g s"
            _log.warning(message, shown(wait.url), waited, wait.cause, wait.seconds)

    def _wait_out(self, wait: "Wait", url: str, cause: str, seconds: float, stated: bool) -> None:
        wait.url, wait.cause = url, f"the server is busy or failing ({cause})"
        wait.busy = True
        if stated:  # then it is the right server, and worth the whole deadline
            wait.seconds = self.timeout
            if time.monotonic() + seconds > wait.began + wait.seconds:
                raise wait.failure(f"gave up: {wait.cause}, and asks for a pause of {seconds:,.0f} s")
        wait.pause(seconds + random.Random().uniform(0, 0.05))

    def _attempt(self, request: tuple[Any, ...], wait: "Wait") -> tuple[Any, memoryview]:
        if self._answered:
            channel = self.link.take(wait.tick)
        else:
            channel = self.link.take(Wait(self, wait.url, _FIRST_START).tick)
            if not wait.busy:
                wait.began = time.monotonic()
        wait.attempt_began = time.monotonic()
        reply, payload = exchange(channel, request, (), wait)
        self.link.give_back(channel)
        if isinstance(reply, Exception):
            raise copy.copy(reply)  # the original would form a cycle with this frame, and keep the process
        self._answered = True
        return reply, payload


def exchange(channel: Channel, request: Any, payload: Any, wait: "Wait") -> tuple[Any, memoryview]:
    """One request and its reply. An interruption closes the channel, where the reply would still come."""
    try:
        channel.send(request, payload, wait.tick)
        return channel.receive(wait.tick)
    except BaseException:
        channel.close()
        raise


class _SilenceError(OSError):
    """An attempt has hung."""


class Wait:
    """The clock of one call."""

    def __init__(self, caller: Caller, url: str, seconds: float) -> None:
        self._caller, self.url, self.seconds = caller, url, seconds
        self.cause = "no answer"
        self.busy = False  # whether the server has said so
        self.began = time.monotonic()
        self.attempt_began: float | None = None
        self._silence = _SILENCE

    def tick(self) -> None:
        """Warn or raise, if it is time to."""
        now = time.monotonic()
        if now - self.began >= self.seconds:
            raise self.failure(f"gave up after {self.seconds:g} s: {self.cause}")
        if now - self.began >= _WORRY:
            self._caller.warn(self, now - self.began)
        if self.attempt_began and now - self.attempt_began >= self._silence:
            self._silence *= 2
            raise _SilenceError

    def pause(self, seconds: float) -> None:
        self.attempt_began = None
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, TICK))
            self.tick()

    def failure(self, cause: str) -> StorageError:
        remedy = "Check the address, and that the storage is up"
        if self.seconds == self._caller.timeout and cause.startswith("gave up"):
            remedy = "Check the storage, or wait longer with storage_options={'timeout': seconds}"
        return StorageError(f"{shown(self.url)}: {cause}. {remedy}.")
