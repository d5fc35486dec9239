"""Marks where a provider should cache a request, for providers that cache only where told."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any

from ctxsvc.history.format import Json, OwnBreakpoints, Shape

_MOST = 4  # in one request, the caller's own included
_DEEPEST = 6  # a mark can stand on a block inside a tool result


class Marking(ABC):
    """How one format writes a breakpoint."""

    key: str  # it is in the JSON text of any message that has one

    @abstractmethod
    def marked(self, message: Json, earlier: Iterator[Json]) -> Json | None:
        """A copy with a breakpoint at its end, or None if it cannot carry one.

        `earlier` are the messages before it, the nearest first.
        """

    def mark_on(self, holder: Json) -> Any:
        """The breakpoint of a message, a block, a tool or a whole request, if it has one."""
        return holder.get(self.key)

    def with_mark(self, holder: Json, more: Json | None) -> Json:
        """A copy whose breakpoint has those fields too, or with None, has gone."""
        return with_fields(holder, [self.key], more)

    def blocks_in(self, holder: Json) -> Any:
        return holder.get("content")


def with_fields(holder: Json, keys: Sequence[str], more: Json | None) -> Json:
    """A copy with `more` in the objects under those keys, or with None, without those keys."""
    if more is None:
        return {key: value for key, value in holder.items() if key not in keys}
    return holder | {key: holder[key] | more for key in keys if isinstance(holder.get(key), dict)}


def with_breakpoints(
    marking: Marking, messages: list[Any], wanted: Sequence[int], beside: Any, shape: Shape
) -> list[Any]:
    """`wanted` holds positions, the most useful first. `beside` is the system, tools and extras."""
    own, before = _all_marks(marking, messages, beside, shape)
    spare = _MOST - sum(map(len, own.values())) - len(before)
    # None may stand before one that lasts longer. All up to that one is billed at its price anyway.
    lasting = [(end, mark) for end, marks in own.items() for mark in marks if _lasts_longer(mark)]
    tried, output = set(own), messages.copy()
    for position in wanted:
        # Where a message cannot carry one, the nearest before it that can saves the most.
        while spare > 0 and position not in tried and 0 <= position < len(messages):
            tried.add(position)
            earlier = (shape.outline(messages[at]).message for at in reversed(range(position)))
            message, closed = shape.outline(messages[position])
            if (marked := marking.marked(message, earlier)) is None:
                position -= 1
                continue
            if later := next((mark for end, mark in lasting if position < end), None):
                marked = _with_marks(marking, marked, {"ttl": later["ttl"]})
            output[position], spare = closed(marked), spare - 1
    return output


def described(marking: Marking, messages: list[Any], beside: Any, shape: Shape) -> OwnBreakpoints:
    own, before = _all_marks(marking, messages, beside, shape)
    covered = max(own) + 1 if own else 0 if before else -1
    return OwnBreakpoints(covered, any(map(_lasts_longer, chain(before, *own.values()))))


def _all_marks(
    marking: Marking, messages: list[Any], beside: Any, shape: Shape
) -> tuple[dict[int, list[Any]], list[Any]]:
    """The caller's on messages, by position, and those on the system text and tools."""
    system, tools, extras = beside
    own = own_breakpoints(marking, messages, shape)
    if automatic := marking.mark_on(extras or {}):  # the provider puts it on the last block
        own.setdefault(len(messages) - 1, []).append(automatic)
    tools = list(tools.values()) if isinstance(tools, dict) else tools
    return own, list(_marks([system, tools], marking))


def moved_before(marking: Marking, messages: list[Any], end: int, shape: Shape) -> list[Any]:
    """The caller's breakpoints from `end` on become one before it, which lasts as long."""
    late = own_breakpoints(marking, messages[end:], shape)
    if not (late and end):
        return messages
    rest = messages[end:]
    for offset in late:
        message, closed = shape.outline(rest[offset])
        rest[offset] = closed(_with_marks(marking, message, None))
    if own_breakpoints(marking, rest, shape):
        return messages  # one lies too deep to be moved
    lasting = with_breakpoints(marking, messages[:end], [end - 1], (None, None, None), shape)
    first = next(iter(late.values()))[0]  # the longest-lived must come first
    for position in range(end) if _lasts_longer(first) else ():
        if lasting[position] is not messages[position]:
            message, closed = shape.outline(lasting[position])
            lasting[position] = closed(_with_marks(marking, message, {"ttl": first["ttl"]}))
    return lasting + rest


def _with_marks(marking: Marking, value: Any, more: Json | None) -> Any:
    """As `Marking.with_mark`, for its blocks too. A block that was only a mark goes with it."""
    if isinstance(value, list):
        members = [_with_marks(marking, member, more) for member in value]
        return [new for new, old in zip(members, value, strict=True) if new or not old]
    if not isinstance(value, dict):
        return value
    changed = marking.with_mark(value, more) if marking.mark_on(value) else value
    if "content" not in changed:
        return changed
    return {**changed, "content": _with_marks(marking, changed["content"], more)}


def own_breakpoints(marking: Marking, messages: list[Any], shape: Shape) -> dict[int, list[Any]]:
    """The caller's, by the positions of their messages."""
    key_bytes = marking.key.encode()
    return {
        position: marks
        for position, message in enumerate(messages)
        if (type(message) is not bytes or message.find(key_bytes) >= 0)  # quicker than `in`
        and (marks := list(_marks(shape.outline(message).message, marking)))
    }


def _marks(value: Any, marking: Marking, depth: int = 0) -> Iterator[Any]:
    """Looks only where blocks stand, since a schema or an argument may have a key of that name."""
    if depth > _DEEPEST:
        return
    if isinstance(value, list):
        for member in value:
            yield from _marks(member, marking, depth + 1)
    elif isinstance(value, dict):
        if mark := marking.mark_on(value):
            yield mark
        yield from _marks(marking.blocks_in(value), marking, depth + 1)


def replies_among(message: Json, earlier: Iterator[Json]) -> Iterator[Json]:
    """The messages that hold the calls which this one makes or answers."""
    for role, run in groupby(chain([message], earlier), lambda each: each.get("role")):
        if role == "assistant":
            yield from run
            return


def _lasts_longer(mark: Any) -> bool:
    return isinstance(mark, dict) and mark.get("ttl") not in (None, "5m")
