"""Calls on a session."""

import warnings
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TypedDict, Unpack

from ctxsvc.base import checks
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.client.exchange import Exchange, H, Handle, guard, names, pages, unary
from ctxsvc.client.results import Compressed, SessionInfo, from_reply
from ctxsvc.errors import invalid
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.options import DEFAULT_OPTIONS, OptionsLike
from ctxsvc.history.selection import Selection, Summary
from ctxsvc.history.settings import Settings, checked_settings
from ctxsvc.history.usage import billed_input
from ctxsvc.sources.past import SessionHit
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
    save: str | None


_ELSEWHERE = {
    "pin": "call pin with ids",
    "format": "give it to create",
    "summary": "call compress",
    "cold_at": "leave it out, since a session goes by its messages' times",
}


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


def list_sessions(self: Handle, *, prefix: str = "") -> Exchange[list[SessionInfo]]:
    request = pb.ListSessionsRequest(prefix=checks.text("prefix", prefix))
    return list(map(_info, (yield from pages("ListSessions", request, "sessions"))))


def search_sessions(
    self: Handle, query: str, *, prefix: str, limit: int = 10
) -> Exchange[list[SessionHit]]:
    """The messages that best answer the query, from all the sessions under `prefix`.

    "user-7" takes that name, "user-7/…" and "user-7:…", and never "user-70". A prefix that ends in
    a separator takes every name that starts with it. A RuntimeWarning says if any was left out.
    """
    request = pb.SearchSessionsRequest(
        query=checks.text("query", query),
        prefix=checks.text("prefix", prefix),
        limit=checks.whole("limit", limit),
    )
    reply = yield from unary("SearchSessions", request)
    for warning in reply.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return [from_reply(SessionHit, hit, time=given(hit, "time")) for hit in reply.hits]


def info(self: Handle) -> Exchange[SessionInfo]:
    return _info((yield from unary("GetSession", pb.GetSessionRequest(session=self.name))).session)


def create(
    self: Handle,
    *,
    format: str | None = None,
    ttl: float | timedelta | None = None,
    learn_into: str | None = None,
    request_id: str | None = None,
    **settings: Unpack[SettingArguments],
) -> Exchange[int]:
    """Makes the session with a default selection. It is deleted `ttl` after its last write.

    The collection `learn_into` gains cards from the user's messages, in the background.
    """
    request = pb.CreateSessionRequest(
        session=self.name,
        guard=guard(request_id, None),
        format=wire.format_number(format),
        ttl=None if ttl is None else checks.seconds("ttl", ttl),
        learn_into=checks.optional_text("learn_into", learn_into),
    )
    write_settings(request.settings, _checked(settings))
    return int((yield from unary("CreateSession", request)).revision)


def fork(
    self: H, name: str, *, at: str | None = None, request_id: str | None = None
) -> Exchange[H]:
    """Makes the session `name` as a copy of this one, up to the message `at`, and gives it.

    What was learned from the messages is not learned again, and stays while either copy does.
    """
    request = pb.ForkSessionRequest(
        session=self.name,
        guard=guard(request_id, None),
        target=checks.name("name", name),
        at=None if at is None else checks.name("at", at),
    )
    yield from unary("ForkSession", request)
    return type(self)(self._runner, name)


def update(
    self: Handle,
    *,
    ttl: float | timedelta | None = None,
    learn_into: str | None = None,
    learned_through: str | None = None,
    learned_into: Iterable[str] = (),
    request_id: str | None = None,
    expected_revision: int | None = None,
    **settings: Unpack[SettingArguments],
) -> Exchange[int]:
    """Changes the defaults that are given. A `ttl` of 0 means never, and a `learn_into` of "" stops
    the learning. The same `learn_into` again takes up the messages that were set aside.

    `learned_through` and `learned_into` are for restoring a session with its cards, as `info` gave
    them.
    """
    request = pb.UpdateSessionRequest(
        session=self.name,
        guard=guard(request_id, expected_revision),
        ttl=None if ttl is None else checks.seconds("ttl", ttl, least=0),
        learn_into=None if learn_into is None else checks.text("learn_into", learn_into),
        learned_through=checks.optional_text("learned_through", learned_through),
        learned_into=names("learned_into", learned_into),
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
        input_tokens=billed_input(usage, selection.tokens),
    )
    return int((yield from unary("ReportUsage", request)).revision)


def delete(
    self: Handle, *, request_id: str | None = None, expected_revision: int | None = None
) -> Exchange[int]:
    """Deletes the whole session."""
    request = pb.DeleteSessionRequest(session=self.name, guard=guard(request_id, expected_revision))
    return int((yield from unary("DeleteSession", request)).revision)


def select_request(
    session: str, query: str | None, explain: bool, until: str | None, settings: SettingArguments
) -> pb.SelectSessionRequest:
    request = pb.SelectSessionRequest(
        session=session, query=checks.optional_text("query", query), explain=bool(explain)
    )
    if until is not None:
        request.until = checks.name("until", until)
    if settings:
        write_settings(request.settings, _checked(settings))
    return request


def select(
    self: Handle,
    *,
    query: str | None = None,
    explain: bool = False,
    until: str | None = None,
    **settings: Unpack[SettingArguments],
) -> Exchange[Selection]:
    """As `ctxsvc.select` over the session. What is not given comes from its defaults.

    With `until`, a message's id, it selects as when that was the newest message.
    """
    request = select_request(self.name, query, explain, until, settings)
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
