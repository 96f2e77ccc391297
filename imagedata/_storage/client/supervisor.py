"""Accepts connections and hands them in turn to servers, which it forks, replaces and reaps.

It has no threads and never touches the network, so it can fork safely. Thanks to it every server
belongs to the dataset's owner, however many workers come and go.
"""

import contextlib
import os
import select
import signal
import socket
import traceback
from typing import NamedTuple

from imagedata._storage.client.server import serve
from imagedata._storage.wire import Setup, is_same_user

_CONNECTIONS_PER_SERVER = 4  # a further server is started once each has this many

# A pipe would stay open while any forked worker lives, and PR_SET_PDEATHSIG fires when the thread
# that started us ends. So look for the owner this often, in seconds.
_WATCH = 0.2


class _Server(NamedTuple):
    pid: int
    control: socket.socket  # carries connections to it; either side's death closes it


def supervise(owner: int, listener: socket.socket, setup: Setup) -> None:
    """Serve until the process `owner` ends or sends SIGTERM."""
    servers: dict[int, _Server] = {}
    accepted = 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with contextlib.suppress(KeyboardInterrupt):
        while os.getppid() == owner:
            poll = select.poll()
            for watched in (listener, *(server.control for server in servers.values())):
                poll.register(watched, select.POLLIN)
            ready = dict(poll.poll(_WATCH * 1000))
            for position in [
                position for position, server in servers.items() if server.control.fileno() in ready
            ]:
                _end(servers.pop(position))
            if listener.fileno() not in ready:
                continue
            with listener.accept()[0] as connection:
                if not is_same_user(connection):
                    continue
                position = accepted // _CONNECTIONS_PER_SERVER % setup.processes
                accepted += 1
                if position not in servers:
                    servers[position] = _fork(
                        setup, listener, connection, *(s.control for s in servers.values())
                    )
                try:
                    socket.send_fds(servers[position].control, [b"."], [connection.fileno()])
                except OSError:  # dead or stuck; the caller connects again
                    _end(servers.pop(position))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    listener.close()
    for server in servers.values():
        _end(server)


def _fork(setup: Setup, *not_its_own: socket.socket) -> _Server:
    ours, theirs = socket.socketpair()
    if pid := os.fork():
        theirs.close()
        ours.setblocking(False)
        return _Server(pid, ours)
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for inherited in (ours, *not_its_own):
            inherited.close()
        serve(theirs, setup)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _end(server: _Server) -> None:
    os.kill(server.pid, signal.SIGKILL)
    os.waitpid(server.pid, 0)
    server.control.close()
