"""Requests and replies as protobuf's JSON, or in a plainer form of it.

Protobuf's form has a provider's JSON inside a string, which generated clients need. In the plain
form such a field holds the value itself, a transcript is its list, and every number is a number.
`json_format` does the converting. This module adds the plain form, the limits and our own errors.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NoReturn

import orjson
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from ctxsvc._core.json_split import count_values, find_list
from ctxsvc.base import checks, jsontext
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.limits import Limits
from ctxsvc.errors import InvalidArgument, check_limit, invalid
from ctxsvc.wire.rpcs import holds_json

_VALUES_PER_ITEM = 4
_INTEGER_BITS = {FieldDescriptor.CPPTYPE_INT32: 31, FieldDescriptor.CPPTYPE_INT64: 63}
_REFUSALS = json_format.ParseError, OverflowError


def write_reply(data: bytes, kind: Any, is_plain: bool) -> bytes:
    document = json_format.MessageToDict(kind.FromString(data))
    return orjson.dumps(_plain_message(document, kind.DESCRIPTOR) if is_plain else document)


def _plain_message(document: dict[str, Any], descriptor: Any) -> dict[str, Any]:
    fields = _fields(descriptor)
    return {name: _plain_value(value, fields[name]) for name, value in document.items()}


def _plain_value(value: Any, field: Any) -> Any:
    if isinstance(value, list):
        return [_plain_value(item, field) for item in value]
    if isinstance(value, str):
        if field.cpp_type == FieldDescriptor.CPPTYPE_INT64:
            return int(value)
        return orjson.Fragment(value) if holds_json(field) else value
    if not isinstance(value, dict):
        return value
    inner = field.message_type
    if inner.GetOptions().map_entry:
        return {key: _plain_value(item, _fields(inner)["value"]) for key, item in value.items()}
    plain = _plain_message(value, inner)
    return plain.get("json", []) if _is_transcript(field) and "typed" not in plain else plain


def read_request(text: bytes, kind: Any, limits: Limits) -> tuple[bytes, bool]:
    """The request as protobuf's bytes, and whether any of it was in the plain form."""
    if len(text) > (most := _VALUES_PER_ITEM * limits.items):  # or it cannot hold enough
        check_limit("request", count_values(text), most, "values", "send less in one call")
    field = _fields(kind.DESCRIPTOR).get("messages")
    if not (field and _is_transcript(field) and (span := find_list(text, b"messages"))):
        request, was_plain = _parsed(_object(text, limits), kind, limits)
        return request.SerializeToString(), was_plain
    # The service takes messages as text, and parses only those that it has not seen.
    start, end = span
    document = _object(text[:start] + text[end:], limits)
    if document.get("messages") != []:
        raise invalid("messages", "is given twice; give it once")
    request, _ = _parsed(document, kind, limits)
    try:
        request.messages.json = text[start - 1 : end + 1]
    except ValueError:
        raise invalid("messages", "is not UTF-8; encode it so") from None
    return request.SerializeToString(), True


def _object(text: bytes, limits: Limits) -> dict[str, Any]:
    if not isinstance(document := jsontext.parse("request", text, limits), dict):
        raise invalid("request", "is not a JSON object; give one, even if it is {}")
    return document


def _parsed(document: dict[str, Any], kind: Any, limits: Limits) -> tuple[Any, bool]:
    was_plain = False

    def in_protobufs_form(field: Any, value: Any) -> Any:
        nonlocal was_plain
        if isinstance(value, list | dict) and holds_json(field):
            was_plain = True
            return jsontext.dumps(value).decode()
        # `json_format` would take true for 1.0, and 1.5 for the first value of an enum.
        is_stray_flag = type(value) is bool and field.cpp_type != FieldDescriptor.CPPTYPE_BOOL
        # And it crashes on an enum's name that is not valid text.
        is_odd = isinstance(value, float) or (isinstance(value, str) and not value.isascii())
        if is_stray_flag or (is_odd and field.enum_type):
            _refuse(field, value)
        return value

    document = _Walk(in_protobufs_form, limits).message(document, kind.DESCRIPTOR)
    try:
        return json_format.ParseDict(document, kind()), was_plain
    except _REFUSALS:
        # Its errors quote the value, however long or private, and do not say what to give.
        _Walk(_parse_alone, limits).message(document, kind.DESCRIPTOR)
        raise


class _Walk:
    """Checks a request's shape and size, and copies it with each scalar put through `visit`."""

    def __init__(self, visit: Callable[[Any, Any], Any], limits: Limits) -> None:
        self._visit = visit
        self._most_items = limits.items
        self._items = 0

    def message(self, document: dict[str, Any], descriptor: Any) -> dict[str, Any]:
        fields, copy = _fields(descriptor), {}
        seen: dict[str, str] = {}
        for name, value in document.items():
            if (field := fields.get(name)) is None:
                known = ", ".join(each.name for each in descriptor.fields)
                raise invalid(name[:80], f"is not a field; use {known}")
            if value is None:
                continue
            if (other := seen.setdefault((field.containing_oneof or field).name, name)) != name:
                raise invalid(name, f"cannot be given with {other}; give one of them")
            copy[name] = self._list(field, value) if field.is_repeated else self._one(field, value)
        return copy

    def _list(self, field: Any, values: Any) -> list[Any]:
        self._items += len(checks.listed(field.name, values))
        check_limit("request", self._items, self._most_items, "or more items", "send less")
        return _Rows(self._one(field, value, row) for row, value in enumerate(_Rows(values)))

    def _one(self, field: Any, value: Any, row: int | None = None) -> Any:
        if inner := field.message_type:
            if isinstance(value, list) and _is_transcript(field):
                value = {"json": value}
            if _is_transcript(field) and not (isinstance(value, dict) and "role" not in value):
                problem = "is not a list; give a list of messages, even for one"
                raise invalid(field.name, problem, row=row)
            if not isinstance(value, dict):
                names = ", ".join(each.name for each in inner.fields)
                problem = f"is {checks.kind_of(value)}; give an object, whose fields are {names}"
                raise invalid(field.name, problem, row=row)
        elif row is None:
            return self._visit(field, value)
        try:
            return self.message(value, inner) if inner else self._visit(field, value)
        except InvalidArgument as error:
            raise error.at(field.name, row) from None


class _Rows(list[Any]):
    """A loop over it, `json_format`'s too, stops when the caller has gone."""

    def __iter__(self) -> Iterator[Any]:
        for row in super().__iter__():
            checkpoint()
            yield row


def _parse_alone(field: Any, value: Any) -> None:
    holder = GetMessageClass(field.containing_type)()
    try:
        json_format.ParseDict({field.name: [value] if field.is_repeated else value}, holder)
    except _REFUSALS:
        _refuse(field, value)


def _refuse(field: Any, value: Any) -> NoReturn:
    name, kind = field.name, field.cpp_type
    if field.enum_type:
        names = ", ".join(each.name for each in field.enum_type.values)
        raise invalid(name, f"is unknown; use one of {names}")
    if kind == FieldDescriptor.CPPTYPE_STRING:
        checks.text(name, value)
    elif kind == FieldDescriptor.CPPTYPE_BOOL:
        checks.flag(name, value)
    elif kind in _INTEGER_BITS and not isinstance(value, str):  # a number may come as a string
        bound = 2 ** _INTEGER_BITS[kind]
        checks.whole(name, value, least=-bound, most=bound - 1)
    elif not isinstance(value, str):
        checks.real(name, value)
    raise invalid(name, "is not a number that this field can hold; give one")


@cache
def _fields(descriptor: Any) -> dict[str, Any]:
    """By both of the names that each may have."""
    return {name: field for field in descriptor.fields for name in (field.json_name, field.name)}


def _is_transcript(field: Any) -> bool:
    return field.message_type is not None and field.message_type.name == "Transcript"
