"""The memory that a caller's values take, for whatever holds on to them."""

import sys
from typing import Any


def footprint(value: Any) -> int:
    """With all that it holds in tuples, lists, dicts and dataclasses."""
    size = sys.getsizeof(value)
    if isinstance(value, tuple | list):
        return size + sum(map(footprint, value))
    if isinstance(value, dict):
        return size + sum(map(footprint, value)) + sum(map(footprint, value.values()))
    for name in getattr(value, "__dataclass_fields__", ()):
        size += footprint(getattr(value, name))
    return size


def parsed_footprint(json: bytes) -> int:
    """No less than the `footprint` of what the text is parsed into, and far quicker to find."""
    # One emoji makes every character of its string take four bytes.
    width = 1 if json.isascii() and b"\\u" not in json else 4
    values = 1 + json.count(b",") + json.count(b":") + json.count(b"[")
    return width * len(json) + 96 * values + 192 * json.count(b"{")
