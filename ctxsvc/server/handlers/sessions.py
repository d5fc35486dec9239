"""SessionService's unary calls."""

from dataclasses import asdict
from functools import partial
from typing import Any

import orjson

from ctxsvc.base.moments import Moment, checked_moment
from ctxsvc.errors import invalid
from ctxsvc.server.handlers.fields import (
    ask_of,
    bulk_guard_of,
    guard_of,
    head_fields,
    page_of,
    settings_of,
)
from ctxsvc.server.handlers.registry import serves
from ctxsvc.service import compression, session_search, sessions
from ctxsvc.service.call import Call
from ctxsvc.state.sessions.session import Record
from ctxsvc.state.sessions.writes import Learning
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.wire import messages, selection
from ctxsvc.wire.rpcs import given
from ctxsvc.wire.settings import write_settings


def _session(described: sessions.Described) -> pb.Session:
    session = pb.Session(
        **head_fields(described.name, described.head),
        format=messages.format_number(described.format),
        message_count=described.head.size,
        ttl=described.ttl,
    )
    if described.notes is not None:
        write_settings(session.settings, described.notes.settings)
        selection.write_summary(session.summary, described.notes.summary)
        session.learn_into = described.notes.learning_into
    if described.learning is not None:
        session.MergeFrom(pb.Session(**described.learning._asdict()))
    return session


def record_fields(record: Record) -> dict[str, Any]:
    message = record.message
    body = {"typed": orjson.loads(message)} if record.typed else {"json": message.decode()}
    time = record.time._asdict() if record.time.is_known else None
    return {"id": record.id, "pinned": record.pinned, "time": time, **body}


def _time(time: pb.MessageTime) -> Moment | None:
    if not time.HasField("seconds"):
        return None
    return checked_moment("times", time.seconds, time.utc_offset)


@serves("CreateSession")
async def create(call: Call, request: pb.CreateSessionRequest) -> Any:
    format, ttl = messages.format_name(request.format), given(request, "ttl")
    settings = await call.convert(partial(settings_of, call, request))
    revision = await sessions.create(
        call, request.session, guard_of(request), format, settings, ttl, request.learn_into
    )
    return pb.CreateSessionResponse(revision=revision)


@serves("ForkSession")
async def fork(call: Call, request: pb.ForkSessionRequest) -> Any:
    guard = guard_of(request)
    revision = await sessions.fork(call, request.session, guard, request.target, request.at)
    return pb.ForkSessionResponse(revision=revision)


@serves("UpdateSession")
async def update(call: Call, request: pb.UpdateSessionRequest) -> Any:
    settings, ttl = await call.convert(partial(settings_of, call, request)), given(request, "ttl")
    learning = Learning(
        given(request, "learn_into"), request.learned_through, request.learned_into or ()
    )
    guard = await bulk_guard_of(call, request)
    revision = await sessions.update(call, request.session, guard, settings, ttl, learning)
    return pb.UpdateSessionResponse(revision=revision)


@serves("ReportUsage")
async def report_usage(call: Call, request: pb.ReportUsageRequest) -> Any:
    sizes = given(request, "message_count"), request.tokens, request.input_tokens
    revision = await sessions.report_usage(call, request.session, guard_of(request), *sizes)
    return pb.ReportUsageResponse(revision=revision)


@serves("GetSession")
async def get(call: Call, request: pb.GetSessionRequest) -> Any:
    described = await sessions.describe(call, request.session)
    return await call.encode(
        1, described.notes_bytes, lambda: pb.GetSessionResponse(session=_session(described))
    )


@serves("ListSessions")
async def list_sessions(call: Call, request: pb.ListSessionsRequest) -> Any:
    page = await sessions.list_all(call, page_of(request))
    return pb.ListSessionsResponse(
        sessions=map(_session, page.items), next_page_token=page.next_token
    )


@serves("SearchSessions")
async def search(call: Call, request: pb.SearchSessionsRequest) -> pb.SearchSessionsResponse:
    limit = given(request, "limit")
    hits, warnings = await session_search.search(call, request.query, request.prefix, limit)
    return await call.encode(
        len(hits),
        sum([len(hit.text) for hit in hits]),
        lambda: pb.SearchSessionsResponse(hits=map(asdict, hits), warnings=warnings),
    )


@serves("DeleteSession")
async def delete(call: Call, request: pb.DeleteSessionRequest) -> Any:
    revision = await sessions.delete(call, request.session, guard_of(request))
    return pb.DeleteSessionResponse(revision=revision)


def _appended(
    call: Call, request: pb.AppendMessagesRequest
) -> tuple[list[bytes], bool, list[str], list[Moment | None]]:
    sent, typed = messages.read_transcript(request.messages, call.tenant.limits)
    ids = request.ids[:] or [message.id for message in request.messages.typed]
    return sent, typed, ids, list(map(_time, request.times))


@serves("AppendMessages")
async def append(call: Call, request: pb.AppendMessagesRequest) -> pb.AppendMessagesResponse:
    sent = await call.convert(partial(_appended, call, request))
    name, guard = request.session, await bulk_guard_of(call, request)
    del request  # a copy of the messages
    revision, ids = await sessions.append(call, name, guard, *sent)
    return await call.convert(partial(pb.AppendMessagesResponse, revision=revision, ids=ids))


@serves("ListMessages")
async def list_messages(call: Call, request: pb.ListMessagesRequest) -> Any:
    items, token, revision = await sessions.list_messages(call, request.session, page_of(request))
    return await call.encode(
        len(items),
        sum([len(record.message) for record in items]),
        lambda: pb.ListMessagesResponse(
            revision=revision, messages=map(record_fields, items), next_page_token=token
        ),
    )


@serves("PinMessages")
async def pin(call: Call, request: pb.PinMessagesRequest) -> Any:
    guard, pinned = await bulk_guard_of(call, request), not request.unpin
    revision = await sessions.pin(call, request.session, guard, request.ids, pinned)
    return pb.PinMessagesResponse(revision=revision)


@serves("EditMessage")
async def edit(call: Call, request: pb.EditMessageRequest) -> Any:
    def decoded() -> bytes:
        if typed:
            return orjson.dumps(messages.typed_fields(request.typed))
        return request.json.strip().encode()

    typed = request.HasField("typed")
    message, guard = await call.convert(decoded), await bulk_guard_of(call, request)
    revision = await sessions.edit(call, request.session, guard, request.id, message, typed)
    return pb.EditMessageResponse(revision=revision)


@serves("RemoveMessages")
async def remove(call: Call, request: pb.RemoveMessagesRequest) -> Any:
    guard = await bulk_guard_of(call, request)
    revision = await sessions.remove(call, request.session, guard, request.ids)
    return pb.RemoveMessagesResponse(revision=revision)


@serves("RewindSession")
async def rewind(call: Call, request: pb.RewindSessionRequest) -> Any:
    if not request.HasField("last_id"):
        raise invalid("last_id", "is unset; give the last message to keep, or empty to keep none")
    revision = await sessions.rewind(call, request.session, guard_of(request), request.last_id)
    return pb.RewindSessionResponse(revision=revision)


@serves("SelectSession")
async def select(call: Call, request: pb.SelectSessionRequest) -> Any:
    ask = await call.convert(partial(ask_of, call, request))
    plan, output, typed, revision = await sessions.select(call, request.session, ask, request.until)

    def encoded() -> pb.SelectSessionResponse:
        reply = pb.SelectSessionResponse(revision=revision)
        selection.write_plan(reply.selection, plan)
        messages.write_transcript(reply.selection.messages, output, typed)
        return reply

    return await call.encode(selection.items_in(plan, typed), sum(map(len, output)), encoded)


@serves("FetchSession")
async def fetch(call: Call, request: pb.FetchSessionRequest) -> Any:
    page = given(request, "page")
    revision, text = await sessions.fetch(call, request.session, request.handle, page)
    return await call.encode(
        1,
        len(text),
        lambda: pb.FetchSessionResponse(revision=revision, text=messages.sendable(text)),
    )


@serves("ShouldCompressSession")
async def should_compress(call: Call, request: pb.ShouldCompressSessionRequest) -> Any:
    is_due = await compression.should_compress(call, request.session)
    return pb.ShouldCompressSessionResponse(should_compress=is_due)


@serves("CompressSession")
async def compress(call: Call, request: pb.CompressSessionRequest) -> Any:
    summary = await call.convert(partial(selection.read_summary, request))
    keep, guard = given(request, "keep_recent"), await bulk_guard_of(call, request)
    done = await compression.compress(call, request.session, guard, keep, summary)
    reply = pb.CompressSessionResponse(revision=done.revision, warnings=done.warnings)
    nbytes = len(done.summary.text) if done.summary else 0
    await call.encode(1, nbytes, partial(selection.write_summary, reply.summary, done.summary))
    return reply
