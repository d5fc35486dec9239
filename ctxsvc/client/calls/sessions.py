"""Calls on a session."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypedDict, Unpack

from ctxsvc.adapters.formats.values import as_messages
from ctxsvc.base import checks, jsontext
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.client.exchange import Exchange, Handle, guard, names, pages, unary
from ctxsvc.client.results import Appended, Compressed, SessionInfo, StoredMessage, from_reply
from ctxsvc.errors import invalid
from ctxsvc.history.calibration import Calibration, billed_input
from ctxsvc.history.message import Message, message_from
from ctxsvc.history.options import DEFAULT_OPTIONS, OptionsLike
from ctxsvc.history.selection import Selection, Summary
from ctxsvc.history.settings import Settings, checked_settings
from ctxsvc.v1 import message_pb2
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.wire import messages as wire
from ctxsvc.wire import selection
from ctxsvc.wire.rpcs import given
from ctxsvc.wire.settings import read_settings, write_settings


class SettingArguments(TypedDict, total=False):
    """As in `ctxsvc.select`. What is left out takes the session's default."""

    max_tokens: int | None
    reserve_tokens: int | None
    strategy: str | None
    options: OptionsLike
    model: str | None
    system: Any
    tools: Any
    cache_breakpoints: bool | None
    calibration: Calibration | None


_ELSEWHERE = {"pin": "call pin with ids", "format": "give it to create", "summary": "call compress"}


def _checked(arguments: SettingArguments) -> Settings:
    for name in arguments.keys() - Settings._fields:
        mend = _ELSEWHERE.get(name, f"use {', '.join(Settings._fields)}")
        raise invalid(name, f"is not a setting of a session's selection; {mend}")
    settings = checked_settings(**arguments)
    if settings.options and arguments.get("strategy") is None:
        # These would mean auto, which would silently ignore them.
        for name in ("sliding_window", "relevance", "summary", "agent"):
            if getattr(settings.options, name) != getattr(DEFAULT_OPTIONS, name):
                raise invalid("options", f"has {name}, but no strategy is named; give strategy too")
    return settings


def _info(session: pb.Session) -> SessionInfo:
    settings = read_settings(session.settings, DEFAULT_LIMITS)._asdict()
    described: SessionInfo = from_reply(
        SessionInfo,
        session,
        format=wire.format_name(session.format),
        ttl=given(session, "ttl"),
        settings={name: value for name, value in settings.items() if value is not None},
        summary=selection.read_summary(session),
    )
    return described


def stored_message(stored: pb.StoredMessage) -> StoredMessage:
    if stored.HasField("typed"):
        message = message_from(wire.typed_fields(stored.typed))
    else:
        message = jsontext.loads(stored.json.encode())
    return StoredMessage(id=stored.id, message=message, pinned=stored.pinned)


def list_sessions(self: Handle) -> Exchange[list[SessionInfo]]:
    return list(
        map(_info, (yield from pages("ListSessions", pb.ListSessionsRequest(), "sessions")))
    )


def info(self: Handle) -> Exchange[SessionInfo]:
    return _info((yield from unary("GetSession", pb.GetSessionRequest(session=self.name))).session)


def create(
    self: Handle,
    *,
    format: str | None = None,
    ttl: float | timedelta | None = None,
    request_id: str | None = None,
    **settings: Unpack[SettingArguments],
) -> Exchange[int]:
    """Makes the session with a default selection. It is deleted `ttl` after its last write."""
    request = pb.CreateSessionRequest(
        session=self.name,
        guard=guard(request_id, None),
        format=wire.format_number(format),
        ttl=None if ttl is None else checks.seconds("ttl", ttl),
    )
    write_settings(request.settings, _checked(settings))
    return int((yield from unary("CreateSession", request)).revision)


def update(
    self: Handle,
    *,
    ttl: float | timedelta | None = None,
    request_id: str | None = None,
    expected_revision: int | None = None,
    **settings: Unpack[SettingArguments],
) -> Exchange[int]:
    """Changes the defaults that are given. A `ttl` of 0 means never."""
    request = pb.UpdateSessionRequest(
        session=self.name,
        guard=guard(request_id, expected_revision),
        ttl=None if ttl is None else checks.seconds("ttl", ttl, least=0),
    )
    write_settings(request.settings, _checked(settings))
    return int((yield from unary("UpdateSession", request)).revision)


def report_usage(
    self: Handle, selection: Selection, usage: Any, *, request_id: str | None = None
) -> Exchange[int]:
    """Corrects the session's counts by the reply to a selection that was made with its model.

    `usage` is the reply's usage in any provider's form, or the number of input tokens.
    """
    request = pb.ReportUsageRequest(
        session=self.name,
        guard=guard(request_id, None),
        message_count=len(checks.instance("selection", selection, Selection).decisions) or None,
        tokens=selection.tokens,
        input_tokens=billed_input(usage),
    )
    return int((yield from unary("ReportUsage", request)).revision)


def delete(
    self: Handle, *, request_id: str | None = None, expected_revision: int | None = None
) -> Exchange[int]:
    """Deletes the whole session."""
    request = pb.DeleteSessionRequest(session=self.name, guard=guard(request_id, expected_revision))
    return int((yield from unary("DeleteSession", request)).revision)


def append_request(
    session: str,
    messages: Any,
    ids: Iterable[str] = (),
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> pb.AppendMessagesRequest:
    request = pb.AppendMessagesRequest(
        session=session, guard=guard(request_id, expected_revision), ids=names("ids", ids)
    )
    is_one = isinstance(messages, Mapping | Message) or hasattr(messages, "model_dump")
    wire.write_messages(request.messages, as_messages([messages] if is_one else messages))
    return request


def append(
    self: Handle,
    messages: Any,
    *,
    ids: Iterable[str] = (),
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[Appended]:
    """Appends one message, or a list of them all or none. Makes the session if need be.

    Without `ids`, a `Message` keeps its own id and any other message is given one.
    """
    request = append_request(self.name, messages, ids, request_id, expected_revision)
    reply = yield from unary("AppendMessages", request)
    return Appended(revision=reply.revision, ids=reply.ids[:])


def records(self: Handle) -> Exchange[list[StoredMessage]]:
    """Every message with its id and pin, oldest first."""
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
    """Replaces a message. A summary that covered it is discarded."""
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
    """Removes messages. A summary that covered any of them is discarded."""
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


def select_request(
    session: str, query: str | None, explain: bool, settings: SettingArguments
) -> pb.SelectSessionRequest:
    request = pb.SelectSessionRequest(
        session=session, query=checks.optional_text("query", query), explain=bool(explain)
    )
    if settings:
        write_settings(request.settings, _checked(settings))
    return request


def select(
    self: Handle,
    *,
    query: str | None = None,
    explain: bool = False,
    **settings: Unpack[SettingArguments],
) -> Exchange[Selection]:
    """As `ctxsvc.select` over the session. What is not given comes from its defaults."""
    request = select_request(self.name, query, explain, settings)
    reply = (yield from unary("SelectSession", request)).selection
    return Selection(messages=wire.read_messages(reply.messages), **selection.read_fields(reply))


def fetch(self: Handle, handle: str, page: int | None = None) -> Exchange[str]:
    """As `ctxsvc.fetch` over the session. Text that was edited or removed is `NotFound`."""
    request = pb.FetchSessionRequest(
        session=self.name,
        handle=checks.text("handle", handle),
        page=None if page is None else checks.whole("page", page, least=1),
    )
    return str((yield from unary("FetchSession", request)).text)


def should_compress(self: Handle) -> Exchange[bool]:
    """Counts the messages after the summary, under the session's strategy."""
    request = pb.ShouldCompressSessionRequest(session=self.name)
    return bool((yield from unary("ShouldCompressSession", request)).should_compress)


def compress(
    self: Handle,
    *,
    keep_recent: int | None = None,
    summary: Summary | None = None,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[Compressed]:
    """Rolls the summary forward to all but the newest `keep_recent`, or stores the one given."""
    request = pb.CompressSessionRequest(
        session=self.name,
        guard=guard(request_id, expected_revision),
        keep_recent=None if keep_recent is None else checks.whole("keep_recent", keep_recent),
    )
    selection.write_summary(request.summary, summary)
    reply = yield from unary("CompressSession", request)
    compressed: Compressed = from_reply(Compressed, reply, summary=selection.read_summary(reply))
    return compressed
