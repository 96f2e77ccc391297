"""Protocol buffers, parsed by message types that are declared in a few words."""

from collections.abc import Mapping, Sequence
from typing import Any

Declarations = Mapping[str, Sequence[str]]  # for each message, its fields as "number name type"; * repeats

_types: dict[str, Any] = {}


def find_type(declarations: Declarations, name: str) -> Any:
    """The class of a message. A pool of our own cannot clash with TensorFlow's or Caffe's."""
    if name in _types:
        return _types[name]
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="records.proto", syntax="proto3")
    for message, lines in declarations.items():
        declared = file.message_type.add(name=message)
        for number, own, kind in map(str.split, lines):
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            field = declared.field.add(name=own, number=int(number), label=label)
            if (kind := kind.lstrip("*")) in declarations:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return _types.setdefault(name, message_factory.GetMessageClass(pool.FindMessageTypeByName(name)))


def parse(declarations: Declarations, name: str, data: bytes) -> Any:
    """The message, or None if the bytes are none."""
    from google.protobuf.message import DecodeError

    try:
        return find_type(declarations, name).FromString(data)
    except DecodeError:
        return None


def read_varint(data: bytes) -> int:
    """The number that `data` starts with, in 7 bits a byte. Protobuf's own decoder for it is private."""
    number = 0
    for at, byte in enumerate(data[:10]):
        number |= (byte & 0x7F) << 7 * at
        if byte < 0x80:
            break
    return number
