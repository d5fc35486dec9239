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


class CacheControl:
    """Anthropic's, which is a field of a block."""

    key = "cache_control"
    _BLOCKS = ("text", "image", "document", "search_result", "tool_use", "tool_result")

    def marked(self, message: Json) -> Json | None:
        content = message.get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks or message.get("role") not in ("user", "assistant"):
            return None
        last = blocks[-1]
        if not isinstance(last, dict) or last.get("type") not in self._BLOCKS:
            return None
        if last["type"] == "text" and not str(last.get("text") or "").strip():
            return None
        return {**message, "content": [*blocks[:-1], {**last, self.key: {"type": "ephemeral"}}]}


class CachePoint:
    """Bedrock's, which is a block of its own."""

    key = "cachePoint"
    _BLOCKS = ("text", "image", "toolUse", "toolResult")

    def marked(self, message: Json) -> Json | None:
        blocks = message.get("content")
        if not (isinstance(blocks, list) and blocks and isinstance(blocks[-1], dict)):
            return None
        if blocks[-1].keys().isdisjoint(self._BLOCKS):
            return None
        return {**message, "content": [*blocks, {self.key: {"type": "default"}}]}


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
