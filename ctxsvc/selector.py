"""Joins the history decision to its adapters. Plain functions and the server both go through it."""

from collections.abc import Callable
from typing import Any

from ctxsvc.adapters.formats.reader import Reader, as_object
from ctxsvc.adapters.models.caching import CachedEmbedder, CachedSummarizer
from ctxsvc.adapters.models.embedders import SuppliedVectors
from ctxsvc.adapters.models.table import ModelTable
from ctxsvc.base import checks, jsontext
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import Limits
from ctxsvc.errors import invalid
from ctxsvc.history import planner
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.format import Format, Json
from ctxsvc.history.message import Message, message_from
from ctxsvc.history.outside_models import Embedder, Summarizer
from ctxsvc.history.selection import Ask, Plan, TokenCount


class Selector:
    """`scope` keeps tenants that share the cache apart."""

    def __init__(
        self, models: ModelTable, cache: ByteCache[Any, Any], limits: Limits, scope: str = ""
    ) -> None:
        self.reader = Reader(models, cache, limits, scope)
        self._cache = cache
        self._scope = scope

    def cached_embedder(self, embedder: Embedder | None) -> Embedder | None:
        if embedder is None or isinstance(embedder, SuppliedVectors):
            return embedder
        return CachedEmbedder(embedder, self._cache, self._scope)

    def cached_summarizer(self, summarizer: Summarizer | None) -> Summarizer | None:
        return (
            None if summarizer is None else CachedSummarizer(summarizer, self._cache, self._scope)
        )

    def plan(
        self, messages: list[Any], ask: Ask, format: str | None, model: str | None
    ) -> tuple[Plan, Format]:
        check_vectors(ask, len(messages))
        loan = self.reader.borrow(messages, format, model, ask.tools)
        # Should planning be interrupted, the conversation may be half updated, and so is dropped.
        made = planner.plan(loan.conversation, ask)
        self.reader.give_back(loan)
        return made, loan.conversation.format

    def count(
        self, messages: list[Any], format: str | None, model: str | None, system: Any, tools: Any
    ) -> TokenCount:
        loan = self.reader.borrow(messages, format, model, tools)
        conversation, bound = loan.conversation, loan.conversation.format
        costs = [entry.tokens for entry in conversation.entries]
        guessed = [index for index, entry in enumerate(conversation.entries) if entry.estimated]
        counted = TokenCount(
            tokens=sum(costs) + planner.request_tokens(conversation, system, tools),
            per_message=costs,
            estimated=bool(guessed) or not bound.exact,
            format=bound.name,
            warnings=[*planner.unsized_warnings(conversation, guessed), *bound.warnings],
        )
        self.reader.give_back(loan)
        return counted


def check_vectors(ask: Ask, message_count: int) -> None:
    if isinstance(ask.embedder, SuppliedVectors) and len(ask.embedder.messages) != message_count:
        raise invalid(
            "embedder",
            f"has {len(ask.embedder.messages):,} vectors for {message_count:,} messages; "
            "give one for each message",
        )


def rendered(made: Plan, format: Format, messages: list[Any]) -> list[Any]:
    """The planned messages, in the shape of those given."""
    shaped = shaper(messages)

    def edited(index: int, edit: Edit) -> Any:
        return shaped(format.edit(as_object(messages[index], index), edit))

    return planner.render(made, format, messages, edited, shaped)


def shaper(messages: list[Any]) -> Callable[[Json], Any]:
    """Gives a new message the type of those in the list."""
    if messages and isinstance(messages[0], bytes):
        return jsontext.dumps
    if messages and isinstance(messages[0], Message):
        return message_from
    return dict


def as_messages(messages: Any) -> list[Any]:
    """A caller's messages as a list that is all typed or all provider values."""
    given = checks.listed("messages", messages)
    if given and isinstance(given[0], Message) and len(set(map(type, given))) > 1:
        for row, message in enumerate(given):
            if not isinstance(message, Message):
                problem = (
                    f"is {checks.kind_of(message)}; make every message a ctxsvc.Message, or none"
                )
                raise invalid("messages", problem, row=row)
    return given
