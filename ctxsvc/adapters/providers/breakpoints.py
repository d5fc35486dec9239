"""Marks where a provider should cache a request, for providers that cache only where told."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from ctxsvc.history.format import Json, Shape

_MOST = 4  # in one request, the caller's own included
_DEEPEST = 5  # a mark can stand on a block inside a tool result


class Marking(Protocol):
    """How one format writes a breakpoint."""

    key: str

    def marked(self, message: Json) -> Json | None:
        """A copy with a breakpoint at its end, or None if it cannot carry one."""
        ...


def with_breakpoints(
    marking: Marking, messages: list[Any], wanted: Sequence[int], beside: Any, shape: Shape
) -> list[Any]:
    """`wanted` holds positions, the most useful first. `beside` is the system, tools and extras."""
    system, tools, extras = beside
    own = own_breakpoints(marking, messages, shape)
    if automatic := (extras or {}).get(marking.key):  # the provider puts it on the last block
        own.setdefault(len(messages) - 1, []).append(automatic)
    spare = _MOST - sum(map(len, own.values())) - len(list(_marks([system, tools], marking.key)))
    # A breakpoint that lasts five minutes may not stand before one that lasts longer.
    lasting = [position for position, marks in own.items() if any(map(_lasts_longer, marks))]
    taken, output = set(own), messages.copy()
    for position in wanted:
        if spare <= 0:
            break
        if position not in taken and max(lasting, default=-1) < position < len(messages):
            taken.add(position)
            if (marked := marking.marked(shape.opened(messages[position]))) is not None:
                output[position], spare = shape.closed(marked), spare - 1
    return output


def own_breakpoints(marking: Marking, messages: list[Any], shape: Shape) -> dict[int, list[Any]]:
    """The caller's, by the positions of their messages."""
    key_bytes = marking.key.encode()
    return {
        position: marks
        for position, message in enumerate(messages)
        if (type(message) is not bytes or message.find(key_bytes) >= 0)  # quicker than `in`
        and (marks := list(_marks(shape.opened(message).get("content"), marking.key)))
    }


def _marks(value: Any, key: str, depth: int = 0) -> Iterator[Any]:
    """Looks only where blocks stand, since a schema or an argument may have a key of that name."""
    if depth > _DEEPEST:
        return
    if isinstance(value, list):
        for member in value:
            yield from _marks(member, key, depth + 1)
    elif isinstance(value, dict):
        if value.get(key):
            yield value[key]
        yield from _marks(value.get("content"), key, depth + 1)


def _lasts_longer(mark: Any) -> bool:
    return isinstance(mark, dict) and mark.get("ttl") not in (None, "5m")
