"""HistoryService."""

from collections.abc import Awaitable
from functools import partial
from typing import Any

from ctxsvc.adapters.providers.body_text import read_body, write_body
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import Error
from ctxsvc.history.settings import Ask, checked_pins, checked_tool_tokens
from ctxsvc.history.strategies import should_compress
from ctxsvc.server.handlers.fields import ask_of, history_of, transcript_of
from ctxsvc.server.handlers.registry import serves
from ctxsvc.service import fitting, history
from ctxsvc.service.call import Call
from ctxsvc.service.history import History, Selected
from ctxsvc.service.selector import fetch_tool_for
from ctxsvc.v1 import history_pb2 as pb
from ctxsvc.v1.selection_pb2 import Selection
from ctxsvc.wire import messages, selection
from ctxsvc.wire.errors import item_error
from ctxsvc.wire.rpcs import given
from ctxsvc.wire.settings import read_strategy


def _decoded(call: Call, request: pb.SelectRequest) -> tuple[History, Ask]:
    ask, sent = ask_of(call, request), history_of(call, request)
    if request.HasField("vectors"):
        sent = sent._replace(vectors=selection.read_vectors(request.vectors))
    return sent, ask


def _write(into: Selection, sent: History, selected: Selected, changes_only: bool) -> None:
    plan, output, typed, _ = selected
    selection.write_plan(into, plan)
    if changes_only:
        selection.write_edits(into, plan, sent.messages, output, typed)
    else:
        messages.write_transcript(into.messages, output, typed)


def _answer(call: Call, request: pb.SelectRequest) -> bytes:
    sent, ask = _decoded(call, request)
    reply = pb.SelectResponse()
    _write(reply.selection, sent, history.select(call, sent, ask), request.changes_only)
    return reply.SerializeToString()


@serves("Select")
def select(call: Call, request: pb.SelectRequest) -> Awaitable[bytes]:
    return call.convert(partial(_answer, call, request))


@serves("BatchSelect")
async def batch_select(call: Call, request: pb.BatchSelectRequest) -> pb.BatchSelectResponse:
    def decoded(item: pb.SelectRequest) -> tuple[History, Ask] | Error:
        checkpoint()
        try:
            return _decoded(call, item)
        except Error as error:
            return error

    def encoded() -> pb.BatchSelectResponse:
        reply = pb.BatchSelectResponse()
        for item, asked, outcome in zip(request.requests, batch, outcomes, strict=True):
            if isinstance(outcome, Error):
                reply.results.add(error=item_error(outcome))
            elif not isinstance(asked, Error):
                _write(reply.results.add().selection, asked[0], outcome, item.changes_only)
        return reply

    history.check_batch(len(request.requests))
    batch = await call.convert(lambda: list(map(decoded, request.requests)))
    outcomes = await history.select_each(call, batch)
    return await call.convert(encoded)


def _body(call: Call, request: pb.FitRequest | pb.SearchToolsRequest) -> Any:
    text, format = messages.first_text(request, "body_json"), messages.format_name(request.format)
    return read_body(text, format, call.tenant.limits)


@serves("Fit")
async def fit(call: Call, request: pb.FitRequest) -> pb.FitResponse:
    def decoded() -> tuple[Any, str | None, Ask, tuple[int, ...]]:
        body = _body(call, request)
        format = messages.format_name(request.format)
        tool_tokens = checked_tool_tokens(given(request, "tool_tokens"))
        ask = ask_of(call, request)._replace(tool_tokens=tool_tokens)
        return body, format, ask, checked_pins(request.pin)

    def encoded() -> pb.FitResponse:
        reply = pb.FitResponse()
        selection.write_plan(reply.selection, done.plan)
        if request.changes_only:
            selection.write_edits(reply.selection, done.plan, done.given, done.messages, False)
            reply.tools_json = messages.json_text("tools", done.tools) if done.tools else ""
        else:
            reply.body_json = write_body(done.body).decode()
        return reply

    done = await fitting.fit(call, *await call.convert(decoded))
    return await call.convert(encoded)


@serves("SearchTools")
async def search_tools(call: Call, request: pb.SearchToolsRequest) -> pb.SearchToolsResponse:
    body = await call.convert(lambda: _body(call, request))
    text = await fitting.search_tools(
        call, body, messages.format_name(request.format), request.query
    )
    return pb.SearchToolsResponse(text=messages.sendable(text))


@serves("ShouldCompress")
async def is_due(call: Call, request: pb.ShouldCompressRequest) -> pb.ShouldCompressResponse:
    name, options = read_strategy(request.strategy)
    due = should_compress(request.message_count, strategy=name or "adaptive", options=options)
    return pb.ShouldCompressResponse(should_compress=due)


@serves("CountTokens")
async def count_tokens(call: Call, request: pb.CountTokensRequest) -> pb.CountTokensResponse:
    limits = call.tenant.limits
    sent, system, tools = await call.convert(
        lambda: (
            History(*transcript_of(call, request)),
            messages.read_system(request.system, limits),
            messages.read_tools(request.tools_json, limits),
        )
    )
    counted = await history.count_tokens(call, sent, request.model or None, system, tools)
    reply = partial(
        pb.CountTokensResponse,
        tokens=counted.tokens,
        per_message=counted.per_message,
        estimated=counted.estimated,
        format=messages.format_number(counted.format),
        warnings=counted.warnings,
    )
    return await call.convert(reply)


@serves("Fetch")
async def fetch(call: Call, request: pb.FetchRequest) -> pb.FetchResponse:
    sent = await call.convert(lambda: History(*transcript_of(call, request)))
    text = await history.fetch(call, sent, request.handle, given(request, "page"))
    return await call.convert(lambda: pb.FetchResponse(text=messages.sendable(text)))


@serves("FetchTool")
async def fetch_tool(call: Call, request: pb.FetchToolRequest) -> pb.FetchToolResponse:
    tool = fetch_tool_for(messages.format_name(request.format))
    return pb.FetchToolResponse(tool_json=messages.json_text("tool", tool))
