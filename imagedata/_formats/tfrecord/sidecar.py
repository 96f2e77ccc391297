"""The ``.json`` beside a file of serialised tensors, which names its features ``feature0``, ``feature1``...

Its writers meant it for ``eval``. It is only parsed here, and never run.
"""

import ast
import json
from collections.abc import Collection

from imagedata._formats.file import File

_LARGEST = 1 << 16


def names(file: File, features: Collection[str]) -> dict[str, str]:
    """The stored feature for each name in the structure of the dataset that was written."""
    if "feature0" not in features or (text := file.sidecar(".json", _LARGEST)) is None:
        return {}
    try:
        leaves = _leaves(ast.parse(json.loads(text)["output_types"], mode="eval").body, None)
    except (ValueError, KeyError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise file.error(
            "the .json file beside it does not describe its tensors. Mend or remove that."
        ) from None
    return {name: f"feature{i}" for i, name in enumerate(leaves) if name and f"feature{i}" in features}


def _leaves(node: ast.expr, name: str | None) -> list[str | None]:
    """In TensorFlow's order of flattening: sequences as they stand, and dictionaries by sorted key."""
    if isinstance(node, ast.Tuple | ast.List):
        return [leaf for part in node.elts for leaf in _leaves(part, None)]
    if isinstance(node, ast.Dict):
        parts = {
            str(getattr(key, "value", "")): part for key, part in zip(node.keys, node.values, strict=True)
        }
        return [leaf for key in sorted(parts) for leaf in _leaves(parts[key], key)]
    if isinstance(node, ast.Attribute | ast.Name):
        return [name]
    raise ValueError("not a dtype")
