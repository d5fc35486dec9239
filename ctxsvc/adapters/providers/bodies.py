"""A provider's whole request body, taken apart."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ctxsvc.adapters.providers.values import converted
from ctxsvc.base import checks, jsontext
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.format import Json


class RequestParts(NamedTuple):
    """The values are the body's own, and not copies."""

    messages: list[Any]
    system: Any = None
    tools: Any = None
    extras: Json | None = None  # the other fields that change the bill
    model: str | None = None
    output_cap: int | None = None
    continues: bool = False  # the provider holds earlier messages, which the body does not show


class Extras(NamedTuple):
    """What a request's `extras` ask for, in terms that all formats share."""

    output: Json | None = None  # a `schema` for the reply, with any `name` and `description`
    forces_tool: bool = False
    thinks: bool = False
    tools: Any = None  # more of them
    tokens: int = 0  # for anything else


def given(holder: Json, keys: Iterable[str]) -> Json:
    """Those of the fields that are set."""
    return {key: holder[key] for key in keys if holder.get(key) is not None}


def first_given(holder: Json, keys: Iterable[str]) -> Any:
    return next(iter(given(holder, keys).values()), None)


def model_of(holder: Json, key: str = "model") -> str | None:
    return None if holder.get(key) is None else checks.text(key, holder[key])


def output_cap_of(holder: Json, keys: Iterable[str]) -> int | None:
    return next((checks.whole(key, cap) for key, cap in given(holder, keys).items()), None)


def object_at(holder: Json, key: str) -> Json:
    """A field that holds an object, which may be an SDK's. It is empty if the field is not set."""
    value = holder.get(key)
    if value is None:
        return {}
    try:
        fields = value if isinstance(value, dict) else converted(jsontext.plain, value)
    except InvalidArgument as error:
        raise error.at(key) from None
    if not isinstance(fields, dict):
        raise invalid(key, f"is {checks.kind_of(value)}; give an object")
    return fields
