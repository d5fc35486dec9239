"""Branches a session, so that what was learned from its messages is not learned again."""

from dataclasses import replace

from ctxsvc.errors import invalid
from ctxsvc.state.leases import absent
from ctxsvc.state.others import Others
from ctxsvc.state.resident import Draft
from ctxsvc.state.sessions import progress, writes
from ctxsvc.state.sessions.session import Session, message_item


def fork(target: Session, name: str, at: str, now: float, others: Others) -> Draft:
    """`target` becomes a copy of the session `name`, up to the message `at` or else whole."""
    if name == target.name:
        raise invalid("target", "is the session itself; give the fork another name")
    writes.check_new(target)
    [source] = others.open(Session, [name])
    if not source.head.exists(now):
        raise absent(source, now)
    size = source.find("at", [at])[0] + 1 if at else len(source.ids)
    progress.share(source, range(size), target.name, others)
    notes = source.notes
    if left_out := list(range(size, len(source.ids))):
        notes = writes.notes_after(source, left_out, size)
    notes, backlog = progress.after_change(source, notes, set(source.ids[size:]))
    read = sum(position <= notes.learned_through for position in source.positions[:size])
    notes = replace(
        notes,
        learned_into=progress.learned_into(notes),
        learned_through=target.new_position(read - 1) if read else 0,
        forked_from=name if backlog and backlog.unread else "",
        forked_at=source.head.revision,
        undated_at=source.undated_at,
    )
    records = map(source.record, range(size))
    puts = [
        message_item(
            record.id, target.new_position(place), record.pinned, record.time, record.message
        )
        for place, record in enumerate(records)
    ]
    return Draft("created", [notes.item(), *puts], growth=size, meta=source.meta, backlog=backlog)


def inherit(session: Session, now: float, others: Others) -> Draft | None:
    """For a fork that was made while its origin had messages to learn, which are left to that.

    None while the origin is still at work on them.
    """
    notes = session.notes
    [origin] = others.open(Session, [notes.forked_from])
    shared: dict[str, int] = {}  # the origin's indexes, by id
    is_the_same = origin.head.exists(now) and origin.head.first_revision <= notes.forked_at
    if is_the_same and origin.notes.learning_into == notes.learn_into:
        for own in map(session.record, progress.unread(session)):
            index = origin.row_of(own.id)
            if index >= 0 and origin.record(index)._replace(pinned=own.pinned) == own:
                shared[own.id] = index
    if not set(progress.unread(origin)).isdisjoint(shared.values()):
        return None
    if shared:
        progress.share(origin, list(shared.values()), session.name, others)
        notes = progress.having_read(session, notes, list(shared))
        set_aside = [key for key in origin.notes.set_aside if key in shared]
        notes = replace(notes, set_aside=notes.set_aside + set_aside)
        notes = progress.having_taught(notes, progress.learned_into(origin.notes))
    return progress.written(session, replace(notes, forked_from=""))
