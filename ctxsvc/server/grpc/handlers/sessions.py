"""SessionService's unary calls."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson

from ctxsvc.adapters.formats import FORMATS
from ctxsvc.base import checks, jsontext
from ctxsvc.errors import invalid
from ctxsvc.history.format import Format
from ctxsvc.history.selection import Plan
from ctxsvc.history.settings import Settings
from ctxsvc.server.app import Call
from ctxsvc.server.grpc.handlers import stored
from ctxsvc.server.grpc.handlers.registry import serves
from ctxsvc.state.resident import Draft
from ctxsvc.state.sessions import compression
from ctxsvc.state.sessions import writes as session_writes
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.store import Head
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.wire import messages, selection
from ctxsvc.wire.rpcs import given
from ctxsvc.wire.settings import write_settings


def _described(name: str, head: Head) -> pb.Session:
    meta = orjson.loads(head.meta)
    format = meta.get("format")
    return pb.Session(
        **stored.head_fields(name, head),
        format=messages.format_number(format) if format in FORMATS else None,
        message_count=head.size,
        ttl=meta.get("ttl"),
    )


def _defaults(call: Call, request: Any, format: str | None) -> Settings:
    """Counts the system text and tools now, so that bad ones are not stored."""
    settings = call.tenant.settings(request.settings)
    reader = call.scope.reader
    name = format or ("gemini" if isinstance(settings.system, dict) else "openai_chat")
    reader.format(name, settings.model).request_tokens(settings.system, settings.tools)
    return settings


@serves("CreateSession")
async def create(call: Call, request: pb.CreateSessionRequest) -> Any:
    format = messages.format_name(request.format)
    ttl = checks.seconds("ttl", request.ttl) if request.HasField("ttl") else None

    def draft(session: Session) -> Draft:
        return session_writes.create(session, format, _defaults(call, request, format), ttl)

    done = await stored.write(call, Session, request, draft, creates=True)
    return pb.CreateSessionResponse(revision=done.revision)


@serves("UpdateSession")
async def update(call: Call, request: pb.UpdateSessionRequest) -> Any:
    ttl = checks.seconds("ttl", request.ttl, least=0) if request.HasField("ttl") else None

    def draft(session: Session) -> Draft:
        settings = _defaults(call, request, session.meta.get("format"))
        return session_writes.update(session, settings, ttl)

    done = await stored.write(call, Session, request, draft, is_large=True)
    return pb.UpdateSessionResponse(revision=done.revision)


@serves("GetSession")
async def get(call: Call, request: pb.GetSessionRequest) -> Any:
    async with call.app.residents.open(call.scope, Session, request.session) as session:
        described = _described(session.name, session.head)
        write_settings(described.settings, session.notes.settings)
        selection.write_summary(described.summary, session.notes.summary)
    return pb.GetSessionResponse(session=described)


@serves("ListSessions")
async def list_sessions(call: Call, request: pb.ListSessionsRequest) -> Any:
    heads, token = await stored.page_of_heads(call, Session, request.page)
    return pb.ListSessionsResponse(sessions=[_described(*h) for h in heads], next_page_token=token)


@serves("DeleteSession")
async def delete(call: Call, request: pb.DeleteSessionRequest) -> Any:
    return pb.DeleteSessionResponse(revision=await stored.delete(call, Session, request))


@serves("AppendMessages")
async def append(call: Call, request: pb.AppendMessagesRequest) -> pb.AppendMessagesResponse:
    is_due = False

    def draft(session: Session) -> Draft:
        nonlocal is_due
        sent, typed = messages.read_transcript(request.messages, call.scope.limits)
        is_due = compression.is_due(session, more=len(sent))
        ids = request.ids[:] or [message.id for message in request.messages.typed]
        return session_writes.append(session, sent, typed, ids)

    done = await stored.write(call, Session, request, draft, creates=True)
    if is_due:
        call.app.compressor.start(call.scope, request.session)
    return pb.AppendMessagesResponse(revision=done.revision, ids=done.result["ids"])


def stored_fields(key: str, pinned: bool, message: bytes, typed: bool) -> dict[str, Any]:
    body = {"typed": orjson.loads(message)} if typed else {"json": message.decode()}
    return {"id": key, "pinned": pinned, **body}


@serves("ListMessages")
async def list_messages(call: Call, request: pb.ListMessagesRequest) -> Any:
    def later() -> Iterator[tuple[int, dict[str, Any]]]:
        first = bisect_left(session.positions, stored.first_position(request.page))
        for index in range(first, len(session.ids)):
            key, message = session.ids[index], session.messages[index]
            fields = stored_fields(key, key in session.pinned, message, session.is_typed)
            yield session.positions[index], fields

    async with call.app.residents.open(call.scope, Session, request.session) as session:
        reply = pb.ListMessagesResponse(revision=session.head.revision)
        reply.next_page_token = await call.app.workers.run(
            len(session.ids) > 256, lambda: stored.fill_page(reply.messages, request.page, later())
        )
    return reply


@serves("PinMessages")
async def pin(call: Call, request: pb.PinMessagesRequest) -> Any:
    done = await stored.write(
        call, Session, request, lambda s: session_writes.pin(s, request.ids, not request.unpin)
    )
    return pb.PinMessagesResponse(revision=done.revision)


@serves("EditMessage")
async def edit(call: Call, request: pb.EditMessageRequest) -> Any:
    def draft(session: Session) -> Draft:
        if typed := request.HasField("typed"):
            message = orjson.dumps(messages.typed_fields(request.typed))
        else:
            message = request.json.strip().encode()
            jsontext.parse("json", message, call.scope.limits)
        return session_writes.edit(session, request.id, message, typed)

    done = await stored.write(call, Session, request, draft)
    call.app.compressor.start(call.scope, request.session)
    return pb.EditMessageResponse(revision=done.revision)


@serves("RemoveMessages")
async def remove(call: Call, request: pb.RemoveMessagesRequest) -> Any:
    done = await stored.write(
        call, Session, request, lambda s: session_writes.remove(s, request.ids)
    )
    call.app.compressor.start(call.scope, request.session)
    return pb.RemoveMessagesResponse(revision=done.revision)


@serves("RewindSession")
async def rewind(call: Call, request: pb.RewindSessionRequest) -> Any:
    if not request.HasField("last_id"):
        raise invalid("last_id", "is unset; give the last message to keep, or empty to keep none")
    done = await stored.write(
        call, Session, request, lambda s: session_writes.rewind(s, request.last_id), is_large=True
    )
    call.app.compressor.start(call.scope, request.session)
    return pb.RewindSessionResponse(revision=done.revision)


async def selected(
    call: Call, request: pb.SelectSessionRequest, reply: pb.SelectSessionResponse
) -> tuple[Plan, Format, list[bytes], bool]:
    """Sets the reply's revision, and gives the plan, its messages and whether they are typed."""
    overrides = call.tenant.settings(request.settings)
    async with call.app.residents.open(call.scope, Session, request.session) as session:
        settings = overrides.over(session.notes.settings)
        ask = session.ask(settings, request.query, request.explain)
        is_slow = session.is_slow_to_plan(settings, ask)
        made = await call.app.workers.run(is_slow, partial(session.select, settings, ask))
        reply.revision = session.head.revision
        return *made, session.is_typed


@serves("SelectSession")
async def select(call: Call, request: pb.SelectSessionRequest) -> Any:
    reply = pb.SelectSessionResponse()
    plan, format, output, typed = await selected(call, request, reply)
    selection.write_plan(reply.selection, plan, format)
    await call.app.workers.run(
        typed and len(output) > 1000,
        partial(messages.write_transcript, reply.selection.messages, output, typed),
    )
    return reply


@serves("ShouldCompressSession")
async def should_compress(call: Call, request: pb.ShouldCompressSessionRequest) -> Any:
    async with call.app.residents.open(call.scope, Session, request.session) as session:
        outgrown = compression.has_outgrown(session, session.notes.settings.strategy)
    return pb.ShouldCompressSessionResponse(should_compress=outgrown)


@serves("CompressSession")
async def compress(call: Call, request: pb.CompressSessionRequest) -> Any:
    if summary := selection.read_summary(request):
        done = await stored.write(
            call, Session, request, lambda session: compression.with_summary(session, summary)
        )
    else:
        keep = given(request, "keep_recent")
        keep = keep and checks.whole("keep_recent", keep)
        guard = stored.guard_of(request)
        done = await call.app.compressor.compress(call.scope, request.session, guard, keep)
    reply = pb.CompressSessionResponse(revision=done.revision, **done.result)
    async with call.app.residents.open(call.scope, Session, request.session) as session:
        selection.write_summary(reply.summary, session.notes.summary)
    return reply
