"""What a selection is asked for, and what it gives."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from operator import attrgetter
from typing import Any

from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import Decision, Scores
from ctxsvc.history.options import (
    DEFAULT_OPTIONS,
    Options,
    OptionsLike,
    Strategy,
    as_options,
    as_strategy,
)
from ctxsvc.history.outside_models import Embedder, Summarizer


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
    """Under stable, how many leading `messages` are as they were in the previous request."""
    decisions: Sequence[Decision] = field(repr=False)
    warnings: list[str]

    @property
    def has_summary(self) -> bool:
        return self.summary is not None


@dataclass(frozen=True, kw_only=True, slots=True)
class TokenCount:
    tokens: int
    """The whole request: messages, system, tools and the format's overhead."""
    per_message: list[int]
    estimated: bool
    format: str
    warnings: list[str]


@dataclass(slots=True)
class Ask:
    """A request for a selection, with its values checked."""

    max_tokens: int | None = None
    reserve_tokens: int = 0
    strategy: Strategy = "auto"
    options: Options = DEFAULT_OPTIONS
    query: str | None = None
    pins: tuple[int, ...] = ()
    summary: Summary | None = None
    explain: bool = False
    system: Any = None
    tools: Any = None
    embedder: Embedder | None = None
    summarizer: Summarizer | None = None
    stale_before: int = 0  # thinking made before this message saw a prefix that has since changed

    def copy(self) -> "Ask":
        return Ask(*_ask_fields(self))


_ask_fields = attrgetter(*Ask.__slots__)


def checked_ask(
    *,
    max_tokens: int | None = None,
    reserve_tokens: int | None = 0,
    strategy: str = "auto",
    options: OptionsLike = None,
    query: str | None = None,
    pin: Iterable[int] = (),
    summary: Summary | None = None,
    explain: bool = False,
) -> Ask:
    pins = {checks.whole("pin", index) for index in checks.listed("pin", pin)}
    return Ask(
        None if max_tokens is None else checks.whole("max_tokens", max_tokens),
        0 if reserve_tokens is None else checks.whole("reserve_tokens", reserve_tokens),
        as_strategy(strategy),
        as_options(options),
        None if query is None else checks.text("query", query).strip() or None,
        tuple(sorted(pins)),
        None if summary is None else checks.instance("summary", summary, Summary),
        bool(explain),
    )


@dataclass(slots=True)
class Plan:
    """A selection in terms of indexes and edits, before any message is touched."""

    strategy: str
    kept: list[int]
    marks: bytearray
    edits: dict[int, Edit] = field(default_factory=dict)
    stale_before: int = 0
    summary: Summary | None = None
    summary_place: int = 0  # the index of the first message that it replaces
    kept_cost: int | None = None  # before edits, if the strategy knows it without adding up
    tokens: int = 0
    estimated: bool = False
    unchanged_before: int = 0  # an input index
    scores: Scores | None = None
    warnings: list[str] = field(default_factory=list)
