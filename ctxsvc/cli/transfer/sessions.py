"""A whole session, out of a server and into one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ctxsvc.adapters.files.text import quoted
from ctxsvc.base import checks, jsontext
from ctxsvc.base.moments import UNKNOWN, Moment, checked_moment
from ctxsvc.base.records import to_record
from ctxsvc.cli.transfer.exports import at_one_revision, built, each_built
from ctxsvc.client.blocking_client import Session
from ctxsvc.errors import Error, InvalidArgument, invalid
from ctxsvc.history.message import Message, message_from
from ctxsvc.history.selection import Summary
from ctxsvc.history.settings import Settings

_BATCH_BYTES = 2**20
_UNFINISHED_TTL = 3600.0
_LEARNING = "learn_into", "learned_through", "learned_into"


@dataclass(kw_only=True, slots=True)
class SessionCopy:
    messages: list[Any]
    settings: dict[str, Any]
    format: str | None = None
    ttl: float | None = None
    ids: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)
    summary: Summary | None = None
    learn_into: str | None = None
    times: list[Moment] = field(default_factory=list)
    learned_through: str | None = None
    learned_into: list[str] = field(default_factory=list)


def exported(session: Session) -> dict[str, Any]:
    """The file's fields. It is an ordinary request too, which select reads."""
    info, records = at_one_revision(session.info, session.records)
    options = info.settings.get("options")
    learning = {name: getattr(info, name) for name in _LEARNING}
    return {
        "format": info.format,
        "typed": any(isinstance(record.message, Message) for record in records),
        "ttl": info.ttl,
        **info.settings,
        **({"options": to_record(options)} if options else {}),
        **{name: value for name, value in learning.items() if value},
        "summary": info.summary,
        "ids": [record.id for record in records],
        "pinned": [record.id for record in records if record.pinned],
        "times": [[record.time, record.utc_offset] for record in records],
        "messages": [record.message for record in records],
    }


def from_export(fields: dict[str, Any], has_cards: bool) -> SessionCopy:
    """Only a session that is restored with its cards, under its own name, is not learned afresh."""
    progress = fields if has_cards else {}
    messages, summary = checks.listed("messages", fields.get("messages")), fields.get("summary")
    if checks.flag("typed", fields.get("typed", False)):
        messages = each_built("messages", lambda **each: message_from(each), messages)
    ids = checks.distinct_names("ids", checks.listed("ids", fields.get("ids", [])))
    if ids and len(ids) != len(messages):
        raise invalid("ids", f"has {len(ids):,} for {len(messages):,} messages; give one for each")
    pinned = checks.distinct_names("pinned", checks.listed("pinned", fields.get("pinned", [])))
    if unknown := set(pinned).difference(ids):
        raise invalid("pinned", f"{quoted(min(unknown))} is not among the ids; remove it")
    return SessionCopy(
        messages=messages,
        settings={name: fields[name] for name in Settings._fields if name in fields},
        format=fields.get("format"),
        ttl=fields.get("ttl"),
        ids=ids,
        pinned=pinned,
        summary=None if summary is None else built("summary", Summary, summary),
        learn_into=checks.optional_text("learn_into", fields.get("learn_into")),
        times=_times(fields.get("times", [[None, 0]] * len(messages)), len(messages)),
        learned_through=checks.optional_text("learned_through", progress.get("learned_through")),
        learned_into=checks.listed("learned_into", progress.get("learned_into", [])),
    )


def _times(given: Any, size: int) -> list[Moment]:
    pairs = checks.listed("times", given)
    if len(pairs) != size or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise invalid("times", "needs Unix seconds and an offset from UTC for each message")
    return [UNKNOWN if pair[0] is None else checked_moment("times", *pair) for pair in pairs]


def restore(session: Session, copy: SessionCopy) -> int:
    """Makes a new session, whole or not at all, and gives its revision."""
    # The strategy comes last, since it could start a summary of half the messages.
    last: dict[str, Any] = {name: copy.settings.get(name) for name in ("strategy", "options")}
    first = {name: value for name, value in copy.settings.items() if name not in last}
    # If this process is killed or loses the server, what it has made expires.
    session.create(format=copy.format, ttl=_UNFINISHED_TTL, **first)
    try:
        for start, end in _batches(copy.messages):
            try:
                some = slice(start, end)
                session.append(copy.messages[some], ids=copy.ids[some], times=copy.times[some])
            except InvalidArgument as error:
                raise _renumbered(error, start) from None
        if copy.pinned:
            session.pin(copy.pinned)
        if copy.summary is not None:
            session.compress(summary=copy.summary)
        ttl = 0 if copy.ttl is None else copy.ttl
        last |= {name: getattr(copy, name) for name in _LEARNING}
        return session.update(ttl=ttl, **last)
    except BaseException:
        with suppress(Error):
            session.delete()
        raise


def _batches(messages: list[Any]) -> Iterator[tuple[int, int]]:
    start = size = 0
    for index, message in enumerate(messages):
        length = len(jsontext.dumps(message))
        if size and size + length > _BATCH_BYTES:
            yield start, index
            start, size = index, 0
        size += length
    if size:
        yield start, len(messages)


def _renumbered(error: InvalidArgument, start: int) -> InvalidArgument:
    """The server counts rows from the start of the batch."""
    if error.row is None:
        return error
    text = str(error).replace(f"[{error.row}]", f"[{start + error.row}]", 1)
    return InvalidArgument(text, field=error.field, row=start + error.row)
