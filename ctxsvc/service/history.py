"""Selection over messages that come with the call."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from ctxsvc.adapters.models.embedders import SuppliedVectors
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.limits import LARGEST_BATCH
from ctxsvc.errors import Error, check_limit
from ctxsvc.history.plan import Plan
from ctxsvc.history.request import Request
from ctxsvc.history.selection import Summary, TokenCount
from ctxsvc.history.settings import Ask
from ctxsvc.service.call import Call


class History(NamedTuple):
    """Messages, and what a session would keep beside them."""

    messages: list[bytes]
    typed: bool  # whether they came as `Message`s, and so go back as those
    format: str | None = None
    pins: tuple[int, ...] = ()
    summary: Summary | None = None
    vectors: SuppliedVectors | None = None


class Selected(NamedTuple):
    plan: Plan
    messages: list[bytes]
    typed: bool
    revision: int = 0  # of the session, if there is one


def request_of(call: Call, history: History, ask: Ask) -> Request:
    scope = call.tenant.scope
    embedder = scope.embedder if history.vectors is None else history.vectors
    return ask.request(history.pins, history.summary, embedder, scope.summarizer)


def select(call: Call, history: History, ask: Ask) -> Selected:
    """Give it to `call.convert`, with any decoding and encoding, since it may need a thread."""
    request = request_of(call, history, ask)
    job = call.tenant.selector.run(history.messages, request, history.format, ask.settings.model)
    call.planned(job.plan)
    return Selected(job.plan, job.output, history.typed)


def check_batch(size: int) -> None:
    """A transport can ask this before it decodes the batch."""
    check_limit("requests", size, LARGEST_BATCH, "requests", "split the batch")


async def select_each(
    call: Call, batch: Sequence[tuple[History, Ask] | Error]
) -> list[Selected | Error]:
    """A bad item fails alone. One that could not be decoded comes as its error."""
    check_batch(len(batch))

    def outcome(item: tuple[History, Ask] | Error) -> Selected | Error:
        checkpoint()
        if isinstance(item, Error):
            return item
        try:
            return select(call, *item)
        except Error as error:
            return error

    return await call.run(True, lambda: list(map(outcome, batch)))


async def count_tokens(
    call: Call, history: History, model: str | None, system: Any, tools: Any
) -> TokenCount:
    count = call.tenant.selector.count
    return await call.convert(
        partial(count, history.messages, history.format, model, system, tools)
    )


async def fetch(call: Call, history: History, handle: str, page: int | None) -> str:
    find = call.tenant.selector.fetch
    return await call.convert(partial(find, history.messages, history.format, handle, page))
