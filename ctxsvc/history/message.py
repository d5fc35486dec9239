"""A message in no provider's format."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any

from ctxsvc import checks
from ctxsvc.errors import InvalidArgument


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str = ""


@dataclass(frozen=True)
class Message:
    """`role` is system, developer, user, assistant or tool.

    `token_count`, when given, is the message's whole cost. `timestamp` is Unix seconds, a
    `datetime` or ISO 8601 text, and is kept as seconds. `importance` orders candidates under the
    combined strategy. A tool message answers the call with its `tool_call_id`, or without one
    stays with the message before it.
    """

    role: str
    content: str = ""
    _: KW_ONLY
    id: str | None = None
    name: str | None = None
    timestamp: float | datetime | str | None = None
    token_count: int | None = None
    importance: float | None = None
    pinned: bool = False
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str | None = None

    def __post_init__(self) -> None:
        # One form for each value, so that a message equals its copy from a server. A bad value is
        # left for the call that reads it, which can name the row.
        if self.timestamp is not None:
            with suppress(InvalidArgument):
                object.__setattr__(self, "timestamp", checks.moment("timestamp", self.timestamp))
        if isinstance(self.tool_calls, list):
            object.__setattr__(self, "tool_calls", tuple(self.tool_calls))


def message_from(fields: dict[str, Any]) -> Message:
    """From the JSON form of a message's fields."""
    calls = tuple(ToolCall(**call) for call in fields.get("tool_calls") or ())
    return Message(**{**fields, "tool_calls": calls})
