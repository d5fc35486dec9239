"""The table of strategies. All that the rest of the product knows of one is in its row."""

from collections.abc import Callable
from dataclasses import dataclass

from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.choice import Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.options import Options, OptionsLike, as_options
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from ctxsvc.history.strategies import agent, hybrid, recall, stable


@dataclass(frozen=True, kw_only=True, slots=True)
class _Row:
    name: str
    option_groups: tuple[str, ...]  # the fields of `Options` that it reads
    # How many of the newest messages a session's compression leaves out of the summary.
    keep_recent: Callable[[Options], int] = lambda options: options.summary.keep_recent


@dataclass(frozen=True, kw_only=True, slots=True)
class Strategy(_Row):
    # Given a history of at least one message, and the tokens that its messages may take.
    choose: Callable[[Conversation, Request, Rooms], Choice]
    holds_prefix: bool = False
    keeps_what_fits: bool = False
    embeds: Callable[[Request], bool] = lambda request: False
    searches: Callable[[Request], bool] = lambda request: False  # in the conversation's index
    summarizes: Callable[[Options], bool] = lambda options: False
    is_outgrown: Callable[[int, Options], bool] = lambda message_count, options: False


@dataclass(frozen=True, kw_only=True, slots=True)
class Switch(_Row):
    """A name that stands for one of several strategies."""

    # Given the options, the number of messages, and whether there is a query.
    pick: Callable[[Options, int, bool], str]


_HYBRID_PARTS = "sliding_window", "relevance", "summary"
_ROWS: list[Strategy | Switch] = [
    Switch(
        name="auto",
        pick=lambda options, count, has_query: "recall" if has_query else "stable",
        option_groups=("stable", "recall"),
    ),
    Strategy(
        name="stable",
        choose=stable.choose,
        keeps_what_fits=True,
        option_groups=("stable",),
        holds_prefix=True,
        summarizes=lambda options: options.stable.summarize,
    ),
    Strategy(
        name="recall",
        choose=recall.choose,
        keeps_what_fits=True,
        option_groups=("recall",),
        embeds=lambda _: True,
        searches=lambda _: True,
    ),
    Strategy(
        name="agent",
        choose=agent.choose,
        keeps_what_fits=True,
        option_groups=("agent",),
        holds_prefix=True,
        embeds=lambda request: bool(request.query),
        searches=lambda request: bool(request.query),
    ),
    Strategy(
        name="sliding_window",
        choose=hybrid.sliding_window,
        option_groups=("sliding_window",),
        is_outgrown=lambda count, options: count > 2 * options.sliding_window.window_size,
        keep_recent=lambda options: options.sliding_window.window_size,
    ),
    Strategy(
        name="relevance",
        choose=hybrid.relevance,
        option_groups=("relevance",),
        embeds=lambda request: bool(request.query),
        is_outgrown=lambda count, options: count > 3 * options.relevance.top_k,
        keep_recent=lambda options: options.relevance.top_k,
    ),
    Strategy(
        name="summary",
        choose=hybrid.summary,
        option_groups=("summary",),
        summarizes=lambda _: True,
        is_outgrown=lambda count, options: count > options.summary.summary_threshold,
    ),
    Switch(
        name="adaptive",
        pick=lambda options, count, has_query: hybrid.by_length(count, options),
        option_groups=_HYBRID_PARTS,
    ),
    Strategy(
        name="combined",
        choose=hybrid.combined,
        option_groups=_HYBRID_PARTS,
        embeds=lambda request: bool(request.query),
        summarizes=lambda _: True,
        is_outgrown=lambda count, options: any(
            resolved(part, options, count).is_outgrown(count, options) for part in _HYBRID_PARTS
        ),
    ),
]
TABLE = {row.name: row for row in _ROWS}
STRATEGIES = tuple(TABLE)


def as_strategy(name: object) -> str:
    if not isinstance(name, str) or name not in TABLE:
        raise invalid("strategy", f"{name!r} is unknown; use one of {', '.join(STRATEGIES)}")
    return name


def resolved(name: str, options: Options, message_count: int, has_query: bool = False) -> Strategy:
    row = TABLE[name]
    while isinstance(row, Switch):
        row = TABLE[row.pick(options, message_count, has_query)]
    return row


def chosen(request: Request, message_count: int) -> Strategy:
    return resolved(request.strategy, request.options, message_count, bool(request.query))


def may_call_model(request: Request, message_count: int) -> bool:
    """Whether the selection may wait on an outside model, and so must not run on an event loop."""
    if request.embedder is None and request.summarizer is None:
        return False
    strategy = chosen(request, message_count)
    if request.embedder is not None and strategy.embeds(request):
        return True
    return request.summarizer is not None and strategy.summarizes(request.options)


def should_compress(
    message_count: int, *, strategy: str = "adaptive", options: OptionsLike = None
) -> bool:
    """Whether a history of this length has outgrown the strategy."""
    count = checks.whole("message_count", message_count)
    name, given = as_strategy(strategy), as_options(options)
    return resolved(name, given, count).is_outgrown(count, given)
