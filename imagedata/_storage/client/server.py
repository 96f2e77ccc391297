"""Answers requests with one driver, on a thread per connection."""

import contextlib
import importlib
import os
import socket
import threading
from collections.abc import Sequence
from typing import Any

from imagedata._storage.client.span_reader import SpanReader
from imagedata._storage.client.threads import request_all
from imagedata._storage.drivers import Driver, Writer
from imagedata._storage.spans import Bytes
from imagedata._storage.wire import Channel, Setup


def serve(control: socket.socket, setup: Setup) -> None:
    """Take connections from the supervisor until it is gone."""
    with contextlib.suppress(OSError):  # a sandbox may refuse
        # Threads that wake one another for every packet then no longer push each other off the core.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    server = _Server(setup)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        channel = Channel(socket.socket(fileno=descriptors[0]))
        threading.Thread(target=server.talk, args=[channel], daemon=True).start()


class _Server:
    def __init__(self, setup: Setup) -> None:
        module, _, name = setup.driver.partition(":")
        driver = getattr(importlib.import_module(f"imagedata._storage.drivers.{module}"), name)
        self._driver: Driver = driver(setup.endpoint, setup.options)
        self._reading = SpanReader(self._driver)
        self._lock = threading.Lock()
        self._started = False

    def talk(self, channel: Channel) -> None:
        """Greet with None or the reason why the driver cannot start, then answer each request."""
        writers: dict[str, Writer] = {}
        with contextlib.closing(channel), contextlib.suppress(ConnectionError):
            channel.send(refusal := self._start())
            while not refusal:
                channel.send(*self._answer(*channel.receive(), writers))

    def _start(self) -> Exception | None:
        try:
            with self._lock, self._driver.translate_errors(self._driver.endpoint):
                if not self._started:
                    self._driver.start()
                    self._started = True
        except Exception as error:
            return error
        return None

    def _answer(self, request: Any, data: Bytes, writers: dict[str, Writer]) -> tuple[Any, Sequence[Bytes]]:
        try:
            match request:
                case ("read", spans, most):
                    chunks = self._reading.read(spans, most)
                    lengths = [None if chunk is None else len(chunk) for chunk in chunks]
                    return lengths, [chunk for chunk in chunks if chunk is not None]
                case ("list", urls):
                    return request_all(self._list, urls), ()
                case (verb, url, *arguments):
                    with self._driver.translate_errors(url):
                        return self._do(verb, url, arguments, data, writers), ()
            raise ValueError(f"unknown request {request!r}")
        except Exception as error:
            return error, ()

    def _list(self, url: str) -> Any:
        with self._driver.translate_errors(url):
            return self._driver.list(url)

    def _do(self, verb: str, url: str, arguments: Any, data: Bytes, writers: dict[str, Writer]) -> Any:
        if verb == "create":
            writers[url] = self._driver.create(url)
        elif verb == "write":
            writers[url].write(bytes(data))
        elif verb == "finish":
            writers.pop(url).close()
        else:
            return getattr(self._driver, verb)(url, *arguments)
        return None
