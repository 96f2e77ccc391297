"""A server process that tests can kill, freeze and restart."""

import signal
import socket
import subprocess
import time

from tests.cluster.downloads import program

HOST = "127.0.0.1"
# A test's JVM ends before the optimising compiler or a parallel collector would pay for the cores that it takes.
SHORT_LIVED_JVM = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
QUICK_LIBHDFS = {"LIBHDFS_OPTS": " ".join(SHORT_LIVED_JVM)}

_PORTS = range(20000, 30000)  # below those that Linux gives to connections

_claims = []


def free_port():
    """One that stays free while its server starts or restarts, whatever other test processes do."""
    for port in _PORTS:
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0imagedata-tests-{port}")  # a lock that ends with this process, and leaves no file
            socket.create_server((HOST, port)).close()
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise RuntimeError(f"no port is free in {_PORTS}")


def wait_until(condition, what, seconds=120):
    """Poll until `condition()` is true. A server that is not listening yet counts as false."""
    deadline, failure = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except OSError as error:
            failure = error
        time.sleep(0.1)
    raise TimeoutError(f"waited {seconds} s for {what}") from failure


class Daemon:
    """Start it from the main thread: the kernel kills it when the thread that started it ends."""

    def __init__(self, command, log, port, env=None):
        self.command, self.log, self.port, self.env = command, log, port, env
        self.process = None

    def start(self):
        """Start it, unless it runs."""
        if self.process is None:
            with open(self.log, "ab") as log:
                self.process = subprocess.Popen(
                    [program("setpriv", "util-linux"), "--pdeathsig", "KILL", *self.command],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self.env,
                    cwd=self.log.parent,
                    start_new_session=True,
                )
        return self

    def wait(self):
        """Wait until it listens."""
        wait_until(self._listens, f"port {self.port} (see {self.log})")
        return self

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _listens(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.log.stem} ended:\n{self.log.read_text()[-4000:]}")
        with socket.create_connection((HOST, self.port), timeout=5):
            return True
