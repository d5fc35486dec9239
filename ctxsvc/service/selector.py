"""Reads a list of messages for the pipeline. Plain functions, the server and the proxy all do."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from ctxsvc.adapters.models.caching import CachedEmbedder, CachedSummarizer
from ctxsvc.adapters.models.embedders import SuppliedVectors
from ctxsvc.adapters.models.table import ModelTable
from ctxsvc.adapters.providers import FORMATS, check_format
from ctxsvc.adapters.providers.reader import Loan, Reader
from ctxsvc.adapters.providers.values import shape_of
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.inline import TooLargeForLoop
from ctxsvc.base.limits import Limits
from ctxsvc.base.outside_models import Embedder, Summarizer
from ctxsvc.errors import invalid
from ctxsvc.history import costs, handles
from ctxsvc.history.format import Json
from ctxsvc.history.request import Request
from ctxsvc.history.selection import TokenCount
from ctxsvc.pipeline import steps
from ctxsvc.pipeline.job import Job


@dataclass(slots=True)
class _OnLoan:
    reader: Reader
    loan: Loan
    job: Job

    def __enter__(self) -> Job:
        return self.job

    def __exit__(self, kind: type | None, *_: object) -> None:
        # After any other interruption the conversation may be half updated, and so is dropped.
        if kind in (None, TooLargeForLoop):
            self.reader.give_back(self.loan)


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

    def job(
        self, messages: list[Any], request: Request, format: str | None, model: str | None
    ) -> AbstractContextManager[Job]:
        """Its conversation is on loan from the cache until the end of the `with` block."""
        _check_vectors(request, len(messages))
        loan = self.reader.borrow(messages, format, model, request.tools)
        return _OnLoan(
            self.reader, loan, Job(loan.conversation, request, messages, shape_of(messages))
        )

    def run(
        self, messages: list[Any], request: Request, format: str | None, model: str | None
    ) -> Job:
        with self.job(messages, request, format, model) as job:
            return steps.run(job)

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
        per_message = conversation.given_costs()
        guessed = [index for index, entry in enumerate(conversation.entries) if entry.estimated]
        counted = TokenCount(
            tokens=sum(per_message) + costs.request_tokens(conversation, system, tools),
            per_message=per_message,
            estimated=bool(guessed) or not bound.is_exact(system, tools),
            format=bound.name,
            warnings=[*costs.unsized_warnings(conversation, guessed), *bound.warnings],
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
