"""Messages as callers hold them: dicts, `Message`s, SDK objects or the bytes of JSON."""

from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

from ctxsvc._core.fingerprint import TooDeep, Unreadable, fingerprints, is_plain
from ctxsvc.base import blobs, checks, jsontext
from ctxsvc.errors import InvalidArgument, LimitExceeded, invalid
from ctxsvc.history.format import Json, Shape
from ctxsvc.history.json_messages import JSON_TEXT, for_reading
from ctxsvc.history.message import Message, check_message, message_from


def are_typed(messages: list[Any]) -> bool:
    return bool(messages) and isinstance(messages[0], Message)


def as_messages(messages: Any) -> list[Any]:
    """A caller's messages as a list that is all typed or all provider values."""
    given = checks.listed("messages", messages)
    if are_typed(given) and len(set(map(type, given))) > 1:
        for row, message in enumerate(given):
            if not isinstance(message, Message):
                problem = (
                    f"is {checks.kind_of(message)}; make every message a ctxsvc.Message, or none"
                )
                raise invalid("messages", problem, row=row)
    return given


def shape_of(messages: list[Any]) -> Shape:
    """For messages that have been read. A new one takes the type of those in the list."""
    if messages and isinstance(messages[0], bytes):
        return JSON_TEXT
    return _TYPED if are_typed(messages) else _DICTS


def checked_fingerprints(
    values: list[Any], seed: int, field: str, depth: int
) -> tuple["array[int]", "array[int]"]:
    try:
        return fingerprints(values, seed, depth, _convert)
    except Unreadable as unreadable:
        row, fault = unreadable.args
        if isinstance(fault, TooDeep):
            problem = f"nests deeper than the limit of {depth} levels; flatten it"
            fault = LimitExceeded(problem, limit=depth)
        raise fault.at(field, row if field == "messages" else None) from None


def _convert(value: Any) -> Any:
    if type(value) is jsontext.Verbatim:
        return value.text.encode()  # as floats, 1e400 and 2e400 are the same
    return value.__dict__ if type(value) is Message else converted(jsontext.convert, value)


def converted(conversion: Callable[[Any], Any], value: Any) -> Any:
    """A conversion runs callers' own methods, and meets their keys."""
    try:
        return conversion(value)
    except InvalidArgument:
        raise
    except (TypeError, ValueError):
        raise InvalidArgument("holds a key or a value with no JSON form; convert it") from None


def as_object(message: Any, row: int) -> Json:
    """To be read. Only a `Shape` opens a message so that it can be written again."""
    if type(message) is dict and is_plain(message):
        return message
    try:
        value = for_reading(message) if type(message) is bytes else _plain(message)
    except InvalidArgument as error:
        raise error.at("messages", row) from None
    if not isinstance(value, dict):
        problem = f"is {checks.kind_of(value)}; give an object with a role and content"
        raise invalid("messages", problem, row=row)
    return value


def _plain(message: Any) -> Any:
    if isinstance(message, Message):
        check_message(message)
        fields = {**vars(message), "tool_calls": list(map(vars, message.tool_calls))}
        if is_plain(fields):
            return fields
    return converted(jsontext.plain, message)


def value_like(original: Any, text: str) -> Any:
    """The shortened text of a JSON value, as a value of the same kind."""
    return jsontext.loads(text.encode()) if isinstance(original, dict | list) else text


def _opened(message: Any) -> Json:
    plain = as_object(message, 0)
    return plain if plain is message else dict(blobs.with_bytes_of(message, plain))


_TYPED = Shape(partial(as_object, row=0), message_from)
_DICTS = Shape(_opened, dict)
