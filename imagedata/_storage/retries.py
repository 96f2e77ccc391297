"""Deadlines, retries and the warnings that go with them."""

import copy
import logging
import random
import time
from typing import Any

from imagedata._errors import Error, StorageError
from imagedata._storage.link import TICK, Link
from imagedata._storage.urls import for_display
from imagedata._storage.wire import BusyError, Channel, UnavailableError

_log = logging.getLogger("imagedata")

_FIRST_ANSWER = 10.0  # seconds for a storage that has never answered: a wrong address should show at once
_FIRST_START = 60.0  # for a client process to come up before that; a JVM on a busy node is slow
_ATTEMPT_SECONDS = 45.0  # an attempt that takes longer is given up for a new one, which gets twice as long
_WARN_AFTER = 2.0  # a call that takes longer is logged
_WARN_EVERY = 30.0  # between such warnings
_LONGEST_PAUSE = 3.0


class RetryingCaller:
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
        deadline = Deadline(self, url, self.timeout if self._answered else min(self.timeout, _FIRST_ANSWER))
        failures = 0
        while True:
            try:
                return self._attempt(request, deadline)
            except BusyError as error:
                self._wait_out(deadline, *error.args)
                continue
            except UnavailableError as error:
                deadline.url, deadline.cause = error.args
                hopeless = not self._answered
            except Error:
                raise
            except OSError as error:
                if not isinstance(error, ConnectionError | BlockingIOError | _AttemptTimeoutError):
                    raise deadline.make_error(
                        f"its client process cannot be started or reached: {error}"
                    ) from None
                self.link.drop_connections()
                if not isinstance(error, _AttemptTimeoutError):
                    deadline.cause = "its client process ended; standard error may say why"
                hopeless = not self._answered and failures >= 3
            if hopeless:
                raise deadline.make_error(deadline.cause)
            # Workers that failed together must not all come back together.
            deadline.pause(
                min(0.02 * 2 ** min(failures, 10), _LONGEST_PAUSE) * random.Random().uniform(0.5, 1)
            )
            failures += 1

    def warn(self, deadline: "Deadline", waited: float) -> None:
        if (self._answered or deadline.busy) and abs(time.time() - self._warned) > _WARN_EVERY:
            self._warned = time.time()
            message = "%s: still waiting after %.0f s (%s); giving up after %g s"
            _log.warning(message, for_display(deadline.url), waited, deadline.cause, deadline.seconds)

    def _wait_out(self, deadline: "Deadline", url: str, cause: str, seconds: float, stated: bool) -> None:
        deadline.url, deadline.cause = url, f"the server is busy or failing ({cause})"
        deadline.busy = True
        if stated:  # then it is the right server, and worth the whole deadline
            deadline.seconds = self.timeout
            if time.monotonic() + seconds > deadline.began + deadline.seconds:
                raise deadline.make_error(
                    f"gave up: {deadline.cause}, and asks for a pause of {seconds:,.0f} s"
                )
        deadline.pause(seconds + random.Random().uniform(0, 0.05))

    def _attempt(self, request: tuple[Any, ...], deadline: "Deadline") -> tuple[Any, memoryview]:
        if self._answered:
            channel = self.link.take(deadline.tick)
        else:
            channel = self.link.take(Deadline(self, deadline.url, _FIRST_START).tick)
            if not deadline.busy:
                deadline.began = time.monotonic()
        deadline.attempt_began = time.monotonic()
        reply, payload = exchange(channel, request, (), deadline)
        self.link.give_back(channel)
        if isinstance(reply, Exception):
            raise copy.copy(reply)  # the original would form a cycle with this frame, and keep the process
        self._answered = True
        return reply, payload


def exchange(channel: Channel, request: Any, payload: Any, deadline: "Deadline") -> tuple[Any, memoryview]:
    """One request and its reply. An interruption closes the channel, where the reply would still come."""
    try:
        channel.send(request, payload, deadline.tick)
        return channel.receive(deadline.tick)
    except BaseException:
        channel.close()
        raise


class _AttemptTimeoutError(OSError):
    """An attempt has hung."""


class Deadline:
    """The time limit of one call to a storage, across all its attempts."""

    def __init__(self, caller: RetryingCaller, url: str, seconds: float) -> None:
        self._caller, self.url, self.seconds = caller, url, seconds
        self.cause = "no answer"
        self.busy = False  # whether the server has said so
        self.began = time.monotonic()
        self.attempt_began: float | None = None
        self._attempt_seconds = _ATTEMPT_SECONDS

    def tick(self) -> None:
        """Called regularly during a wait. It logs a slow call, ends a hung attempt, and raises at the deadline."""
        now = time.monotonic()
        if now - self.began >= self.seconds:
            raise self.make_error(f"gave up after {self.seconds:g} s: {self.cause}")
        if now - self.began >= _WARN_AFTER:
            self._caller.warn(self, now - self.began)
        if self.attempt_began and now - self.attempt_began >= self._attempt_seconds:
            self._attempt_seconds *= 2
            raise _AttemptTimeoutError

    def pause(self, seconds: float) -> None:
        self.attempt_began = None
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, TICK))
            self.tick()

    def make_error(self, cause: str) -> StorageError:
        remedy = "Check the address, and that the storage is up"
        if self.seconds == self._caller.timeout and cause.startswith("gave up"):
            remedy = "Check the storage, or wait longer with storage_options={'timeout': seconds}"
        return StorageError(f"{for_display(self.url)}: {cause}. {remedy}.")
