"""What a selection and a count give."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.decisions import Decision


@dataclass(frozen=True, slots=True)
class Summary:
    """Stands for the first `covers` messages. It was made when there were `made_at` of them."""

    text: str
    _: KW_ONLY
    covers: int
    made_at: int = 0

    def __post_init__(self) -> None:
        if not checks.text("text", self.text).strip():
            raise invalid("text", "is empty; give the summary's text")
        checks.whole("covers", self.covers)
        checks.whole("made_at", self.made_at)


@dataclass(frozen=True, kw_only=True, slots=True)
class Selection:
    messages: list[Any]
    """Ready to send, in the shape given."""
    kept: list[int]
    """Ascending indexes of the input messages that are present, whole or shortened."""
    tokens: int
    """The whole request: messages, system, tools and the format's overhead."""
    estimated: bool
    """Whether any of `tokens` is an estimate, which errs high."""
    strategy: str
    """The one that ran, so never auto or adaptive."""
    format: str
    summary: Summary | None
    unchanged_prefix: int
    """Under stable and agent, how many leading `messages` the previous request had too."""
    decisions: Sequence[Decision] = field(repr=False)
    warnings: list[str]

    @property
    def has_summary(self) -> bool:
        return self.summary is not None


@dataclass(frozen=True, kw_only=True, slots=True)
class Fitted(Selection):
    body: dict[str, Any]
    """The whole request with these `messages`, ready to send."""


@dataclass(frozen=True, kw_only=True, slots=True)
class TokenCount:
    tokens: int
    """The whole request: messages, system, tools and the format's overhead."""
    per_message: list[int]
    estimated: bool
    format: str
    warnings: list[str]
