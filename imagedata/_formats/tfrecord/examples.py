"""A record's features as Python values. protobuf parses them, by message types declared here."""

import re
from typing import Any

import numpy as np

from imagedata._errors import SampleError
from imagedata._formats import messages

Features = dict[str, Any]  # a number, bytes, an array, a list of bytes, or None for an empty list

# The fields of TensorFlow's messages that we use. An Example is a SequenceExample
# without lists, and a map is a repeated pair.
_MESSAGES = {
    "Bytes": ["1 value *bytes"],
    "Floats": ["1 value *float"],
    "Integers": ["1 value *int64"],
    "Feature": ["1 bytes Bytes", "2 floats Floats", "3 integers Integers"],
    "Pair": ["1 name string", "2 feature Feature"],
    "Context": ["1 pairs *Pair"],
    "Steps": ["1 features *Feature"],
    "ListPair": ["1 name string", "2 steps Steps"],
    "Lists": ["1 pairs *ListPair"],
    "Example": ["1 context Context", "2 lists Lists"],
    "Side": ["1 size int64"],
    "Shape": ["2 sides *Side"],
    "Tensor": [
        *("1 dtype int32", "2 shape Shape", "4 content bytes", "5 floats *float", "6 doubles *double"),
        *("7 ints *int32", "8 strings *bytes", "10 longs *int64", "11 bools *bool"),
    ],
}
_DTYPES = {
    1: "f4",
    2: "f8",
    3: "i4",
    4: "u1",
    5: "i2",
    6: "i1",
    9: "i8",
    10: "?",
    17: "u2",
    19: "f2",
    22: "u4",
}
_STRING = 7
_TENSOR_START = re.compile(rb"\x08[\x01-\x16]\x12")


def parse(data: bytes) -> Features:
    if (example := messages.parse(_MESSAGES, "Example", data)) is None:
        raise SampleError("it is not a tf.train.Example or SequenceExample. Write it as one.")
    features = {pair.name: _to_python(_values(pair.feature)) for pair in example.context.pairs}
    for pair in example.lists.pairs:
        features.setdefault(
            pair.name, _to_python([one for step in pair.steps.features for one in _values(step)])
        )
    return features


def serialise_example(features: dict[str, Any]) -> bytes:
    example = messages.find_type(_MESSAGES, "Example")()
    for name, value in features.items():
        values = [value.encode()] if isinstance(value, str) else value if isinstance(value, list) else [value]
        kind = {bytes: "bytes", float: "floats", int: "integers"}[type(values[0])]
        getattr(example.context.pairs.add(name=name).feature, kind).value.extend(values)
    return example.SerializeToString()


def _values(feature: Any) -> Any:
    return feature.bytes.value or feature.integers.value or feature.floats.value


def _to_python(values: Any) -> Any:
    if len(values) != 1:
        return None if not values else list(values) if isinstance(values[0], bytes) else np.array(values)
    value = values[0]
    return _parse_tensor(value) if isinstance(value, bytes) and _TENSOR_START.match(value) else value


def _parse_tensor(data: bytes) -> Any:
    """What ``tf.io.serialize_tensor`` was given. Bytes that only start like a tensor stay as they are."""
    if (tensor := messages.parse(_MESSAGES, "Tensor", data)) is None:
        return data
    try:
        if tensor.dtype == _STRING:
            (text,) = tensor.strings
            return text
        dtype, shape = _DTYPES[tensor.dtype], [side.size for side in tensor.shape.sides]
        listed = tensor.floats or tensor.doubles or tensor.ints or tensor.longs or tensor.bools
        array = (np.frombuffer(tensor.content, dtype) if tensor.content else np.array(listed, dtype)).reshape(
            shape
        )
    except (KeyError, ValueError, OverflowError):
        return data
    return array if array.ndim else array.item()
