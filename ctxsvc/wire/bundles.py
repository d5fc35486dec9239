"""StreamSelect's messages and BatchSelect's request, with each item left as its bytes.

So an item is encoded and parsed by the code of a unary Select, and one that is malformed fails
alone. On the wire a repeated message and repeated bytes are the same.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass


def _bundle_class() -> Any:
    file = FileDescriptorProto(name="bundle.proto", syntax="proto3")
    file.message_type.add(name="Bundle").field.add(
        name="items",
        number=1,
        type=FieldDescriptorProto.TYPE_BYTES,
        label=FieldDescriptorProto.LABEL_REPEATED,
    )
    added = DescriptorPool().AddSerializedFile(file.SerializeToString())
    return GetMessageClass(added.message_types_by_name["Bundle"])


_Bundle = _bundle_class()

FRAMING_BYTES = 5  # the most that a message adds to an item of under 256 MiB


def bundled(items: Iterable[bytes]) -> bytes:
    return bytes(_Bundle(items=items).SerializeToString())


def unbundled(message: bytes) -> Sequence[bytes]:
    items: Sequence[bytes] = _Bundle.FromString(message).items
    return items
