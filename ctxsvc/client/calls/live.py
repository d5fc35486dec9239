"""Calls on a session stream, and the state of a watch."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from ctxsvc._core.json_split import split_array
from ctxsvc.base import checks, jsontext
from ctxsvc.client.calls import session_messages, sessions
from ctxsvc.client.calls.sessions import SettingArguments
from ctxsvc.client.exchange import Exchange, Handle, Runner, Send
from ctxsvc.client.results import Appended, SessionEvent
from ctxsvc.errors import DeadlineExceeded, Unavailable
from ctxsvc.history.selection import Selection
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.wire import messages as wire
from ctxsvc.wire import selection
from ctxsvc.wire.errors import from_item_error


def silence(address: str) -> DeadlineExceeded:
    return DeadlineExceeded(f"{address} did not answer in time; retry, or raise timeout")


class LiveReplies:
    """Gathers the results of one request, which may come in several responses."""

    def __init__(self, expected: int) -> None:
        self.results: list[pb.StreamResult] = []
        self._expected = expected

    def add(self, response: bytes | None) -> bool:
        """Says whether they have all come. None is the end of the stream."""
        if response is None:
            raise Unavailable("the stream ended before it answered")
        self.results += pb.StreamSessionResponse.FromString(response).results
        return len(self.results) >= self._expected


class Live(Handle):
    def __init__(self, runner: Runner, name: str) -> None:
        super().__init__(runner, name)
        # JSON is kept as text, so that a caller who changes a message does not change the base.
        self._context: list[Any] = []
        self._opened = time.monotonic()

    def _appending(self, request: pb.AppendMessagesRequest) -> dict[str, Any]:
        """With its age, an erasure since it was opened is found even after it has reconnected."""
        request.guard.age = time.monotonic() - self._opened
        return {"append": request}

    def _exchange(self, *items: dict[str, Any]) -> Exchange[list[Any]]:
        request = pb.StreamSessionRequest(items=items).SerializeToString()
        results = (yield Send("StreamSession", request, results=len(items))).results
        # Even beside a failure, a change must be applied, since the next builds on it.
        outcomes = [self._outcome(result) for result in results]
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def _outcome(self, result: pb.StreamResult) -> Any:
        kind = result.WhichOneof("outcome")
        if kind == "error":
            return from_item_error(result.error)
        if kind == "appended":
            return Appended(revision=result.appended.revision, ids=result.appended.ids[:])
        reply = result.selected.selection
        texts = split_array(reply.messages.json.encode(), checks.LARGEST_COUNT)
        new = texts[0] if texts else wire.read_messages(reply.messages)
        self._context = context = selection.applied(reply, self._context, new)
        if context and isinstance(context[0], bytes):
            context = jsontext.loads(b"[%b]" % b",".join(context))
        return Selection(messages=list(context), **selection.read_fields(reply))


def append(
    self: Live,
    messages: Any,
    *,
    ids: Iterable[str] = (),
    times: Any = None,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[Appended]:
    """As the session's `append`."""
    request = session_messages.append_request(
        self.name, messages, ids, request_id, expected_revision, times
    )
    appended: Appended = (yield from self._exchange(self._appending(request)))[0]
    return appended


def select(
    self: Live,
    *,
    append: Any = None,
    request_id: str | None = None,
    query: str | None = None,
    explain: bool = False,
    until: str | None = None,
    **settings: Unpack[SettingArguments],
) -> Exchange[Selection]:
    """As the session's `select`, after appending `append` in the same round trip.

    Only the change travels. `decisions` is empty unless `explain` is set.
    """
    items: list[dict[str, Any]] = [
        {"select": sessions.select_request(self.name, query, explain, until, settings)}
    ]
    if append is not None:
        request = session_messages.append_request(self.name, append, (), request_id)
        items.insert(0, self._appending(request))
    selected: Selection = (yield from self._exchange(*items))[-1]
    return selected


class Watching:
    """Remembers how far a watch has come, so that it can resume."""

    def __init__(self, session: str, after_revision: int) -> None:
        self._session = session
        self._after = checks.whole("after_revision", after_revision, most=2**62)
        self._ids: list[str] = []  # of an event that is coming in parts

    def request(self) -> bytes:
        self._ids = []
        request = pb.WatchSessionRequest(session=self._session, after_revision=self._after)
        return request.SerializeToString()

    def events(self, response: bytes) -> Iterator[SessionEvent]:
        reply = pb.WatchSessionResponse.FromString(response)
        self._after = reply.revision
        for event in reply.events:
            self._ids += event.ids
            if event.continues:
                continue
            ids, self._ids = self._ids, []
            known = pb.SessionEventKind.DESCRIPTOR.values_by_number.get(event.kind)
            yield SessionEvent(
                revision=event.revision,
                kind=known.name.removeprefix("SESSION_EVENT_KIND_").lower() if known else "unknown",
                ids=ids,
                messages=list(map(session_messages.stored_message, event.messages)),
            )
