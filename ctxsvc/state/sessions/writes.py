"""Each way to change a session, as a draft. The session itself changes once that is committed."""

import secrets
from collections.abc import Collection as Among
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

from ctxsvc.base import checks, jsontext, prefixes
from ctxsvc.base.inline import spend
from ctxsvc.base.moments import UNKNOWN, Moment
from ctxsvc.errors import AlreadyExists, InvalidArgument, check_limit, invalid
from ctxsvc.history import calibration
from ctxsvc.history.conversation.entry import Entry
from ctxsvc.history.settings import Settings
from ctxsvc.memory.card import UNDATED
from ctxsvc.sources.cards import CardSource
from ctxsvc.state.leases import absent
from ctxsvc.state.others import Others
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.sessions import progress
from ctxsvc.state.sessions.notes import Notes
from ctxsvc.state.sessions.said import own_time
from ctxsvc.state.sessions.session import Session, message_item
from ctxsvc.state.store import Backlog

_HUGE = 2**22  # bytes of one message


def check_new(session: Session) -> None:
    if session.head.first_revision:
        text = f"session: {session.name!r} exists; use it, or delete it first"
        raise AlreadyExists(text, field="session")


def create(
    session: Session, format: str | None, settings: Settings, ttl: float | None, learn_into: str
) -> Draft:
    check_new(session)
    meta = {"format": format} if format else {}
    return Draft(
        "created", [Notes(settings, learn_into=learn_into).item()], meta=meta | {"ttl": ttl}
    )


class Learning(NamedTuple):
    """What an update says of learning. The last two are for a session that is being restored."""

    learn_into: str | None = None
    learned_through: str = ""
    learned_into: Sequence[str] = ()


def update(session: Session, settings: Settings, ttl: float | None, learning: Learning) -> Draft:
    notes = replace(session.notes, settings=settings.over(session.notes.settings))
    meta = None if ttl is None else session.meta | {"ttl": ttl or None}
    if learning == Learning():
        return Draft("updated", [notes.item()], meta=meta)
    if learning.learn_into is not None:
        notes = progress.aimed_at(notes, learning.learn_into)
    notes = progress.having_taught(notes, learning.learned_into)
    if learning.learned_through and notes.learn_into:
        [last] = session.find("learned_through", [learning.learned_through])
        notes = replace(notes, learned_through=session.positions[last], edited=[], set_aside=[])
    return replace(progress.written(session, notes), meta=meta)


def forget(session: Session, prefix: str, cards: Among[str]) -> Draft | Done:
    """Drops what the session has of all under a prefix, and of the cards with those ids."""
    notes, is_erased = session.notes, partial(prefixes.covers, prefix)
    if (held := notes.held) and (
        any(map(is_erased, held.source_names + held.block.learned_from))
        or any(key in cards for key in held.block.of(CardSource.name).ids)
    ):
        # Thinking that was signed over the block goes with it.
        notes = replace(notes, held=None, stale_before=len(session.ids))
    if is_erased(notes.learn_into):
        notes = progress.starting_over(notes, "")
    notes = replace(
        notes,
        learned_into=[name for name in notes.learned_into if not is_erased(name)],
        forked_from="" if is_erased(notes.forked_from) else notes.forked_from,
    )
    if notes == session.notes:
        return Done(session.head.revision, {})
    backlog = None if notes.learn_into else Backlog()
    return Draft("updated", [notes.item()], backlog=backlog, is_erasure=True)


def report_usage(session: Session, message_count: int, tokens: int, billed: int) -> Draft | Done:
    """It holds after the messages that there are now, since any of those may have been sent."""
    settings, size = session.notes.settings, len(session.ids)
    known = settings.calibration or calibration.Calibration()
    learned = calibration.learned(known, message_count, tokens, billed, size)
    if learned == known:
        return Done(session.head.revision, {})
    notes = replace(session.notes, settings=settings._replace(calibration=learned))
    return Draft("updated", [notes.item()])


def append(
    session: Session,
    messages: list[bytes],
    typed: bool,
    ids: Sequence[str],
    times: Sequence[Moment | None],
    now: float,
) -> Draft:
    """An empty id is filled in. `times` has none, one for all, or one for each."""
    if session.head.has_expired(now):
        raise absent(session, now)
    if len(times) not in (0, 1, len(messages)):
        raise invalid("times", f"has {len(times)} for {len(messages)} messages; give one for each")
    if not messages:
        raise invalid("messages", "is empty; give at least one message")
    if ids and len(ids) != len(messages):
        raise invalid("ids", f"has {len(ids)} for {len(messages)} messages; give one for each")
    limit, total = session.scope.limits.messages, len(session.ids) + len(messages)
    check_limit(
        "messages", total, limit, "messages in the session", "remove some, or start another"
    )
    meta, entries = _read(session, messages, typed)
    # The revision in front keeps a session's ids near each other in the store's index.
    stem = f"{session.head.revision + 1:06x}{secrets.token_hex(3)}"
    ids = checks.distinct_names(
        "ids", [(ids and ids[row]) or f"{stem}-{row}" for row in range(len(messages))]
    )
    for row, key in enumerate(ids):
        if key in session.index_of:
            text = f"ids[{row}]: the session has a message {key!r}; use a new id, or edit that one"
            raise AlreadyExists(text, field="ids", row=row)
    times = _times(session, messages, entries, times, now)
    puts = [
        message_item(key, session.new_position(row), entries[row].pinned, times[row], messages[row])
        for row, key in enumerate(ids)
    ]
    if UNKNOWN in times and session.notes.undated_at != UNDATED:
        puts.append(replace(session.notes, undated_at=UNDATED).item())
    backlog = progress.backlog_after_append(session, sum(entry.is_from_user for entry in entries))
    return Draft("appended", puts, growth=len(ids), meta=meta, result={"ids": ids}, backlog=backlog)


def _times(
    session: Session,
    messages: list[bytes],
    entries: list[Entry],
    given: Sequence[Moment | None],
    now: float,
) -> list[Moment]:
    """A message that names no time arrived now, in the zone of the one before it."""
    times, utc_offset = [], session.time(-1).utc_offset if session.ids else 0
    for message, entry, time in zip(messages, entries, cycle(given or [None]), strict=False):
        if time is None or not time.is_known:
            time = own_time(entry, message) or time or Moment(now, utc_offset)
        times.append(time)
        utc_offset = time.utc_offset
    return times


def _read(
    session: Session, messages: list[bytes], typed: bool
) -> tuple[dict[str, Any] | None, list[Entry]]:
    """Checks that the messages can be read, and gives the session's meta if they change it."""
    reader, settings, meta = session.scope.reader, session.notes.settings, session.meta
    if meta.get("typed", typed) != typed or (typed and meta.get("format", "message") != "message"):
        held, given = ("provider JSON", "typed") if typed else ("typed messages", "JSON")
        raise invalid("messages", f"are {given}, but this session holds {held}; send those")
    shape = session.format or ("message" if typed else reader.shape(messages))
    format = reader.format(shape or session.format_name(settings, messages[0]), settings.model)
    entries = session.read(format, messages)
    if session.messages and format.name != session.format_name(settings):
        session.read(format, session.messages)  # the earlier ones must suit it too
    # A store makes copies as it writes, so a huge text is not held meanwhile, but read again.
    session.read_ahead = format, messages, entries if max(map(len, messages)) < _HUGE else []
    changed = meta | {"typed": typed} | ({"format": shape} if shape else {})
    return None if changed == meta else changed, entries


def pin(session: Session, ids: Sequence[str], pinned: bool) -> Draft:
    puts = []
    # A message of that format can pin itself, also where the format is only a guess.
    may_say_so = not pinned and session.format_name(session.notes.settings) == "message"
    for index in session.find("ids", ids):
        message = session.messages[index]
        spend(len(message))
        if may_say_so:
            fields = jsontext.loads(message)
            message = (
                jsontext.dumps(fields | {"pinned": False}) if fields.get("pinned") else message
            )
        key, position = session.ids[index], session.positions[index]
        puts.append(message_item(key, position, pinned, session.time(index), message))
    if any((item.key in session.pinned) != pinned for item in puts):
        # A pin takes room from every other message, so any cut may move.
        puts.append(replace(session.notes, disturbed=[0, len(session.ids)]).item())
    return Draft("pinned" if pinned else "unpinned", puts)


def edit(
    session: Session, key: str, message: bytes, typed: bool, now: float, others: Others
) -> Draft:
    """The message keeps its time, unless its new text names one."""
    [index] = session.find("id", [key])
    meta, [entry] = _read(session, [message], typed)
    pinned, time = entry.pinned or key in session.pinned, own_time(entry, message)
    notes, backlog = notes_after(session, [index], len(session.ids)), None
    if time not in (None, session.time(index)) or not _says_the_same(session, index, entry):
        progress.retract(session, [index], now, others)
        notes, backlog = progress.after_change(session, notes, [key], [key] * entry.is_from_user)
    put = message_item(key, session.positions[index], pinned, time or session.time(index), message)
    return Draft("edited", [put, notes.item()], meta=meta, reworded=[key], backlog=backlog)


def _says_the_same(session: Session, index: int, new: Entry) -> bool:
    try:
        old = session.conversation(session.notes.settings).entries[index]
    except InvalidArgument:
        return False
    return (old.is_from_user, old.name, old.text) == (new.is_from_user, new.name, new.text)


def remove(session: Session, ids: Sequence[str], now: float, others: Others) -> Draft:
    if not (indexes := session.find("ids", ids)):
        return Draft("removed")
    progress.retract(session, indexes, now, others)
    gone = [session.ids[index] for index in indexes]
    notes = notes_after(session, indexes, len(session.ids) - len(gone))
    notes, backlog = progress.after_change(session, notes, set(gone))
    puts = [] if notes == session.notes else [notes.item()]
    return Draft("removed", puts, gone, -len(gone), backlog=backlog)


def rewind(session: Session, last_id: str, now: float, others: Others) -> Draft:
    stay = session.find("last_id", [last_id])[0] + 1 if last_id else 0
    return remove(session, session.ids[stay:], now, others)


def notes_after(session: Session, indexes: list[int], size: int) -> Notes:
    """The notes once the messages at ascending `indexes` are edited or gone, leaving `size`."""
    notes, held, first_changed = session.notes, session.notes.held, indexes[0]
    if held and held.request and session.index_of.get(held.request) in indexes:
        held = replace(held, request=None)  # its block was matched to the old text
    summary, stale_before = notes.summary, min(notes.stale_before, size)
    if summary and first_changed < summary.covers:
        summary, stale_before = None, size
    elif summary:
        summary = replace(summary, made_at=min(summary.made_at, size))
    if first_changed < size:
        stale_before = size  # later thinking was signed over the old text
    changed = replace(
        notes,
        summary=summary,
        stale_before=stale_before,
        refused_tokens=0,
        held=held,
        disturbed=_disturbed(session, first_changed if summary or not notes.summary else 0, size),
    )
    if known := notes.settings.calibration:
        settings = notes.settings._replace(calibration=calibration.within(known, size))
        changed = replace(changed, settings=settings)
    return changed


def _disturbed(session: Session, first: int, size: int) -> list[int]:
    """It takes in the change before it, unless a reply has come since that one."""
    if earlier := session.notes.disturbed:
        since = range(earlier[1], len(session.ids))
        if len(session.users_among(since)) == len(since):
            first = min(first, earlier[0])
    return [first, size] if first < size else []
