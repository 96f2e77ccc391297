"""Bounds on what a dataset may ask of memory and time."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from imagedata._errors import ArgumentError, SampleError, SourceError


@dataclass(frozen=True)
class Limits:
    """The bounds of one ``open``. Each default is well above real use, and ``limits={...}`` changes it."""

    pixels: int = 250_000_000  # per image; the largest phone cameras give 200 million
    member_bytes: int = 1 << 30  # per member or record, packed or unpacked, and for an image's instance masks
    members: int = 200_000_000  # per source; ImageNet-21k has 14 million
    line_length: int = 1 << 20  # characters per line of a list file
    nesting: int = 64  # folders within folders, and archives within archives
    objects: int = 100_000  # per image; crowds and cells reach some thousands
    outline_points: int = 100_000  # per object, in its polygons or as key points

    @classmethod
    def of(cls, changes: Mapping[str, int] | None) -> "Limits":
        """The defaults with a user's changes."""
        names = [field.name for field in fields(cls)]
        for name, value in (changes or {}).items():
            if name not in names:
                raise ArgumentError(f"limits has no entry {name!r}; choose from {', '.join(names)}")
            if not isinstance(value, int) or value < 1:
                raise ArgumentError(f"limits[{name!r}] must be a positive integer, not {value!r}")
        return cls(**(changes or {}))

    def check(self, name: str, amount: int, found: str, where: str | None = None) -> None:
        """Raise if `amount` is over a limit: a SourceError about `where`, or without that a SampleError.

        `found` is a phrase with a place for the amount, such as "it has {:,} rows".
        """
        if amount > getattr(self, name):
            text = self.explain_excess(name, found.format(amount))
            raise SampleError(text) if where is None else SourceError(f"{where}: {text}")

    def explain_excess(self, name: str, found: str) -> str:
        """The message for an exceeded limit, with its remedy. `found` is a phrase such as "it has 9 pixels"."""
        limit = getattr(self, name)
        return f"{found}, over the limit of {limit:,}. If that is intended, pass limits={{{name!r}: ...}}"
