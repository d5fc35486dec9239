"""Every RPC of the contract, read from its descriptors."""

from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor_pb2 import MethodOptions
from google.protobuf.message_factory import GetMessageClass

from ctxsvc.base.inline import spend_copying
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.v1 import context_pb2, history_pb2, memory_pb2, prompt_pb2, session_pb2


@dataclass(frozen=True, slots=True)
class Rpc:
    service: str
    name: str
    request: Any
    response: Any
    takes_stream: bool
    gives_stream: bool
    only_reads: bool

    @property
    def path(self) -> str:
        return f"/{self.service}/{self.name}"


RPCS = {
    method.name: Rpc(
        service.full_name,
        method.name,
        GetMessageClass(method.input_type),
        GetMessageClass(method.output_type),
        method.client_streaming,
        method.server_streaming,
        method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS,
    )
    for module in (history_pb2, session_pb2, memory_pb2, prompt_pb2, context_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
SERVICES = sorted({rpc.service for rpc in RPCS.values()})


def parse(data: bytes, kind: Any) -> Any:
    spend_copying(4 * len(data))  # small items take several times as long as text
    return kind.FromString(data)


def malformed(name: str) -> InvalidArgument:
    """For a request, or a part of one, that `parse` has refused."""
    return invalid("request", f"is not a valid {name}; check its stubs and its UTF-8")


def given(message: Any, field: str) -> Any:
    """An optional field's value, or None if it is unset."""
    return getattr(message, field) if message.HasField(field) else None


def set_fields(message: Any) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields()}


def holds_json(field: Any) -> bool:
    return bool(field.name.endswith("json"))
