"""How far a session's messages have been learned, and how that changes with them."""

from bisect import bisect_right
from collections.abc import Collection as Among
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ctxsvc.errors import check_limit
from ctxsvc.state.cards import provenance
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.lineage import Lineage
from ctxsvc.state.cards.provenance import SourceFilter
from ctxsvc.state.others import Others
from ctxsvc.state.resident import Draft
from ctxsvc.state.sessions.notes import Notes
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.store import Backlog

_MOST_COLLECTIONS = 256  # an edit opens them all
_LOOKED_AT = 256  # of the newest messages. The store's list of backlogs finds any before them.


def unread(session: Session, notes: Notes | None = None) -> list[int]:
    """The user's messages that wait to be learned, ascending. `notes` may be ones still to come."""
    notes = notes or session.notes
    if not notes.learning_into:
        return []
    first = bisect_right(session.positions, notes.learned_through)
    edited = sorted(session.index_of[key] for key in notes.edited)
    return edited + session.users_among(range(first, len(session.ids)))


def may_have_backlog(session: Session) -> bool:
    """Quick, since it is asked after every write."""
    notes, size = session.notes, len(session.ids)
    if not notes.learning_into:
        return False
    first = bisect_right(session.positions, notes.learned_through)
    return bool(notes.edited or session.users_among(range(max(first, size - _LOOKED_AT), size)))


def learned_through(session: Session) -> str:
    """The id of the last message that has nothing unlearned at or before it."""
    notes = session.notes
    passed_over = (session.index_of[key] for key in (*notes.edited, *notes.set_aside))
    first = min([bisect_right(session.positions, notes.learned_through), *passed_over])
    return session.ids[first - 1] if first else ""


def learned_into(notes: Notes) -> list[str]:
    """The collections that may hold cards from the session. Format 2 did not list them."""
    current = [notes.learn_into] if notes.learned_through else []
    return list(dict.fromkeys(notes.learned_into + current))


def having_taught(notes: Notes, collections: Iterable[str]) -> Notes:
    names = list(dict.fromkeys([*learned_into(notes), *collections]))
    mend = "learn from a list of its messages instead"
    check_limit("session", len(names), _MOST_COLLECTIONS, "collections that it has taught", mend)
    return replace(notes, learned_into=names)


def aimed_at(notes: Notes, collection: str) -> Notes:
    """No collection is a pause. The same one goes on, and tries again what was set aside."""
    if not collection:
        return replace(notes, is_paused=bool(notes.learn_into))
    if collection != notes.learn_into:
        return starting_over(notes, collection)
    return replace(notes, edited=notes.edited + notes.set_aside, set_aside=[], is_paused=False)


def starting_over(notes: Notes, collection: str) -> Notes:
    afresh = replace(notes, learned_through=0, edited=[], set_aside=[], forked_from="")
    return replace(afresh, learn_into=collection, is_paused=False, learned_into=learned_into(notes))


def having_read(session: Session, notes: Notes, ids: Sequence[str]) -> Notes:
    """The notes once those unread messages are done with."""
    through = max(notes.learned_through, *(session.positions[session.index_of[key]] for key in ids))
    behind = (index for index in unread(session, notes) if session.positions[index] <= through)
    done = set(ids)
    edited = [key for index in behind if (key := session.ids[index]) not in done]
    return replace(notes, learned_through=through, edited=edited)


def written(session: Session, notes: Notes) -> Draft:
    """For notes that change the backlog, with the messages as they are."""
    backlog = Backlog(len(unread(session, notes)), len(notes.set_aside), starts_afresh=True)
    return Draft("updated", [notes.item()], backlog=backlog)


def backlog_after_append(session: Session, said: int) -> Backlog | None:
    """`said` counts the user's messages among the new."""
    if not (said and session.notes.learning_into):
        return None
    return Backlog(len(unread(session)) + said, len(session.notes.set_aside))


def after_change(
    session: Session, notes: Notes, changed: Among[str], said_anew: Among[str] = ()
) -> tuple[Notes, Backlog | None]:
    """Once those messages are edited or gone. `said_anew` are those that are now a user's."""
    if not notes.learn_into:
        return notes, None
    waiting = {session.ids[index] for index in unread(session, notes)}.difference(changed)
    edited = [key for key in notes.edited if key not in changed]
    edited += [
        k for k in said_anew if session.positions[session.index_of[k]] <= notes.learned_through
    ]
    set_aside = [key for key in notes.set_aside if key not in changed]
    backlog = Backlog(0 if notes.is_paused else len(waiting) + len(said_anew), len(set_aside))
    return replace(notes, edited=edited, set_aside=set_aside), backlog


def _as_sources(session: Session, indexes: Sequence[int]) -> SourceFilter:
    times = {session.ids[index]: session.time(index) for index in indexes}
    return provenance.from_messages(session.name, times)


def retract(session: Session, indexes: Sequence[int], now: float, others: Others) -> None:
    """Takes back, in the same write, what was learned from those messages.

    A fork's copy of one keeps its cards, unless that fork has been deleted or has expired.
    """
    if not ((names := learned_into(session.notes)) and (said := session.users_among(indexes))):
        return
    own = _as_sources(session, said)
    for collection in others.open(Collection, names):
        copies = provenance.copies(collection, own)
        forks = others.open(Session, {each.session for each in copies} - {session.name})
        live = {fork.name: fork for fork in forks if fork.head.exists(now)}
        dead = {c for c in copies if c.session not in live or live[c.session].row_of(c.message) < 0}
        provenance.retract(lineage := Lineage(collection), own, dead)
        change(lineage, others)


def share(session: Session, indexes: Sequence[int], fork: str, others: Others) -> None:
    """Makes the fork's copies of those messages sources of what was learned from them."""
    copied = _as_sources(session, indexes)
    for lineage in map(Lineage, others.open(Collection, learned_into(session.notes))):
        provenance.copy_sources(lineage, copied, fork)
        change(lineage, others)


def change(lineage: Lineage, others: Others) -> None:
    if lineage.has_changes:
        others.change(lineage.collection, lineage.draft())
