"""The arguments of ``open``, and the adapters' options, that shape the labels."""

import dataclasses

FOLDER = "folder"  # as label_field=, the image's class folder

LabelField = str | tuple[str, ...]  # several give a vector, and () gives no labels


@dataclasses.dataclass(frozen=True)
class LabelRules:
    labelled: bool = True  # False takes every image, without labels
    label_field: LabelField | None = None
    separator: str | None = None
    missing: str | float = "error"  # or "drop", or a number
    classes: tuple[str, ...] | None = None
    dtype: str | None = None  # "str", or a NumPy name
    encoding: str = "utf-8-sig"
    under: str = ""  # a folder in which listed paths are looked for first
    sort_as_text: bool = False  # even where all class names are digits
    # If set, every subfolder is a class, nothing is guessed, and the samples are the files with these suffixes.
    subfolder_suffixes: tuple[str, ...] | None = None

    @property
    def filler(self) -> float | None:
        """The number that takes the place of a missing label."""
        return None if isinstance(self.missing, str) else self.missing

    @property
    def label_names(self) -> tuple[str, ...]:
        """The columns that `label_field` names."""
        return (self.label_field,) if isinstance(self.label_field, str) else self.label_field or ()
