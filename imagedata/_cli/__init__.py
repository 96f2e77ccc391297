"""The ``imagedata`` command."""

import logging
import sys
import warnings

from imagedata._cli.commands import app
from imagedata._cli.flags import add_flag_names
from imagedata._errors import Error, StorageError, printable

MISTAKE, NO_ANSWER = 2, 3  # exit codes; 1 is for verify's findings


def main() -> None:
    logging.basicConfig(format="%(message)s")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {add_flag_names(str(message))}\n"
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="imagedata")
    except (Error, OSError) as error:
        print(f"error: {add_flag_names(printable(str(error)))}", file=sys.stderr)
        sys.exit(NO_ANSWER if isinstance(error, StorageError) else MISTAKE)
