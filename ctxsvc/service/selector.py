"""Joins the history decision to its adapters. Plain functions and the server both go through it."""

from typing import Any

from ctxsvc.adapters.models.caching import CachedEmbedder, CachedSummarizer
from ctxsvc.adapters.models.embedders import SuppliedVectors
from ctxsvc.adapters.models.table import ModelTable
from ctxsvc.adapters.providers import FORMATS, check_format
from ctxsvc.adapters.providers.reader import Loan, Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import Limits
from ctxsvc.errors import invalid
from ctxsvc.history import handles, planner
from ctxsvc.history.format import Json
from ctxsvc.history.outside_models import Embedder, Summarizer
from ctxsvc.history.plan import Plan
from ctxsvc.history.request import Request
from ctxsvc.history.selection import TokenCount


class Selector:
    """`scope` keeps tenants that share the cache apart."""

    def __init__(
        self, models: ModelTable, cache: ByteCache[Any, Any], limits: Limits, scope: str = ""
    ) -> None:
        self.models = models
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

    def borrow(
        self, messages: list[Any], request: Request, format: str | None, model: str | None
    ) -> Loan:
        _check_vectors(request, len(messages))
        return self.reader.borrow(messages, format, model, request.tools)

    def plan(
        self, messages: list[Any], request: Request, format: str | None, model: str | None
    ) -> Plan:
        loan = self.borrow(messages, request, format, model)
        # Should planning be interrupted, the conversation may be half updated, and so is dropped.
        made = planner.plan(loan.conversation, request)
        self.reader.give_back(loan)
        return made

    def fetch(self, messages: list[Any], format: str | None, handle: str, page: int | None) -> str:
        loan = self.reader.borrow(messages, format, None, None)
        entries = loan.conversation.entries.copy()
        self.reader.give_back(loan)
        return handles.fetch(entries, handle, page)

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
            estimated=bool(guessed) or not bound.is_exact(system, tools),
            format=bound.name,
            warnings=[*planner.unsized_warnings(conversation, guessed), *bound.warnings],
        )
        self.reader.give_back(loan)
        return counted


def fetch_tool_for(format: str | None) -> Json:
    check_format(format)
    kind = FORMATS[format or "openai_chat"]
    return kind.tool(handles.TOOL_NAME, handles.TOOL_DESCRIPTION, handles.tool_parameters())


def _check_vectors(request: Request, message_count: int) -> None:
    if (
        isinstance(request.embedder, SuppliedVectors)
        and len(request.embedder.messages) != message_count
    ):
        raise invalid(
            "embedder",
            f"has {len(request.embedder.messages):,} vectors for {message_count:,} messages; "
            "give one for each message",
        )
