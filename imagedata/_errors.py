"""The exceptions.

Each takes one message string, because that is all PyTorch carries from a worker to its parent.
A message names the source, the member or line, the cause, and what to do.
"""

import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Error(Exception):
    """The base of every error that imagedata raises."""


class SourceError(Error, ValueError):
    """The source or list file cannot be used, or has changed since it was opened."""


class SampleError(Error, ValueError):
    """One sample is bad. The only kind that ``on_error="skip"`` skips."""


class StorageError(Error, OSError):
    """The storage did not answer."""


class SourceNotFoundError(SourceError, FileNotFoundError):
    """A source, list file or listed image does not exist."""


class SampleNotFoundError(SampleError, FileNotFoundError):
    """One file of a folder does not exist."""


class SourcePermissionError(SourceError, PermissionError):
    """The storage answered, and refused this user."""


class DestinationExistsError(Error, FileExistsError):
    """Writing would overwrite something."""


class ArgumentError(Error, ValueError):
    """An argument has a value that cannot be used."""


class ArgumentTypeError(Error, TypeError):
    """An argument is of a kind that cannot be used."""


class SampleIndexError(Error, IndexError):
    """An index lies outside the dataset."""


def printable(text: str) -> str:
    """Escape control characters, so that a name read from a dataset cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
