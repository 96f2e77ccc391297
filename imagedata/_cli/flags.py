"""``open``'s options as flags that all commands share."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from imagedata._errors import ArgumentError
from imagedata._opening.indexer import SCAN_OPTIONS

OpenOptions = dict[str, Any]


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_fields(text: str) -> str | list[str]:
    return _parse_names(text) if "," in text or not text else text


def _parse_settings(pairs: list[str]) -> dict[str, Any]:
    settings = {}
    for name, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise ValueError("write NAME=VALUE")
        is_json = re.fullmatch(r"true|false|null|[\[{\"].*", text, re.DOTALL)
        numeric = re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", text) and name not in (
            "user",
            "key",
            "secret",
        )
        settings[name] = json.loads(text) if is_json or numeric else text
    return settings


# For each option: its flag, the flag's type, the function that converts its value, and the help.
_FLAGS: dict[str, tuple[str, Any, Callable[[Any], Any], str]] = {
    "labels": (
        "--labels",
        list[str],
        list,
        "A list file of the samples. With several sources, one for each.",
    ),
    "no_labels": ("--no-labels", bool, bool, "Take every image at any depth, without labels."),
    "classes": ("--classes", str, _parse_names, "Class names in index order, with commas between."),
    "mode": ("--mode", str, lambda text: None if text == "stored" else text, "RGB, L or stored."),
    "dtype": ("--dtype", str, str, "float32, float16 or uint8."),
    "label_dtype": ("--label-dtype", str, str, "A NumPy type, or str to keep text."),
    "on_error": ("--on-error", str, str, "raise or skip."),
    "cache": ("--cache", str, str, "A local folder that keeps what was read."),
    "cache_limit": ("--cache-limit", int, int, "Its size in bytes."),
    "index": ("--index", str, str, "A folder where nodes share their scans."),
    "storage_options": (
        "--storage-option",
        list[str],
        _parse_settings,
        "NAME=VALUE, such as user=etl. Repeat for more.",
    ),
    "encoding": ("--encoding", str, str, "Of the list file."),
    "metadata_encoding": ("--metadata-encoding", str, str, "Of member names that the archive does not mark."),
    "format": ("--format", str, str, "folder, zip, tar, parquet, tfrecord, arrow, lmdb, recordio or mds."),
    "image_field": ("--image-field", str, str, "The column or feature of the images."),
    "label_field": (
        "--label-field",
        str,
        _parse_fields,
        "That of the labels, a column's number, a side file's suffix, or folder; a,b for a vector; '' for none.",
    ),
    "label_separator": ("--label-separator", str, str, "Splits a cell into several classes."),
    "missing_label": (
        "--missing-label",
        str,
        lambda text: text if text in ("error", "drop") else float(text),
        "error, drop, or the number to put there.",
    ),
    "masks": ("--masks", list[str], list, "The masks' folder, archive or pattern. One for each source."),
    "mask_field": (
        "--mask-field",
        str,
        str,
        "The record's field of the mask, or the ending of the masks' names.",
    ),
    "mask_fill": ("--mask-fill", float, float, "What a mask holds where the image is padded."),
    "mask_values": (
        "--mask-value",
        list[str],
        _parse_settings,
        "STORED=CLASS, such as 255=1 or 128,0,0=1. Repeat for more.",
    ),
    "boxes": (
        "--boxes",
        list[str],
        list,
        "A COCO file, data.yaml, a table, or a folder of VOC, YOLO or LabelMe files. One for each source.",
    ),
    "box_field": ("--box-field", str, str, "The column or field that holds an image's objects."),
    "box_format": ("--box-format", str, str, "xyxy, xywh or cxcywh."),
    "object_fields": (
        "--object-fields",
        str,
        _parse_names,
        "Of masks, polygons, keypoints and attributes, with commas between.",
    ),
    "keypoint_flip": (
        "--keypoint-flip",
        str,
        lambda text: list(map(int, _parse_names(text))),
        "For each key point, the one it becomes in a mirror: 0,2,1.",
    ),
    "exif": ("--exif/--no-exif", bool, bool, "Whether images are turned as their EXIF data says."),
    "key_field": ("--key-field", str, str, "The column or feature of the keys."),
    "raw_shape": (
        "--raw-shape",
        str,
        lambda text: list(map(int, re.split("[,x]", text))),
        "Of raw pixels: H,W,C.",
    ),
    "raw_dtype": ("--raw-dtype", str, str, "Of raw pixels."),
    "limits": (
        "--limit",
        list[str],
        _parse_settings,
        "NAME=VALUE, such as pixels=1000000000. Repeat for more.",
    ),
}


def with_scan_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Like `with_open_flags`, but with only the flags that a scan depends on."""
    return with_open_flags(command, SCAN_OPTIONS)


def with_open_flags(command: Callable[..., None], names: Iterable[str] = _FLAGS) -> Callable[..., None]:
    """Give a command the flags, and hand it those that were used as its parameter `options`."""
    flags = {name: _FLAGS[name] for name in names}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        options = {}
        for name, (flag, _, convert, _) in flags.items():
            if (value := given.pop(name)) not in (None, []):
                try:
                    options[name] = convert(value)
                except ValueError as error:
                    raise ArgumentError(f"{flag} cannot be understood: {error}") from None
        command(**given, options=options)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, typer.Option(flag, help=text, rich_help_panel="Opening the source")
            ],
        )
        for name, (flag, kind, _, text) in flags.items()
    ]
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    return run


def add_flag_names(message: str) -> str:
    """A message that names options, with their flags after it."""
    flags = {name: flag for name, (flag, *_) in _FLAGS.items()} | {"overwrite": "--overwrite"}
    text = message.replace("labels=False", "no_labels=")
    named = [flag for name, flag in flags.items() if re.search(rf"(?<![\w/]){name}=", text)]
    return f"{message} (On the command line: {', '.join(named)}.)" if named else message
