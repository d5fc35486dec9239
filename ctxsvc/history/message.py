"""A message in no provider's format."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any

from ctxsvc.base import checks
from ctxsvc.base.moments import checked_offset, offset_of
from ctxsvc.errors import InvalidArgument, invalid

_OPTIONAL_TEXTS = "id", "name", "tool_call_id"


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str = ""


@dataclass(frozen=True)
class Message:
    """`role` is system, developer, user, assistant or tool.

    `token_count`, when given, is the message's whole cost. `timestamp` is Unix seconds, a
    `datetime` or ISO 8601 text, and is kept as seconds. Its zone is kept as `utc_offset`, in
    seconds east. `importance` orders candidates under the combined strategy. A tool message
    answers the call with its `tool_call_id`, or without one stays with the message before it.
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
    utc_offset: int | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # One form for each value, so that a message equals its copy from a server. A bad value is
        # left for the call that reads it, which can name the row.
        if self.timestamp is not None:
            object.__setattr__(self, "utc_offset", offset_of(self.timestamp) or self.utc_offset)
            with suppress(InvalidArgument):
                object.__setattr__(self, "timestamp", checks.moment("timestamp", self.timestamp))
        if self.tool_calls is None or isinstance(self.tool_calls, list):
            object.__setattr__(self, "tool_calls", tuple(self.tool_calls or ()))
        if self.content is None:
            object.__setattr__(self, "content", "")


def check_message(message: Message) -> None:
    """Holds a message in process to the types that it must have on the wire."""
    texts = {"role": message.role, "content": message.content}
    texts |= {key: value for key in _OPTIONAL_TEXTS if (value := getattr(message, key)) is not None}
    if not isinstance(message.tool_calls, tuple):
        raise invalid("tool_calls", f"is {checks.kind_of(message.tool_calls)}; give a list")
    for row, call in enumerate(message.tool_calls):
        checks.instance(f"tool_calls[{row}]", call, ToolCall)
        texts |= {f"tool_calls[{row}].{key}": value for key, value in vars(call).items()}
    for name, value in texts.items():
        if not isinstance(value, str):
            raise invalid(name, f"is {checks.kind_of(value)}; give a string")
    checks.flag("pinned", message.pinned)
    numbers: dict[str, Callable[[str, Any], object]] = {
        "timestamp": checks.moment,
        "utc_offset": checked_offset,
        "token_count": checks.whole,
        "importance": checks.real,
    }
    for name, check in numbers.items():
        if (number := getattr(message, name)) is not None:
            check(name, number)


def message_from(fields: dict[str, Any]) -> Message:
    """From the JSON form of a message's fields."""
    calls = tuple(ToolCall(**call) for call in fields.get("tool_calls") or ())
    return Message(**{**fields, "tool_calls": calls})
