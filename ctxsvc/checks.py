"""Checks of single arguments, so that every entry point words a fault the same way."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from ctxsvc.errors import invalid

LARGEST_COUNT = 2**31 - 1


def whole(field: str, value: Any, *, least: int = 0, most: int = LARGEST_COUNT) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise invalid(field, f"is {kind_of(value)}; give a whole number")
        value = int(value)
    if not least <= value <= most:
        raise invalid(field, f"is {value}; give a whole number from {least} to {most:,}")
    return value


def real(field: str, value: Any, *, least: float = -math.inf, most: float = math.inf) -> float:
    if type(value) is not float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise invalid(field, f"is {kind_of(value)}; give a number")
        try:
            value = float(value)
        except OverflowError:
            value = math.inf
    if not (math.isfinite(value) and least <= value <= most):
        low = f" of at least {least:g}" if least > -math.inf else ""
        high = f" and at most {most:g}" if most < math.inf else ""
        raise invalid(field, f"is {value}; give a finite number{low}{high}")
    return value


def text(field: str, value: Any) -> str:
    """Text that can be stored and sent, which rules out half of a surrogate pair."""
    if not isinstance(value, str):
        raise invalid(field, f"is {kind_of(value)}; give a string")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise invalid(
                field, f"has half of a surrogate pair at character {error.start}; remove it"
            ) from None
    return value


def flag(field: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise invalid(field, f"is {kind_of(value)}; give true or false")
    return value


def listed(field: str, value: Any) -> list[Any]:
    """The items of a collection. A lone string or mapping is a slip, not a list of its parts."""
    if type(value) is list:
        return value
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise invalid(field, f"is {kind_of(value)}; give a list")
    return list(value)


def kind_of(value: object) -> str:
    """Describes a value without quoting it, since it may be a user's text."""
    if value is None:
        return "null"
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"
