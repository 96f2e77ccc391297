"""YOLO's text files, with a line of fractions for each object, and the files that name their classes."""

import math
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from imagedata._annotations.annotations import NOT_A_FRACTION, FileContent, Object, parse_number
from imagedata._annotations.shapes import pack_numbers, pair_left_and_right
from imagedata._errors import SourceError, printable

_MOST_CLASSES = 1_000_000


class Settings(NamedTuple):
    """What ``data.yaml`` or a file of names says about a set."""

    names: list[str] | None = None
    keypoint_shape: Sequence[int] | None = None  # how many an object has, and how many numbers each
    keypoint_flip: list[int] | None = None
    splits: Sequence[str] = ()  # the folders of the training and the validation images


def is_settings_file(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml")) or is_names_file(path)


def is_names_file(path: str) -> bool:
    """labelImg writes classes.txt, and Darknet and CVAT obj.names."""
    return f"/{path}".lower().endswith(("/classes.txt", ".names", "_darknet.labels"))


def swap_images_for_labels(url: str) -> str:
    """Where Ultralytics looks for the labels of what lies at `url`."""
    before, found, after = f"{url}/".rpartition("/images/")
    return f"{before}/labels/{after}".removesuffix("/") if found else url


def parse_settings(name: str, text: str) -> Settings:
    if is_names_file(name):
        return Settings([line.strip() for line in text.strip().splitlines()] or None)
    import yaml

    try:
        # This loader builds only text, lists and mappings, so a class named "no" or "010" keeps its name.
        stated = yaml.load(text, yaml.BaseLoader)
        if not isinstance(stated, dict) or not (stated.get("names") or stated.get("nc")):
            raise ValueError('it has no "names"')
        shape, flip = (_parse_integers(stated.get(key)) for key in ("kpt_shape", "flip_idx"))
        if shape and (len(shape) != 2 or shape[0] < 1 or shape[1] not in (2, 3)):
            raise ValueError("kpt_shape is not a count followed by 2 or 3")
        if flip and sorted(flip) != list(range(len(flip))):
            raise ValueError("flip_idx does not hold each key point's number once")
        if not flip and isinstance(joints := stated.get("kpt_names"), dict) and len(joints) == 1:
            flip = pair_left_and_right(_parse_names(*joints.values()) or ())
        splits = [stated[key].strip("./") for key in ("train", "val") if isinstance(stated.get(key), str)]
        return Settings(_parse_names(stated.get("names")), shape, flip, splits)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        cause = printable(" ".join(str(error).split())[:300])
        raise SourceError(f"{name}: it is no sound data.yaml ({cause}). Correct it.") from None


def _parse_integers(stated: Any) -> list[int] | None:
    return list(map(int, stated)) if isinstance(stated, list) and stated else None


def _parse_names(stated: Any) -> list[str] | None:
    if not stated:
        return None
    named = (
        {int(key): name for key, name in stated.items()}
        if isinstance(stated, dict)
        else dict(enumerate(stated))
    )
    if isinstance(stated, str) or not all(isinstance(name, str) for name in named.values()):
        raise ValueError("its names are no list of texts")
    if not 0 <= min(named) <= max(named) < _MOST_CLASSES:
        raise ValueError(f"the numbers of its names do not lie between 0 and {_MOST_CLASSES:,}")
    return [named.get(number, str(number)) for number in range(max(named) + 1)]


def parse(text: str, keypoint_shape: Sequence[int] | None, wanted: Sequence[str]) -> FileContent:
    """A line is a class, and then a box's centre and size with any key points, or the points of a polygon."""
    objects, labels = [], []
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.split()) or words[0].startswith("#"):
            continue
        where = f"line {number}"
        label, *values = _parse_numbers(words, where)
        if not 0 <= label < 1 << 63 or not label.is_integer():
            raise ValueError(f"{where} starts with {words[0]}, which is no class's number")
        objects.append(_parse_object(values, where, keypoint_shape, wanted))
        labels.append(int(label))
    return FileContent(objects, labels)


def _parse_numbers(words: list[str], where: str) -> list[float]:
    try:
        if math.isfinite(sum(numbers := list(map(float, words)))):
            return numbers
    except ValueError:
        pass
    return [parse_number(word, where) for word in words]  # which is slower, but says what is wrong


def _parse_object(
    values: list[float], where: str, shape: Sequence[int] | None, wanted: Sequence[str]
) -> Object:
    found: Object = {}
    coordinates, rest, step = values, values[4:], 0
    if rest:
        step = shape[1] if shape else _guess_keypoint_size(rest, "keypoints" in wanted)
    if len(values) == 4 or (step and (not shape or len(rest) == step * shape[0])):
        x, y, width, height = coordinates = values[:4]
        found["bbox"] = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        if rest and "keypoints" in wanted:
            found["keypoints"] = array("f", rest if step == 3 else _add_visibility(rest))
    elif not step and len(values) >= 6 and not len(values) % 2:
        xs, ys = values[::2], values[1::2]
        found["bbox"] = min(xs), min(ys), max(xs), max(ys)
        if "masks" in wanted or "polygons" in wanted:
            found["segmentation"] = (pack_numbers(values),)
    else:
        forms = f"a box and {shape[0]} key points" if shape else "a box, a box with key points, or a polygon"
        raise ValueError(f"{where} has {len(values) + 1} values, which are not a class and {forms}")
    if max(coordinates) >= NOT_A_FRACTION or min(coordinates) <= -NOT_A_FRACTION:
        raise ValueError(
            f"{where} seems to count pixels, but YOLO's numbers are fractions of the image's size"
        )
    return found


def _guess_keypoint_size(rest: list[float], is_wanted: bool) -> int:
    """3 if key points with their visibility follow the first four numbers. Those without look like a polygon."""
    flags = set(rest[2::3])
    return 3 * (not len(rest) % 3 and flags <= {0, 1, 2} and (is_wanted or len(rest) % 2 == 1 or 2 in flags))


def _add_visibility(points: list[float]) -> list[float]:
    """A key point that is not labelled is written as zeros, or as negative numbers."""
    pairs = zip(points[::2], points[1::2], strict=True)
    return [value for x, y in pairs for value in (x, y, 2 * (min(x, y) >= 0 and max(x, y) > 0))]
