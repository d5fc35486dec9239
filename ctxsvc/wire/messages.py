"""Messages on the wire. Inside the server every message is the bytes of a JSON object."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import orjson

from ctxsvc._core.fields import span_of
from ctxsvc.adapters.providers import check_format, format_of_typed
from ctxsvc.adapters.providers.values import are_typed, checked_fingerprints
from ctxsvc.base import checks, jsontext
from ctxsvc.base.limits import DEFAULT_LIMITS, Limits
from ctxsvc.errors import InvalidArgument, check_limit, invalid
from ctxsvc.history.message import Message, check_message, message_from
from ctxsvc.v1 import message_pb2

_FORMAT_NAMES = {
    number: name.removeprefix("FORMAT_").lower()
    for name, number in message_pb2.Format.items()
    if number
}
_FORMAT_NUMBERS = {name: number for number, name in _FORMAT_NAMES.items()}

# Most typed messages have only a role and content, and protobuf takes time over each field named.
_CONTENT = message_pb2.Message.DESCRIPTOR.fields_by_name["content"]
_other_fields = attrgetter(*vars(Message("")).keys() - {"role", "content"})
_NO_OTHER_FIELDS = _other_fields(Message(""))


def format_name(number: int) -> str | None:
    if number and number not in _FORMAT_NAMES:
        raise invalid("format", f"{number} is unknown; use a value of the Format enum")
    return _FORMAT_NAMES.get(number)


def format_for(number: int, is_typed: bool) -> str | None:
    """The format to read a request's messages in, or None to tell it from their shape."""
    return format_of_typed(format_name(number)) if is_typed else format_name(number)


def format_number(name: str | None) -> Any:
    if name is None:
        return 0
    check_format(name)
    return _FORMAT_NUMBERS[name]


def typed_fields(message: message_pb2.Message) -> dict[str, Any]:
    listed = message.ListFields()  # by number, so only the role can come before the content
    if len(listed) == 2 and listed[1][0] is _CONTENT:
        return {"role": listed[0][1], "content": listed[1][1]}
    fields = {field.name: value for field, value in listed}
    fields.setdefault("role", "")
    fields.setdefault("content", "")
    for name in ("timestamp", "importance"):
        if name in fields:
            checks.real(name, fields[name])  # in JSON, NaN and infinity would turn into null
    if "tool_calls" in fields:
        fields["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.tool_calls
        ]
    return fields


def first_text(message: Any, field: str) -> bytes:
    """The UTF-8 of a string before which no field is set. As a `str`, it could take four times
    as much."""
    data = message.SerializeToString()
    span = span_of(data, message.DESCRIPTOR.fields_by_name[field].number, 0, len(data))
    return data[span[0] : span[1]] if span else b""


def read_transcript(transcript: message_pb2.Transcript, limits: Limits) -> tuple[list[bytes], bool]:
    """The messages, and whether they were typed."""
    if not transcript.typed and (text := first_text(transcript, "json")):
        return jsontext.split("messages", text, limits), False
    if transcript.json:
        raise invalid("messages", "has both typed and json; set one of them")
    check_limit("messages", len(transcript.typed), limits.messages, "messages", "send fewer")
    read: list[bytes] = []
    try:
        for message in transcript.typed:
            # A copy, since orjson leaves its bytes with many times their length to spare.
            read.append(bytes(memoryview(orjson.dumps(typed_fields(message)))))
    except InvalidArgument as error:
        raise error.at("messages", len(read)) from None
    return read, True


def write_transcript(into: message_pb2.Transcript, messages: Sequence[bytes], typed: bool) -> None:
    if typed:
        for message in messages:
            into.typed.add(**orjson.loads(message))
    else:
        into.json = (b"[%b]" % b",".join(messages)).decode()


def write_messages(into: message_pb2.Transcript, messages: list[Any]) -> None:
    """A caller's messages, which are all typed or all provider values."""
    if not are_typed(messages):
        into.json = json_text("messages", messages)
        return
    add = into.typed.add
    for row, message in enumerate(messages):
        try:
            if _other_fields(message) == _NO_OTHER_FIELDS:
                add(role=message.role, content=message.content)
            else:
                add(**{**vars(message), "tool_calls": map(vars, message.tool_calls)})
        except (TypeError, ValueError):
            raise _misfit(message).at("messages", row) from None


def _misfit(message: Message) -> InvalidArgument:
    try:
        check_message(message)
    except InvalidArgument as error:
        return error
    return InvalidArgument("holds half of a surrogate pair, which cannot be sent; remove it")


def read_messages(transcript: message_pb2.Transcript) -> list[Any]:
    if text := transcript.json:
        return [] if text == "[]" else list(jsontext.loads(text.encode()))
    return [message_from(typed_fields(message)) for message in transcript.typed]


def json_text(field: str, value: Any) -> str:
    try:
        return jsontext.dumps(value).decode()
    except (ValueError, TypeError, RecursionError):
        # This finds the row and words the fault, as a call in process would.
        values = value if field == "messages" else [value]
        checked_fingerprints(values, 0, field, DEFAULT_LIMITS.json_depth)
        raise invalid(field, "has no JSON form; give plain dicts with string keys") from None


def read_system(system: message_pb2.SystemText, limits: Limits) -> Any:
    if system.HasField("json"):
        return jsontext.parse("system", system.json.encode(), limits)
    return system.text


def write_system(into: message_pb2.SystemText, system: Any) -> None:
    if isinstance(system, str):
        into.text = checks.text("system", system)
    elif system is not None:
        into.json = json_text("system", system)


def read_tools(tools_json: str, limits: Limits) -> Any:
    return jsontext.parse("tools", tools_json.encode(), limits) if tools_json else []


def sendable(text: str) -> str:
    """JSON can hold half of a surrogate pair, and a protobuf string cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
