"""Operations on sessions. A write gives the session's new revision."""

import math
from bisect import bisect_left
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import orjson

from ctxsvc.adapters.providers import FORMATS, format_of_system
from ctxsvc.base import checks, jsontext
from ctxsvc.base.moments import Moment
from ctxsvc.history.settings import Ask, Settings
from ctxsvc.service import compression, embedding, pages, session_learning
from ctxsvc.service.call import Call
from ctxsvc.service.history import Selected
from ctxsvc.service.pages import Page, PageAsked
from ctxsvc.state.leases import key_of
from ctxsvc.state.others import Others
from ctxsvc.state.resident import Done, Draft, Guard
from ctxsvc.state.sessions import forking, progress, writes
from ctxsvc.state.sessions import watch as watching
from ctxsvc.state.sessions.notes import Notes
from ctxsvc.state.sessions.session import Record, Session
from ctxsvc.state.store import Head

# Each is shown a session whose messages have just changed, and may start a job.
_AFTER_NEW_MESSAGES = (
    compression.start_if_due,
    embedding.start_if_searchable,
    session_learning.start_if_due,
)
_INLINE_LIST = 256  # messages


class LearningStatus(NamedTuple):
    backlog: int
    set_aside: int
    learning_failure: str
    learned_through: str
    learned_into: list[str]


class Described(NamedTuple):
    name: str
    head: Head
    format: str | None
    ttl: float | None
    notes: Notes | None  # left out of lists
    notes_bytes: int = 0
    learning: LearningStatus | None = None  # left out of lists


def _described(name: str, head: Head, notes: Notes | None = None) -> Described:
    meta = orjson.loads(head.meta)
    # A newer release may have written a format of its own, and the list must go on past it.
    format = meta["format"] if meta.get("format") in FORMATS else None
    return Described(name, head, format, meta.get("ttl"), notes)


async def describe(call: Call, name: str) -> Described:
    async with call.open(Session, name) as session:
        described = _described(name, session.head, session.notes)
        backlog = len(await call.run(False, partial(progress.unread, session)))
        learning = LearningStatus(
            backlog,
            len(session.notes.set_aside),
            await session_learning.last_failure(call, name) if backlog else "",
            progress.learned_through(session),
            progress.learned_into(session.notes),
        )
        return described._replace(notes_bytes=session.notes_bytes, learning=learning)


async def list_all(call: Call, asked: PageAsked) -> Page[Described]:
    page = await pages.heads(call, Session, asked)
    return Page([_described(*each) for each in page.items], page.next_token)


def _check_defaults(call: Call, settings: Settings, format: str | None) -> None:
    """Counts the system text and tools now, so that bad ones are not stored."""
    bound = call.tenant.scope.reader.format(
        format or format_of_system(settings.system), settings.model
    )
    bound.request_tokens(settings.system, settings.tools)


async def create(
    call: Call,
    name: str,
    guard: Guard,
    format: str | None,
    settings: Settings,
    ttl: float | None,
    learn_into: str = "",
) -> int:
    ttl = None if ttl is None else checks.seconds("ttl", ttl)
    session_learning.check_target(call, learn_into)

    def draft(session: Session) -> Draft:
        _check_defaults(call, settings, format)
        return writes.create(session, format, settings, ttl, learn_into)

    return (await call.write(Session, name, guard, draft, creates=True)).revision


async def update(
    call: Call,
    name: str,
    guard: Guard,
    settings: Settings,
    ttl: float | None,
    learning: writes.Learning = writes.Learning(),  # noqa: B008
) -> int:
    ttl = None if ttl is None else checks.seconds("ttl", ttl, least=0)
    session_learning.check_target(call, learning.learn_into)

    def draft(session: Session) -> Draft:
        _check_defaults(call, settings, session.format)
        checks.distinct_names("learned_into", learning.learned_into)
        return writes.update(session, settings, ttl, learning)

    learn = partial(session_learning.start_if_due, call)
    return (await call.write(Session, name, guard, draft, is_slow=True, then=learn)).revision


async def report_usage(
    call: Call, name: str, guard: Guard, message_count: int | None, tokens: int, billed: int
) -> int:
    """`message_count` is the session's when the selection was made. None means as it is now."""
    checks.whole("message_count", message_count or 0)
    tokens = checks.whole("tokens", tokens, least=1)
    billed = checks.whole("input_tokens", billed, least=1)

    def draft(session: Session) -> Draft | Done:
        return writes.report_usage(session, message_count or len(session.ids), tokens, billed)

    return (await call.write(Session, name, guard, draft)).revision


async def delete(call: Call, name: str, guard: Guard) -> int:
    return await call.delete(Session, name, guard)


async def _change_messages(
    call: Call,
    name: str,
    guard: Guard,
    draft: Callable[[Session], Draft],
    others: Others | None = None,
    *,
    creates: bool = False,
    is_slow: bool = False,
) -> Done:
    def start_jobs(session: Session) -> None:
        for start in _AFTER_NEW_MESSAGES:
            start(call, session)

    return await call.write(
        Session,
        name,
        guard,
        draft,
        others=others,
        creates=creates,
        is_slow=is_slow,
        then=start_jobs,
    )


async def append(
    call: Call,
    name: str,
    guard: Guard,
    messages: list[bytes],
    typed: bool,
    ids: Sequence[str],
    times: Sequence[Moment | None] = (),
) -> tuple[int, list[str]]:
    """Also gives the messages' ids. An empty one is filled in."""

    def draft(session: Session) -> Draft:
        return writes.append(session, messages, typed, ids, times, call.tenant.clock())

    done = await _change_messages(call, name, guard, draft, creates=True)
    return done.revision, done.result["ids"]


async def fork(call: Call, name: str, guard: Guard, target: str, at: str) -> int:
    """Gives the revision of `target`, which the guard is for."""

    def draft(session: Session) -> Draft:
        return forking.fork(session, name, at, call.tenant.clock(), others)

    target, others = checks.name("target", target), call.others()
    done = await _change_messages(call, target, guard, draft, others, creates=True, is_slow=True)
    return done.revision


def check_unerased(call: Call, name: str) -> Awaitable[None]:
    """Raises `NotFound` if the name has been erased since the call began."""
    key = key_of(call.tenant.scope, Session, name)
    return call.tenant.residents.check_unerased(key, call.began)


async def edit(call: Call, name: str, guard: Guard, key: str, message: bytes, typed: bool) -> int:
    def draft(session: Session) -> Draft:
        jsontext.parse("json", message, call.tenant.limits)
        return writes.edit(session, key, message, typed, call.tenant.clock(), others)

    others = call.others()
    return (await _change_messages(call, name, guard, draft, others)).revision


async def remove(call: Call, name: str, guard: Guard, ids: Sequence[str]) -> int:
    draft = partial(
        writes.remove, ids=ids, now=call.tenant.clock(), others=(others := call.others())
    )
    return (await _change_messages(call, name, guard, draft, others)).revision


async def rewind(call: Call, name: str, guard: Guard, last_id: str) -> int:
    """An empty `last_id` removes every message."""
    draft = partial(
        writes.rewind, last_id=last_id, now=call.tenant.clock(), others=(others := call.others())
    )
    return (await _change_messages(call, name, guard, draft, others, is_slow=True)).revision


async def pin(call: Call, name: str, guard: Guard, ids: Sequence[str], pinned: bool) -> int:
    draft = partial(writes.pin, ids=ids, pinned=pinned)
    return (await call.write(Session, name, guard, draft)).revision


async def list_messages(call: Call, name: str, asked: PageAsked) -> Page[Record]:
    def rest() -> Iterator[tuple[int, int, Record]]:
        for index in range(bisect_left(session.positions, asked.first_position), len(session.ids)):
            record = session.record(index)
            yield session.positions[index], len(record.id.encode()) + len(record.message), record

    async with call.open(Session, name) as session:
        is_slow = len(session.ids) > _INLINE_LIST
        return await call.run(is_slow, lambda: pages.page_of(asked, session, rest()))


def select(
    call: Call, name: str, ask: Ask, until: str = "", asked_at: float = math.inf
) -> Awaitable[Selected]:
    """With `until`, as when that message was the newest. `asked_at` is on the monotonic clock."""
    return call.with_models(partial(_select, call, name, ask, until, asked_at))


async def _select(call: Call, name: str, ask: Ask, until: str, asked_at: float) -> Selected:
    async with call.open(Session, name, since=asked_at) as session:
        ask = ask.over(session.notes.settings)
        if call.tenant.embedder is not None:
            await embedding.prepare_selection(call, session, ask)
        job = await call.convert(partial(session.select, ask, until))
        embedding.start_if_lacking(call, session)
        if not until:  # a look back is not sent to a model
            call.planned(job.plan)
        return Selected(job.plan, job.output, session.is_typed, session.head.revision)


async def fetch(call: Call, name: str, handle: str, page: int | None) -> tuple[int, str]:
    """The session's revision, and the text."""
    async with call.open(Session, name) as session:
        text = await call.run(
            call.is_large or session.is_large, partial(session.fetch, handle, page)
        )
        return session.head.revision, text


def watch(call: Call, name: str, after: int | None) -> AsyncGenerator[watching.Batch]:
    return watching.watch(call.tenant.residents, call.tenant.scope, name, after)
