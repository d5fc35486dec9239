"""Calls that read or change a session's messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxsvc.adapters.providers.values import as_messages
from ctxsvc.base import checks, jsontext
from ctxsvc.base.moments import Moment, checked_moment
from ctxsvc.client.exchange import Exchange, Handle, guard, names, pages, unary
from ctxsvc.client.results import Appended, StoredMessage
from ctxsvc.history.message import Message, message_from
from ctxsvc.v1 import message_pb2
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.wire import messages as wire
from ctxsvc.wire.rpcs import given


def stored_message(stored: pb.StoredMessage) -> StoredMessage:
    if stored.HasField("typed"):
        message = message_from(wire.typed_fields(stored.typed))
    else:
        message = jsontext.loads(stored.json.encode())
    time, utc_offset = given(stored.time, "seconds"), stored.time.utc_offset
    return StoredMessage(
        id=stored.id, message=message, pinned=stored.pinned, time=time, utc_offset=utc_offset
    )


def _times(times: Any) -> list[dict[str, Any]]:
    is_one = isinstance(times, str) or not isinstance(times, Iterable) or isinstance(times, Moment)
    return [
        {} if time is None else checked_moment("times", time)._asdict()
        for time in ([times] if is_one else times)
    ]


def append_request(
    session: str,
    messages: Any,
    ids: Iterable[str] = (),
    request_id: str | None = None,
    expected_revision: int | None = None,
    times: Any = None,
) -> pb.AppendMessagesRequest:
    request = pb.AppendMessagesRequest(
        session=session, guard=guard(request_id, expected_revision), ids=names("ids", ids)
    )
    if times is not None:
        request.times.extend(pb.MessageTime(**fields) for fields in _times(times))
    is_one = isinstance(messages, Mapping | Message) or hasattr(messages, "model_dump")
    wire.write_messages(request.messages, as_messages([messages] if is_one else messages))
    return request


def append(
    self: Handle,
    messages: Any,
    *,
    ids: Iterable[str] = (),
    times: Any = None,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[Appended]:
    """Appends one message, or a list of them all or none. Makes the session if need be.

    Without `ids`, a `Message` keeps its own id and any other message is given one.

    `times` says when they were written, as one time or one for each: Unix seconds, or a `datetime`
    or ISO 8601 text in the speaker's zone. NaN means that it is not known. Without it, a message's
    time is its own `timestamp`, or else now.
    """
    request = append_request(self.name, messages, ids, request_id, expected_revision, times)
    reply = yield from unary("AppendMessages", request)
    return Appended(revision=reply.revision, ids=reply.ids[:])


def records(self: Handle) -> Exchange[list[StoredMessage]]:
    """Every message with its id, pin and time, oldest first."""
    found = yield from pages("ListMessages", pb.ListMessagesRequest(session=self.name), "messages")
    return list(map(stored_message, found))


def messages(self: Handle) -> Exchange[list[Any]]:
    """Every message as it was appended, oldest first, whatever has been summarized."""
    return [record.message for record in (yield from records(self))]


def pin(
    self: Handle,
    ids: str | Iterable[str],
    *,
    pinned: bool = True,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[int]:
    """A pinned message is in every selection."""
    request = pb.PinMessagesRequest(
        session=self.name,
        guard=guard(request_id, expected_revision),
        ids=names("ids", ids),
        unpin=not pinned,
    )
    return int((yield from unary("PinMessages", request)).revision)


def edit(
    self: Handle,
    id: str,
    message: Any,
    *,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[int]:
    """Replaces a message. A summary that covered it goes, as does what was learned from it."""
    sent = message_pb2.Transcript()
    wire.write_messages(sent, [message])
    request = pb.EditMessageRequest(
        session=self.name,
        guard=guard(request_id, expected_revision),
        id=checks.name("id", id),
        typed=sent.typed[0] if sent.typed else None,
        json=sent.json[1:-1] or None,
    )
    return int((yield from unary("EditMessage", request)).revision)


def remove(
    self: Handle,
    ids: str | Iterable[str],
    *,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[int]:
    """Removes messages. A summary that covered one goes, as does what was learned from them."""
    request = pb.RemoveMessagesRequest(
        session=self.name, guard=guard(request_id, expected_revision), ids=names("ids", ids)
    )
    return int((yield from unary("RemoveMessages", request)).revision)


def rewind(
    self: Handle,
    last_id: str | None,
    *,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[int]:
    """Removes every message after `last_id`, or with None all of them."""
    request = pb.RewindSessionRequest(
        session=self.name,
        guard=guard(request_id, expected_revision),
        last_id="" if last_id is None else checks.name("last_id", last_id),
    )
    return int((yield from unary("RewindSession", request)).revision)
