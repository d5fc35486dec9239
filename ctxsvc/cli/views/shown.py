"""A message of any format as a person reads it."""

from dataclasses import dataclass
from typing import Any

from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.conversation.entry import Entry


@dataclass(frozen=True, slots=True)
class Shown:
    role: str
    text: str
    tokens: int


def shown_messages(messages: list[Any], format: str | None) -> list[Shown]:
    """Counted as they would be with no model named."""
    reader = Reader(builtin_models(), ByteCache(2**20), DEFAULT_LIMITS)
    entries = reader.entries(reader.format(format or "openai_chat", None), messages)
    return [Shown(_role(entry), _text(entry), entry.tokens) for entry in entries]


def _role(entry: Entry) -> str:
    return "tool" if entry.results and not entry.has_own_content else entry.role.value


def _text(entry: Entry) -> str:
    if entry.text.strip():
        return entry.text
    return "(thinking)" if entry.thinking or entry.is_reasoning else "(no text)"
