"""A progress bar on a terminal. Elsewhere, only work that the user may want to avoid is logged."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator

QUIET_SECONDS = 15.0  # before the first line of the log. Each pause is then twice as long as the last

_log = logging.getLogger("imagedata")


@contextlib.contextmanager
def progress(description: str, total: int, advice: str | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a thread-safe function that advances the bar. With `advice`, long work is also logged."""
    lock, began, due, done = threading.Lock(), time.monotonic(), QUIET_SECONDS, 0

    def log(amount: int) -> None:
        nonlocal due, done
        with lock:
            done += amount
            if advice is not None and (seconds := time.monotonic() - began) >= due and done < total:
                due = 2 * seconds
                _log.warning(
                    "%s: %d%% after %d seconds. %s", description, 100 * done // total, seconds, advice
                )

    if not (sys.stderr and sys.stderr.isatty()):
        yield log
        return
    from rich.console import Console  # only a terminal pays for the import
    from rich.markup import escape
    from rich.progress import Progress

    def advance(amount: int) -> None:
        bar.advance(task, amount)
        log(amount)

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield advance
