"""Learns cards from messages or a session.

Nothing is held while the model works. So the cards that it judged, and the messages that it read,
are looked at again in the transaction of the one write, and if they have changed it starts over.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from ctxsvc.errors import LimitExceeded, RevisionConflict
from ctxsvc.memory.card import Card, Learned
from ctxsvc.memory.metadata import Metadata
from ctxsvc.service import embedding
from ctxsvc.service.call import Call
from ctxsvc.service.history import History
from ctxsvc.service.teacher import Teacher
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.lesson import Lesson, Origin, Overtaken
from ctxsvc.state.leases import key_of
from ctxsvc.state.resident import Done, Draft, Guard
from ctxsvc.state.sessions import progress, said
from ctxsvc.state.sessions.said import Passage
from ctxsvc.state.sessions.session import Session

MOST_PASSAGES = 16
_TRIES = 3


class Reading(NamedTuple):
    origin: Origin
    runs: list[list[Passage]]
    warnings: list[str]
    # Of a session: its id and first revision, and the position and bytes of each message read.
    life: tuple[int, int] = (0, 0)
    messages: dict[str, tuple[int, bytes]] = {}  # noqa: RUF012

    @property
    def passages(self) -> list[Passage]:
        return list(chain.from_iterable(self.runs))

    def check(self, session: Session) -> None:
        """Messages may have been added since, but none that was read may have changed."""
        if self.life != (session.head.id, session.head.first_revision):
            raise Overtaken
        for key, seen in self.messages.items():
            index = session.row_of(key)
            if index < 0 or (session.positions[index], session.messages[index]) != seen:
                raise Overtaken


async def learn(
    call: Call,
    name: str,
    guard: Guard,
    history: History | str,
    metadata: Metadata,
    dry_run: bool,
) -> Learned:
    """`history` may be the name of a session."""
    if not dry_run:
        call.require_write()
    teacher, key = Teacher(call, name), key_of(call.tenant.scope, Collection, name)
    # Asked first, so that a retry is not billed by the model again.
    if not dry_run and (done := await call.tenant.residents.earlier_answer(key, guard)):
        return await _learned(call, name, done)
    for _ in range(_TRIES):
        reading = await _read_whole(call, teacher, history)
        lesson = await teacher.lesson(reading.origin, reading.passages, metadata, reading.warnings)
        try:
            if dry_run:
                return await _would_learn(call, name, lesson, reading.warnings)
            return await _learned(call, name, await _store(call, name, guard, lesson, reading))
        except Overtaken:
            await call.tenant.residents.check_unerased(key, call.began)
    raise RevisionConflict(
        f"collection: the cards or the messages were changed during each of {_TRIES} tries, so "
        "nothing was learned; try again once the edits have stopped",
        field="collection",
        revision=await teacher.revision(),
    )


def _runs(
    teacher: Teacher, found: Iterator[Passage], most: int, warnings: list[str]
) -> list[list[Passage]]:
    return list(islice(said.runs(found, teacher.passage_tokens, teacher.count, warnings), most))


def session_reading(
    teacher: Teacher, session: Session, indexes: Sequence[int], most: int
) -> Reading:
    """Of the user's messages at those ascending indexes, as many as make `most` runs."""
    conversation, warnings = session.conversation(session.notes.settings), list[str]()
    wanted = ((index, session.ids[index], session.time(index)) for index in indexes)
    runs = _runs(teacher, said.exchanges(conversation, session.messages, wanted), most, warnings)
    last = session.index_of[runs[-1][-1][-1].id] if len(runs) == most else len(session.ids)
    messages = {
        session.ids[index]: (session.positions[index], session.messages[index])
        for index in indexes
        if index <= last
    }
    origin = Origin(session.name, dict(session.index_of), session.undated_at)
    return Reading(origin, runs, warnings, (session.head.id, session.head.first_revision), messages)


async def _read_whole(call: Call, teacher: Teacher, history: History | str) -> Reading:
    def from_list(history: History) -> Reading:
        reader, messages, warnings = call.tenant.selector.reader, history.messages, list[str]()
        conversation = reader.borrow(messages, history.format, None, None).conversation
        order = {str(index): index for index in range(len(messages))}
        found = said.exchanges(conversation, messages, ((i, key, None) for key, i in order.items()))
        runs = _runs(teacher, found, MOST_PASSAGES + 1, warnings)
        return Reading(Origin("", order, call.tenant.clock()), runs, warnings)

    def from_session(session: Session) -> Reading:
        indexes = session.users_among(range(len(session.ids)))
        return session_reading(teacher, session, indexes, MOST_PASSAGES + 1)

    if isinstance(history, str):
        async with call.open(Session, history) as session:
            reading = await call.run(True, partial(from_session, session))
    else:
        reading = await call.run(True, partial(from_list, history))
    if len(reading.runs) > MOST_PASSAGES:
        raise LimitExceeded(
            f"messages: need more than {MOST_PASSAGES} requests to the model; "
            "give fewer at a time, or set the session's learn_into",
            field="messages",
            limit=MOST_PASSAGES,
        )
    return reading


async def _store(call: Call, name: str, guard: Guard, lesson: Lesson, reading: Reading) -> Done:
    def draft(collection: Collection) -> Draft | Done:
        for session in others.open(Session, filter(None, [reading.origin.session])):
            reading.check(session)
            if name not in progress.learned_into(session.notes):  # so that its edits reach here
                notes = progress.having_taught(session.notes, [name])
                others.change(session, Draft("updated", [notes.item()]))
        lineage = lesson.applied(collection, call.tenant.clock())
        result = lesson.result() | {"warnings": reading.warnings}
        if not lineage.has_changes:
            return Done(collection.head.revision, result)
        drafted = lineage.draft()
        drafted.result = result
        return drafted

    others, embed = call.others(), partial(embedding.start_after_write, call)
    return await call.write(
        Collection, name, guard, draft, others=others, creates=True, is_slow=True, then=embed
    )


async def _learned(call: Call, name: str, done: Done) -> Learned:
    """The log holds only ids, so a retry gets those of the cards that are still there."""

    def cards(field: str) -> list[Card]:
        rows = zip(done.result[field], collection.find(done.result[field]), strict=True)
        return [collection.card(key, row) for key, row in rows if row >= 0]

    async with call.open(Collection, name, required=False) as collection:
        added, replaced = await call.run(True, lambda: (cards("added"), cards("replaced")))
    known, warnings = done.result["known"], done.result["warnings"]
    return Learned(
        revision=done.revision, added=added, replaced=replaced, known=known, warnings=warnings
    )


async def _would_learn(call: Call, name: str, lesson: Lesson, warnings: list[str]) -> Learned:
    def work() -> Learned:
        lineage, ids = lesson.applied(collection, call.tenant.clock()), lesson.result()
        return Learned(
            revision=collection.head.revision,
            added=[lineage.card(key) for key in ids["added"] if key in lineage],
            replaced=[lineage.card(key) for key in ids["replaced"] if key in lineage],
            known=ids["known"],
            warnings=warnings,
        )

    async with call.open(Collection, name, required=False) as collection:
        return await call.run(True, work)
