"""SessionService's streams."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from functools import partial
from itertools import chain, islice
from typing import Any

from ctxsvc.base.inline import INLINE_ITEMS
from ctxsvc.base.limits import REPLY_BYTES
from ctxsvc.base.workers import Pacer
from ctxsvc.errors import Error, NotFound, Unavailable, invalid
from ctxsvc.server.handlers.fields import ask_of
from ctxsvc.server.handlers.registry import serves
from ctxsvc.server.handlers.sessions import append, record_fields
from ctxsvc.service import sessions
from ctxsvc.service.call import Call
from ctxsvc.state.sessions.watch import Event
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.wire import selection
from ctxsvc.wire.errors import item_error
from ctxsvc.wire.rpcs import given

_ID_BYTES = 2**20


async def _answer(
    call: Call, item: pb.StreamItem, result: pb.StreamResult, base: list[bytes], arrived: float
) -> list[bytes]:
    """Returns the context against which the next change is made."""
    action = item.WhichOneof("action")
    if action == "append":
        result.appended.CopyFrom(await append(call, item.append))
        return base
    if action is None:
        raise invalid("items", "has an item with no action; set append or select")
    ask = await call.convert(partial(ask_of, call, item.select))
    plan, output, typed, revision = await sessions.select(
        call, item.select.session, ask, item.select.until, arrived
    )
    result.selected.revision = revision

    def encode() -> None:
        into = result.selected.selection
        selection.write_plan(into, plan, decisions=ask.explain)
        selection.write_change(into, [] if item.whole else base, output, typed)

    # Where the list has only grown, little of it is written.
    is_longer = not item.whole and output[: len(base)] == base
    new = output[len(base) :] if is_longer else output
    items = selection.items_in(plan, False) + (len(new) if typed else 0)
    await call.encode(items, sum(map(len, new)), encode)
    return output


async def _ending(call: Call, item: pb.StreamItem, error: Error) -> Error | None:
    """The error that ends the stream, unless this one is the item's alone."""
    if isinstance(error, NotFound):
        try:
            await sessions.check_unerased(call, item.append.session or item.select.session)
        except Error as erased:
            return erased
    # The append may have been committed, and later ones must not overtake its retry.
    return error if isinstance(error, Unavailable) else None


@serves("StreamSession", may_only_read=True, is_endless=True)
async def stream_session(call: Call, requests: AsyncIterator[Any]) -> AsyncIterator[Any]:
    base: list[bytes] = []
    async for request in requests:
        reply, size, pacer = pb.StreamSessionResponse(), 0, Pacer()
        arrived = time.monotonic()
        for item in request.items:
            result = reply.results.add()
            try:
                base = await _answer(call, item, result, base, arrived)
            except Error as error:
                if ending := await _ending(call, item, error):
                    del reply.results[-1]
                    if reply.results:
                        yield reply
                    raise ending from None
                result.error.CopyFrom(item_error(error))
            if len(request.items) > 1:
                await pacer.step()
                size += result.ByteSize() + 4
                if size > REPLY_BYTES and len(reply.results) > 1:
                    yield pb.StreamSessionResponse(results=reply.results[:-1])
                    reply, size = pb.StreamSessionResponse(results=[result]), result.ByteSize()
        yield reply


def _parts(event: Event) -> Iterator[pb.SessionEvent]:
    kind, start, size = f"SESSION_EVENT_KIND_{event.kind.upper()}", 0, 0
    for place, key in enumerate(event.ids):
        if size > _ID_BYTES:
            ids, start, size = event.ids[start:place], place, 0
            yield pb.SessionEvent(revision=event.revision, kind=kind, ids=ids, continues=True)
        size += len(key.encode()) + 3
    written = pb.SessionEvent(revision=event.revision, kind=kind, ids=event.ids[start:])
    room = REPLY_BYTES - written.ByteSize()
    for record in event.messages:
        if (room := room - len(record.message) - len(record.id.encode()) - 16) < 0:
            break
        written.messages.add(**record_fields(record))
    yield written


def _replies(revision: int, events: list[Event]) -> Iterator[pb.WatchSessionResponse]:
    reply, size = pb.WatchSessionResponse(), 0
    for event in chain.from_iterable(map(_parts, events)):
        if (size := size + event.ByteSize()) > REPLY_BYTES and reply.events:
            yield reply
            reply, size = pb.WatchSessionResponse(), event.ByteSize()
        reply.events.append(event)
        reply.revision = event.revision - event.continues
    reply.revision = revision
    yield reply


@serves("WatchSession", is_endless=True)
async def watch_session(call: Call, request: pb.WatchSessionRequest) -> AsyncIterator[Any]:
    after = given(request, "after_revision")
    async with aclosing(sessions.watch(call, request.session, after)) as batches:
        async for revision, events in batches:
            items = sum([len(event.ids) for event in events])
            records = chain.from_iterable(event.messages for event in events)
            nbytes = sum([len(record.message) for record in islice(records, INLINE_ITEMS)])
            step = partial(next, _replies(revision, events), None)
            while (reply := await call.encode(items, nbytes, step)) is not None:
                yield reply
