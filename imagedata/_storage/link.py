"""Connections to a client process, which is started when nobody listens at its address.

No remote client survives a fork: a JVM loses its threads, hdfs-native shares its idle sockets with
the child, and fsspec's event loop is gone. So clients live in a process started with exec, and all
that a fork has to do is drop its connections to that process.

The address is an abstract Unix socket, which leaves no file behind. Copies of a link keep it, so
workers use the process that their parent started, and agree on one replacement if that is gone.
"""

import contextlib
import hashlib
import os
import pickle
import secrets
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from imagedata._errors import ArgumentError
from imagedata._memfd import create_memfd
from imagedata._stats import Count, Counters
from imagedata._storage.wire import Channel, Setup, is_same_user

TICK = 0.2  # seconds between looks at the deadline
_PROGRAM = os.path.join(os.path.dirname(__file__), "client", "__main__.py")

# These choose cluster and user. A later change, for another dataset, must not reach this one's client.
_IDENTITY = (
    *("HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_USER_NAME", "HADOOP_PROXY_USER"),
    *("HADOOP_TOKEN_FILE_LOCATION", "KRB5CCNAME", "KRB5_CONFIG", "AWS_PROFILE"),
)

# Left alone, glibc returns each batch's memory and faults it in again: a fifth of a read's cost.
_MALLOC = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}

_salt = secrets.token_bytes(16)
_lock = threading.RLock()  # held across a fork, or the child would inherit half of a process's start
_processes: weakref.WeakValueDictionary[str, "_Process"] = weakref.WeakValueDictionary()
_channels: weakref.WeakSet[Channel] = weakref.WeakSet()
_links: weakref.WeakSet["Link"] = weakref.WeakSet()


class Link:
    """A pool of connections to one client process. It is thread-safe and fork-safe.

    Links of one job with equal setups share a process.
    """

    def __init__(self, setup: Setup, counters: Counters) -> None:
        self.setup = setup
        self._counters = counters
        self._identities = {socket.gethostname(): {name: os.environ.get(name) for name in _IDENTITY}}
        try:
            recipe = pickle.dumps((setup, dict(os.environ)))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise ArgumentError(f"storage_options must be plain values that pickle: {error}") from None
        self._address = _address(_salt + recipe)
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_idle", "_process")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._idle: list[Channel] = []
        self._process: _Process | None = None
        with _lock:
            _links.add(self)

    def make_private(self) -> "Link":
        """A link to a process of its own, which no other can end."""
        link = Link(self.setup, self._counters)
        link._identities, link._address = self._identities, _address(secrets.token_bytes(16))
        return link

    def take(self, tick: Callable[[], Any]) -> Channel:
        """A connection for this thread to use, and then to give back or close."""
        try:
            return self._idle.pop()
        except IndexError:
            channel = self._connect()
        refusal, _ = channel.receive(tick)
        if refusal:
            channel.close()
            raise refusal
        self._counters.add(Count.CONNECTS)
        return channel

    def give_back(self, channel: Channel) -> None:
        self._idle.append(channel)

    def drop_connections(self) -> None:
        self._idle = []

    def close(self) -> None:
        """Drop the connections. The client process ends once its owner has closed all links to it."""
        self.drop_connections()
        self._process = None

    def _connect(self) -> Channel:
        with _lock:
            channel = Channel(socket.socket(socket.AF_UNIX))
            channel.tick_every(TICK)
            _channels.add(channel)
            self._process = _processes.get(self._address)
            try:
                channel.socket.connect(self._address)
            except ConnectionRefusedError:
                self._start()
                channel.socket.connect(self._address)
            if not is_same_user(channel.socket):
                self._address = _address(secrets.token_bytes(16))
                raise ConnectionRefusedError("another user has taken its address")
        return channel

    def _start(self) -> None:
        environment = {**_MALLOC, **os.environ, **self._identities.get(socket.gethostname(), {})}
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                listener.bind(self._address)
            except OSError:  # another worker was quicker
                return
            listener.listen(socket.SOMAXCONN)
            self._process = _processes[self._address] = _Process(listener, self.setup, environment)


class _Process:
    """A client process, which ends when nothing refers to this any more."""

    def __init__(self, listener: socket.socket, setup: Setup, environment: dict[str, str | None]) -> None:
        # The setup holds secrets, so it goes neither on the command line nor on a disk.
        with open(create_memfd("imagedata-setup"), "w+b") as file:
            pickle.dump([os.path.abspath(entry) for entry in sys.path], file)
            pickle.dump(setup, file)
            file.seek(0)
            self.popen = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM, str(os.getpid()), str(listener.fileno())],
                stdin=file,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                env={name: value for name, value in environment.items() if value is not None},
                start_new_session=True,  # out of the reach of Ctrl-C
            )
        self.stop = weakref.finalize(self, _stop, self.popen)


def _stop(popen: subprocess.Popen[bytes]) -> None:
    popen.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        popen.wait(2)
    popen.kill()
    popen.wait()


def _address(seed: bytes) -> str:
    return f"\0imagedata-{hashlib.sha256(seed).hexdigest()[:32]}"


def _after_fork() -> None:
    for process in list(_processes.values()):
        process.stop.detach()
        process.popen.returncode = 0  # not our child: never wait for it, signal it or warn about it
    _processes.clear()
    for channel in list(_channels):
        channel.close()
    for link in _links:
        link.close()
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
