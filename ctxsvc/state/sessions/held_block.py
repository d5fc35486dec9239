"""Assembly for a session, which holds its block unchanged until its next request."""

import time
from bisect import bisect_left
from dataclasses import replace

from ctxsvc.assembly.block import Block
from ctxsvc.assembly.sources import Sources
from ctxsvc.history import prefix
from ctxsvc.history.choice import Change
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.plan import Plan
from ctxsvc.history.settings import Ask
from ctxsvc.pipeline.sharing import Assembled, Assembler
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.sessions.notes import Held, system_checksum
from ctxsvc.state.sessions.session import Session


def block_of_turn(session: Session, conversation: Conversation, names: str) -> Block | None:
    """The one that is held for the newest request, from the sources that `names` names."""
    held = session.notes.held
    is_current = held and (held.request, held.sources) == (_request(session, conversation), names)
    return held.block if held and is_current else None


def _request(session: Session, conversation: Conversation) -> str:
    return session.ids[conversation.requests[-1]] if conversation.requests else ""


def assemble(
    session: Session, ask: Ask, sources: Sources, names: str, reused: Block | None, will_hold: bool
) -> tuple[Assembled, list[bytes], Draft | None]:
    """`reused` is the `block_of_turn`, if all that it shows still stands.

    The draft holds the block, and is good only for the session as it is now.
    """
    started = time.thread_time()
    conversation, request = session.prepared(ask)
    assembler = Assembler(conversation, request, sources)
    # Before its first Assemble, a session was sent with no block and no priority-10 prompts.
    earlier = session.notes.held or Held(None, "", system_checksum(request), Block(), 0)
    was_cut = earlier.cut_for == assembler.reserve > 0 and earlier.made_at <= len(conversation)
    to_hold = None
    if sources.can_make_block and not (reused or will_hold):
        plan, block, tokens = assembler.run_unheld(was_cut)
        if earlier.cut_for and earlier.cut_for != assembler.cut_for:
            plan = plan.changed_from(0)
    else:
        if reused is not None:
            is_complete = assembler.has_every_always_card(reused)
            reused = replace(reused, place=assembler.place) if is_complete else None
        plan, block, tokens = assembler.run(reused, will_hold, was_cut)
        system = system_checksum(assembler.request)
        held = Held(_request(session, conversation), names, system, block, assembler.cut_for)
        is_unknown = sources.can_make_block and _has_unheld_thinking(conversation, earlier)
        first = 0 if is_unknown else _first_difference(conversation, earlier, held)
        plan, changed_at = _after_change(assembler, conversation, plan, earlier, first)
        if will_hold and held != earlier:
            held = replace(held, changed_at=changed_at, made_at=len(conversation))
            to_hold = _holding(session, held, assembler.request.stale_before)
    done = assembler.finish(plan, block, tokens)
    messages = session.render(done.plan)
    session.planned(ask, started)
    return done, messages, to_hold


def drop(session: Session, text: str) -> Draft | Done:
    """Takes a block of that text out of the store. Thinking that was signed over it goes too."""
    held = session.notes.held
    draft = held and held.block.text == text and _holding(session, None, len(session.ids))
    return draft or Done(session.head.revision, {})


def _has_unheld_thinking(conversation: Conversation, earlier: Held) -> bool:
    """Whether a later turn has thinking, which was signed over a block that was not stored."""
    later = bisect_left(conversation.requests, earlier.made_at)
    return later < len(conversation.requests) and prefix.has_thinking_from(
        conversation, conversation.requests[later]
    )


def _after_change(
    assembler: Assembler, conversation: Conversation, plan: Plan, earlier: Held, first: int
) -> tuple[Plan, int]:
    """The plan once the request differs from `first` on, and the first message that disturbs."""
    size = len(conversation)
    if prefix.has_thinking_from(conversation, first):
        first = min(first, prefix.first_stripped(conversation, assembler.request.stale_before))
        plan = assembler.without_thinking(plan)
    changes = Change(first, size), Change(earlier.changed_at, earlier.made_at)
    first = prefix.first_unseen(conversation, changes, assembler.request.stale_before)
    return plan.changed_from(first), first


def _first_difference(conversation: Conversation, earlier: Held, held: Held) -> int:
    old, new = earlier.block, held.block
    if earlier.system != held.system:
        return 0
    places = [len(conversation)]
    if earlier.cut_for != held.cut_for:
        places.append(conversation.after_leading_system)
    if old.text != new.text or old.place != new.place:
        places += [block.place for block in (old, new) if block.text]
    return min(places)


def _holding(session: Session, held: Held | None, stale_before: int) -> Draft | None:
    stale_before = min(len(session.ids), max(stale_before, session.notes.stale_before))
    notes = replace(session.notes, held=held, stale_before=stale_before)
    return None if notes == session.notes else Draft("updated", [notes.item()])
