"""Learns cards in the background, from the messages that a session gains.

The store lists the sessions that have a backlog, so any process can finish what another began. A
process claims a session for each passage, so that no two pay for the same one.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import orjson

from ctxsvc.base import checks
from ctxsvc.errors import Error, InvalidArgument, NotFound
from ctxsvc.memory.facts import UnusableReply, learner_of
from ctxsvc.service import embedding, learning
from ctxsvc.service.call import Call
from ctxsvc.service.jobs import Turn
from ctxsvc.service.learning import Reading
from ctxsvc.service.teacher import Teacher
from ctxsvc.service.tenants import Tenant
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.lesson import Lesson, Overtaken
from ctxsvc.state.leases import key_of
from ctxsvc.state.resident import NO_GUARD, Done, Draft
from ctxsvc.state.sessions import forking, progress
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.store import Backlogs, Key

log = logging.getLogger("ctxsvc")

_CLAIM_SECONDS = 10.0  # renewed while the model works, so this is how long a crash holds it up
_PAUSES = 1.0, 300.0  # after the first failure, and the longest
_UNUSABLE_REPLIES = 3


@dataclass(slots=True)
class _Trouble:
    """The tries that have failed since a session's learning last moved on."""

    failures: int = 0
    reason: str = ""
    unusable: int = 0  # replies,
    passage: tuple[int, int] = (0, 0)  # to the messages from this position through that

    @classmethod
    def read(cls, stored: bytes) -> "_Trouble":
        return cls(**orjson.loads(stored or b"{}"))

    @property
    def pause(self) -> float:
        first, longest = _PAUSES
        return min(longest, first * 2.0 ** min(self.failures - 1, 32))


def check_target(call: Call, learn_into: str | None) -> None:
    if learn_into:
        Teacher(call, checks.name("learn_into", learn_into))


async def last_failure(call: Call, name: str) -> str:
    if call.tenant.chat is None:
        return "this server has no chat model; start it with summarizer_url and summarizer_model"
    key = key_of(call.tenant.scope, Session, name)
    return _Trouble.read(await call.tenant.residents.store.backlogs.trouble(key)).reason


def start_if_due(call: Call, session: Session) -> None:
    if progress.may_have_backlog(session):
        start(call.tenant, session.name)


def start(tenant: Tenant, name: str) -> None:
    if tenant.chat is not None:
        tenant.jobs.start("learning", (tenant.name, name), partial(_keep_up, tenant, name))


async def _keep_up(tenant: Tenant, name: str, turn: Turn) -> None:
    """It ends when the session is not due. The store's list brings it back when it is."""
    backlogs, key = tenant.residents.store.backlogs, key_of(tenant.scope, Session, name)
    goes_on = True
    while goes_on:
        # Two chats of one user that were learned at once would not see each other's cards.
        async with tenant.jobs.alone(await _learner(tenant, name)), turn:
            if (stored := await backlogs.claim(key, _CLAIM_SECONDS)) is None:
                return
            trouble = _Trouble.read(stored)
            try:
                goes_on = await _step(Call(tenant, can_write=True), key, trouble)
            except Overtaken:
                trouble.failures += 1
                goes_on = trouble.failures < _UNUSABLE_REPLIES
                await backlogs.postpone(key, 0 if goes_on else trouble.pause, orjson.dumps(trouble))
            except NotFound:  # it was deleted or erased, or is about to be swept
                return
            except Error as error:
                log.warning(
                    "background learning will be tried again", extra={"reason": error.reason}
                )
                trouble.failures, trouble.reason, goes_on = trouble.failures + 1, str(error), False
                await backlogs.postpone(key, trouble.pause, orjson.dumps(trouble))
            except asyncio.CancelledError:
                with suppress(Error):
                    await backlogs.postpone(key, 0, stored)
                raise


async def _learner(tenant: Tenant, name: str) -> tuple[str, ...]:
    """Whose cards the session makes. A fault in it is left for the step that holds the claim."""
    with suppress(Error):
        async with tenant.residents.open(tenant.scope, Session, name) as session:
            if target := session.notes.learn_into:
                return tenant.name, target, learner_of(name, target)
    return tenant.name, name


async def _step(call: Call, key: Key, trouble: _Trouble) -> bool:
    """Learns one run of passages, and says whether to look for more."""
    backlogs = call.tenant.residents.store.backlogs
    async with call.open(Session, key.name) as session:
        target, is_fork = session.notes.learn_into, bool(session.notes.forked_from)
        if not (unread := await call.run(True, partial(progress.unread, session))):
            await backlogs.dismiss(key)
            return False
        if not is_fork:
            teacher = Teacher(call, target)
            reading = await call.run(True, partial(_next, teacher, session, unread, trouble))
    del session  # the cache may let it go while the model works
    if is_fork:
        return await _inherit(call, key)
    try:
        async with _claimed(backlogs, key, orjson.dumps(trouble)):
            lesson = await teacher.lesson(reading.origin, reading.passages, {}, reading.warnings)
        return await _move_on(call, target, reading, lesson)
    except (UnusableReply, InvalidArgument):  # the second, if its cards cannot be stored
        trouble.unusable += 1
        if trouble.unusable < _UNUSABLE_REPLIES:
            raise
        log.warning("a passage was set aside, since the model's replies to it were of no use")
        return await _move_on(call, target, reading, None)


def _next(teacher: Teacher, session: Session, unread: list[int], trouble: _Trouble) -> Reading:
    """A passage that had an unusable reply takes in no later message, to go down with it."""
    first, last = trouble.passage
    if trouble.unusable and session.positions[unread[0]] == first:
        unread = [index for index in unread if session.positions[index] <= last]
    else:
        trouble.unusable = 0
    reading = learning.session_reading(teacher, session, unread, 1)
    positions = [position for position, _ in reading.messages.values()]
    trouble.passage = positions[0], positions[-1]
    return reading


@asynccontextmanager
async def _claimed(backlogs: Backlogs, key: Key, trouble: bytes) -> AsyncIterator[None]:
    async def renew() -> None:
        while not (await asyncio.wait([ended], timeout=_CLAIM_SECONDS / 3))[0]:
            with suppress(Error):
                await backlogs.postpone(key, _CLAIM_SECONDS, trouble)

    ended = asyncio.get_running_loop().create_future()
    renewing = asyncio.create_task(renew())
    try:
        yield
    finally:
        ended.set_result(None)
        await renewing  # or its last renewal could land after the claim is given up


async def _move_on(call: Call, target: str, reading: Reading, lesson: Lesson | None) -> bool:
    """Stores the cards and the session's progress together. With no lesson, it is set aside."""

    def draft(session: Session) -> Draft:
        reading.check(session)
        ids, waiting = list(reading.messages), progress.unread(session)
        if session.notes.learn_into != target or set(ids) - {session.ids[i] for i in waiting}:
            raise Overtaken
        notes = progress.having_read(session, session.notes, ids)
        if lesson is None:
            notes = replace(notes, set_aside=notes.set_aside + ids)
        else:
            [collection] = others.open(Collection, [target])
            progress.change(lesson.applied(collection, call.tenant.clock()), others)
        return progress.written(session, notes)

    others = call.others()
    await call.write(Session, reading.origin.session, NO_GUARD, draft, others=others, is_slow=True)
    if others.drafts:
        async with call.open(Collection, target, required=False) as collection:
            embedding.start_after_write(call, collection)
    return True


async def _inherit(call: Call, key: Key) -> bool:
    def draft(session: Session) -> Draft | Done:
        if not session.notes.forked_from:
            raise Overtaken
        drafted = forking.inherit(session, call.tenant.clock(), others)
        return drafted or Done(session.head.revision, {"is_waiting": True})

    others = call.others()
    done = await call.write(Session, key.name, NO_GUARD, draft, others=others, is_slow=True)
    if done.result:
        await call.tenant.residents.store.backlogs.postpone(key, _PAUSES[0], b"")
    return not done.result
