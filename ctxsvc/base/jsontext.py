"""JSON text in and out, losing nothing: not a number's digits, and not half of a surrogate pair."""

import base64
import dataclasses
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import numpy as np
import orjson

from ctxsvc._core.fingerprint import has_nonfinite, is_plain
from ctxsvc._core.json_split import count_containers, has_long_number, split_array
from ctxsvc.base import checks
from ctxsvc.base.limits import Limits
from ctxsvc.errors import InvalidArgument, check_limit, invalid

_OWN_WAY = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME


class Verbatim(float):
    """A number that no float holds, such as 1e400 or NaN. It is written as it was read."""

    text: str


def _verbatim(text: str) -> Verbatim:
    number = Verbatim(text)
    number.text = text
    return number


def _float(text: str) -> float:
    number = float(text)
    with suppress(ArithmeticError):  # an exponent too large even for a decimal
        if repr(number) == text or Decimal(repr(number)) == Decimal(text):
            return number
    return _verbatim(text)


EXACT_DECODER = json.JSONDecoder(parse_float=_float, parse_constant=_verbatim)


def loads(text: bytes | memoryview) -> Any:
    """For text whose nesting has been checked."""
    try:
        if not has_long_number(text):
            return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        return EXACT_DECODER.decode(str(text, "utf-8"))
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"is not valid JSON ({error}); correct it") from None


def dumps(value: Any) -> bytes:
    try:
        text = orjson.dumps(value, default=_for_orjson, option=_OWN_WAY)
    except orjson.JSONEncodeError:
        return exact_text(value).encode()
    return exact_text(value).encode() if b"null" in text and has_nonfinite(value) else text


def _for_orjson(value: Any) -> Any:
    if isinstance(value, Verbatim):
        return orjson.Fragment(value.text)
    if has_nonfinite(converted := convert(value)):
        raise TypeError("orjson would write null")
    return converted


def exact_text(value: Any, ensure_ascii: bool = True) -> str:
    """Compact JSON, of what orjson refuses or would change. It is far slower."""
    if isinstance(value, Verbatim):
        return value.text
    if value is None or isinstance(value, str | int | float):
        return json.dumps(value, ensure_ascii=ensure_ascii)
    if isinstance(value, list | tuple):
        return f"[{','.join([exact_text(item, ensure_ascii) for item in value])}]"
    if not isinstance(value, dict):
        return exact_text(convert(value), ensure_ascii)
    members = [
        f"{exact_text(_key(key), ensure_ascii)}:{exact_text(item, ensure_ascii)}"
        for key, item in value.items()
    ]
    return f"{{{','.join(members)}}}"


def _key(key: Any) -> str:
    if not (key is None or isinstance(key, str | int | float)):
        raise TypeError(f"{checks.kind_of(key)} cannot be a key")
    return key if isinstance(key, str) else json.dumps(key)


def convert(value: Any) -> Any:
    """One step from a Python object, such as a provider SDK's, towards JSON's own types."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True, by_alias=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = getattr(value, "__dict__", None) or dataclasses.asdict(value)
        return {key: item for key, item in fields.items() if item is not None}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, date | np.datetime64 | UUID):
        return str(value)
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, int | float):
        return value + 0
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    raise InvalidArgument(f"holds {checks.kind_of(value)}, which has no JSON form; convert it")


def plain(value: Any) -> Any:
    """The value in JSON's own types. Its nesting must have been checked."""
    return value if is_plain(value) else loads(dumps(value))


def split(
    field: str, text: bytes, limits: Limits, span: tuple[int, int] | None = None
) -> list[bytes]:
    """The text of each element of an array, which is not parsed. It may be a span of the text."""
    found = split_array(text, limits.messages, span)
    if found is None:
        raise invalid(
            field, "is not a JSON array; give the list of messages as the provider takes it"
        )
    elements, depth = found
    check_limit(field, depth, limits.json_depth, "levels of nesting", "flatten it")
    check_limit(field, len(elements), limits.messages, "or more messages", "send fewer")
    _check_containers(field, elements, limits)
    return elements


def _check_containers(field: str, texts: list[bytes], limits: Limits) -> None:
    """Once it is parsed, an empty one takes twenty times its text."""
    if sum(map(len, texts)) > limits.request_bytes // 8:  # less cannot hold enough
        found = sum(map(count_containers, texts))
        check_limit(field, found, 2 * limits.items, "objects and arrays", "send less")


def parse(field: str, text: bytes, limits: Limits) -> Any:
    """Any JSON value from outside."""
    elements, depth = split_array(b"[%b]" % text, 1) or ([], 0)
    if len(elements) != 1:
        raise invalid(field, "is not one JSON value; correct it")
    del elements  # a copy of the text
    check_limit(field, depth, limits.json_depth, "levels of nesting", "flatten it")
    _check_containers(field, [text], limits)
    try:
        return loads(text)
    except InvalidArgument as error:
        raise error.at(field) from None
