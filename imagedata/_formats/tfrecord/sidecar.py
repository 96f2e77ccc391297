"""The ``.json`` beside a file of serialised tensors, which names its features ``feature0``, ``feature1``...

Its writers meant it for ``eval``. It is only parsed here, and never run.
"""

import ast
import json
from collections.abc import Sequence

from imagedata._formats.base import Field
from imagedata._formats.field_names import IMAGE, KEY, is_label, normalise
from imagedata._formats.file import File

_LARGEST = 1 << 16


def rename_fields(file: File, fields: Sequence[Field]) -> Sequence[Field]:
    """Give the fields the names that they had in the dataset that was written, if the .json file tells them."""
    if (
        all(field.name != "feature0" for field in fields)
        or (text := file.read_sidecar(".json", _LARGEST)) is None
    ):
        return fields
    try:
        leaves = _flatten_names(ast.parse(json.loads(text)["output_types"], mode="eval").body, None)
    except (ValueError, KeyError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise file.error(
            "the .json file beside it does not describe its tensors. Mend or remove that."
        ) from None
    names = {f"feature{i}": name for i, name in enumerate(leaves) if name}
    return [_rename(field, names[field.name]) if field.name in names else field for field in fields]


def _rename(field: Field, name: str) -> Field:
    kind = "image" if normalise(name) in IMAGE else field.kind
    kind = "value" if kind == "image" and (is_label(name) or normalise(name) in KEY) else kind
    return field._replace(name=name, kind=kind, stored_as=field.name)


def _flatten_names(node: ast.expr, name: str | None) -> list[str | None]:
    """The name of each tensor, in TensorFlow's order: sequences as they stand, and dictionaries by sorted key."""
    if isinstance(node, ast.Tuple | ast.List):
        return [leaf for part in node.elts for leaf in _flatten_names(part, None)]
    if isinstance(node, ast.Dict):
        parts = {
            str(getattr(key, "value", "")): part for key, part in zip(node.keys, node.values, strict=True)
        }
        return [leaf for key in sorted(parts) for leaf in _flatten_names(parts[key], key)]
    if isinstance(node, ast.Attribute | ast.Name):
        return [name]
    raise ValueError("not a dtype")
