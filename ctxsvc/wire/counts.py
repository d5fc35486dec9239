"""Refuses a request that holds too many items, from its bytes, before any of them is built."""

from array import array
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor

from ctxsvc._core.wire_counts import Kind, count_items
from ctxsvc.base.limits import LARGEST_BATCH, Limits
from ctxsvc.errors import check_limit
from ctxsvc.wire.rpcs import holds_json

_FIXED_WIDTH = {
    getattr(FieldDescriptor, f"TYPE_{name}")
    for name in ("DOUBLE", "FLOAT", "FIXED32", "FIXED64", "SFIXED32", "SFIXED64")
}


class _Limit(NamedTuple):
    field: str
    most: int
    unit: str
    mend: str


def _own_limits(limits: Limits) -> dict[str, _Limit]:
    """Of repeated fields, by their names, in whichever request they are."""
    return {
        "typed": _Limit("messages", limits.messages, "messages", "send fewer"),
        "pin": _Limit("pin", limits.messages, "pins", "give each index once"),
        "cold_at": _Limit("cold_at", limits.messages, "lengths", "give each length once"),
        "tags": _Limit("tags", limits.tags, "tags", "send fewer"),
        "prompts": _Limit("prompts", limits.prompts, "prompts", "split the library"),
        "requests": _Limit("requests", LARGEST_BATCH, "requests", "split the batch"),
    }


def _kind(field: Any) -> Kind:
    if field.message_type:
        return Kind.MESSAGE
    if holds_json(field):
        return Kind.JSON
    if not field.is_repeated or field.type in _FIXED_WIDTH:
        return Kind.PLAIN
    return Kind.TEXTS if field.cpp_type == field.CPPTYPE_STRING else Kind.VARINTS


class CountCheck:
    """For one type of request. Every repeated field counts towards the limit on the whole."""

    def __init__(self, descriptor: Any, limits: Limits, is_bundle: bool = False) -> None:
        """A bundle's items stay as bytes, and each is checked when it is parsed."""
        whole = _Limit("request", limits.items, "items", "send less in one call")
        own = _own_limits(limits)
        self._limits = [whole]
        self._table = array("q")
        rows = [(0, Kind.MESSAGE, descriptor, False)]
        for row, (number, kind, message, is_listed) in enumerate(rows):  # which grows as it goes
            first = len(rows)
            for field in message.fields if message else ():
                is_repeated = is_listed or field.is_repeated
                inner = None if is_bundle else field.message_type
                rows.append(
                    (field.number, Kind.TEXTS if is_bundle else _kind(field), inner, is_repeated)
                )
                # One of a batch's requests fails alone, so its own limits are checked with it.
                has_own = field.is_repeated and not is_listed
                self._limits.append(own.get(field.name, whole) if has_own else whole)
            self._table.extend((number, kind, self._limits[row].most, first, len(rows)))
        self._json_rows = [row for row, (_, kind, _, _) in enumerate(rows) if kind == Kind.JSON]

    def check(self, data: bytes) -> int:
        """Gives the number of items, with the values in any JSON text."""
        counts = array("q", bytes(8 * len(self._limits)))
        if (row := count_items(data, self._table, counts)) >= 0:
            field, most, unit, mend = self._limits[row]
            check_limit(field, counts[row], most, f"or more {unit}", mend)
        return counts[0] + sum([counts[row] for row in self._json_rows])
