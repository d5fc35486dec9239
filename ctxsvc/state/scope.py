"""What one tenant's calls work with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ctxsvc.base.limits import Limits
from ctxsvc.base.outside_models import Embedder, Summarizer
from ctxsvc.history.conversation.entry import Entry
from ctxsvc.history.format import Format


class MessageReader(Protocol):
    format_names: tuple[str, ...]

    def format(self, name: str, model: str | None) -> Format: ...

    def shape(self, messages: Sequence[Any]) -> str | None: ...

    def fallback(self, first: Any, model: str | None, tools: Any) -> str: ...

    def entries(self, format: Format, messages: list[Any]) -> list[Entry]: ...


@dataclass(frozen=True, kw_only=True, slots=True)
class Scope:
    tenant: str
    reader: MessageReader
    limits: Limits
    embedder: Embedder | None = None
    summarizer: Summarizer | None = None
