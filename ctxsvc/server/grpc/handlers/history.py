"""HistoryService."""

from functools import partial
from typing import Any

from ctxsvc.base import checks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import Error, check_limit
from ctxsvc.history.model_use import may_call_model
from ctxsvc.history.options import should_compress
from ctxsvc.history.selection import Ask
from ctxsvc.history.settings import Settings
from ctxsvc.selector import rendered
from ctxsvc.server.app import Call
from ctxsvc.server.grpc.handlers.registry import serves
from ctxsvc.v1 import history_pb2 as pb
from ctxsvc.v1 import selection_pb2
from ctxsvc.wire import messages, selection
from ctxsvc.wire.errors import item_error
from ctxsvc.wire.settings import read_strategy

_LARGEST_BATCH = 10_000


def ask_of(call: Call, settings: Settings, request: Any) -> Ask:
    """For a request that carries its own messages, pins and summary."""
    ask = settings.ask(request.query, request.explain)
    if request.pin:
        ask.pins = tuple(sorted({checks.whole("pin", index) for index in request.pin}))
    ask.summary = selection.read_summary(request)
    ask.embedder, ask.summarizer = call.scope.embedder, call.scope.summarizer
    return ask


def _select(call: Call, request: pb.SelectRequest, into: selection_pb2.Selection) -> None:
    settings = call.tenant.settings(request.settings)
    ask = ask_of(call, settings, request)
    if request.HasField("vectors"):
        ask.embedder = selection.read_vectors(request.vectors)
    given, typed = messages.read_transcript(request.messages, call.scope.limits)
    name = messages.format_for(request.format, typed and bool(given))
    plan, format = call.tenant.selector.plan(given, ask, name, settings.model)
    selection.write_plan(into, plan, format)
    if request.changes_only:
        output = rendered(plan, format, given) if plan.edits or plan.summary else []
        selection.write_edits(into, plan, output, typed)
    else:
        messages.write_transcript(into.messages, rendered(plan, format, given), typed)


def may_wait(call: Call, request: Any) -> bool:
    if call.scope.embedder is None and call.scope.summarizer is None:
        return False
    ask = ask_of(call, call.tenant.settings(request.settings), request)
    return ask.strategy == "adaptive" or may_call_model(ask, 0)


@serves("Select")
async def select(call: Call, request: pb.SelectRequest) -> pb.SelectResponse:
    reply = pb.SelectResponse()
    is_slow = call.is_large or may_wait(call, request)
    await call.app.workers.run(is_slow, partial(_select, call, request, reply.selection))
    return reply


@serves("BatchSelect")
async def batch_select(call: Call, request: pb.BatchSelectRequest) -> pb.BatchSelectResponse:
    check_limit("requests", len(request.requests), _LARGEST_BATCH, "requests", "split the batch")

    def work() -> pb.BatchSelectResponse:
        reply = pb.BatchSelectResponse()
        for item in request.requests:
            checkpoint()
            result = reply.results.add()
            try:
                _select(call, item, result.selection)
            except Error as error:
                result.error.CopyFrom(item_error(error))
        return reply

    return await call.app.workers.run(True, work)


@serves("ShouldCompress")
async def is_due(call: Call, request: pb.ShouldCompressRequest) -> pb.ShouldCompressResponse:
    name, options = read_strategy(request.strategy)
    due = should_compress(request.message_count, strategy=name or "adaptive", options=options)
    return pb.ShouldCompressResponse(should_compress=due)


@serves("CountTokens")
async def count_tokens(call: Call, request: pb.CountTokensRequest) -> pb.CountTokensResponse:
    def work() -> pb.CountTokensResponse:
        limits = call.scope.limits
        given, typed = messages.read_transcript(request.messages, limits)
        counted = call.tenant.selector.count(
            given,
            messages.format_for(request.format, typed and bool(given)),
            request.model or None,
            messages.read_system(request.system, limits),
            messages.read_tools(request.tools_json, limits),
        )
        return pb.CountTokensResponse(
            tokens=counted.tokens,
            per_message=counted.per_message,
            estimated=counted.estimated,
            format=messages.format_number(counted.format),
            warnings=counted.warnings,
        )

    return await call.app.workers.run(call.is_large, work)
