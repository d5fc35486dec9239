"""Assembly for a session: which block it holds, and what a change of block does to thinking."""

import time
from dataclasses import dataclass, replace

from ctxsvc.assembly.assembler import Assembler, Sources, block_place
from ctxsvc.assembly.block import Block
from ctxsvc.assembly.context import TokenAccount
from ctxsvc.base import jsontext
from ctxsvc.history import planner
from ctxsvc.history.conversation.conversation import Conversation, last_before
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.history.settings import Settings
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.sessions.session import Held, Session, system_checksum


@dataclass(slots=True)
class Assembled:
    assembler: Assembler
    plan: Plan
    block: Block
    account: TokenAccount
    messages: list[bytes]
    unchanged_prefix: int
    to_hold: tuple[Held, int] | None = None  # with the session's new stale_before


def newest_request(conversation: Conversation) -> str:
    return conversation.entries[conversation.requests[-1]].text if conversation.requests else ""


def _previous_request(conversation: Conversation) -> int:
    """How many messages there were when the model last replied."""
    latest = last_before(conversation.replies, len(conversation))
    return max(0, last_before(conversation.turns, latest + 1))


def _finished(
    assembler: Assembler, plan: Plan, block: Block, tokens: int, messages: list[bytes]
) -> Assembled:
    account = assembler.finish(plan, block, tokens)
    unchanged = planner.position_of(plan, plan.unchanged_before)
    for position, message in assembler.additions(plan, block):
        messages.insert(position, jsontext.dumps(message))
        unchanged += position < unchanged
    return Assembled(assembler, plan, block, account, messages, unchanged)


def _run_unheld(assembler: Assembler, conversation: Conversation) -> tuple[Plan, Block, int]:
    """With no record of the block that the last request had, it counts as changed."""
    assembler.ask.stale_before = len(conversation)
    plan, block, tokens = assembler.run()
    earlier_place = block_place(conversation, _previous_request(conversation))
    changed_at = 0 if conversation.thinkers else min(earlier_place, block.place)
    plan.unchanged_before = min(plan.unchanged_before, changed_at)
    return plan, block, tokens


def assemble_list(
    conversation: Conversation, given: list[bytes], ask: Ask, sources: Sources
) -> Assembled:
    assembler, format = Assembler(conversation, ask, sources), conversation.format
    plan, block, tokens = (
        _run_unheld(assembler, conversation) if sources.can_make_block else assembler.run()
    )
    messages = planner.render(
        plan,
        format,
        given,
        lambda index, edit: jsontext.dumps(format.edit(jsontext.loads(given[index]), edit)),
        jsontext.dumps,
    )
    return _finished(assembler, plan, block, tokens, messages)


def assemble_session(
    session: Session, settings: Settings, ask: Ask, sources: Sources, names: str, will_hold: bool
) -> Assembled:
    """`names` says which library and collection the sources came from."""
    started = time.thread_time()
    conversation = session.conversation(settings)
    assembler = Assembler(conversation, ask, sources)
    request = session.ids[conversation.requests[-1]] if conversation.requests else ""
    # Before its first Assemble, a session was sent with no block and no priority-10 prompts.
    earlier = session.notes.held or Held(None, "", system_checksum(ask), Block())
    is_held = (earlier.request, earlier.sources) == (request, names)
    to_hold = None
    if sources.can_make_block and not (is_held or will_hold):
        plan, block, tokens = _run_unheld(assembler, conversation)
    else:
        reused = replace(earlier.block, place=assembler.place) if is_held else None
        plan, block, tokens = assembler.run(reused, will_hold)
        held = Held(request, names, system_checksum(assembler.ask), block)
        plan, changed_at = _settle_thinking(assembler, conversation, plan, earlier, held)
        plan.unchanged_before = min(plan.unchanged_before, changed_at)
        if will_hold and held != earlier:
            held = replace(held, changed_at=changed_at, made_at=len(conversation))
            to_hold = held, assembler.ask.stale_before
    done = _finished(assembler, plan, block, tokens, session.render(plan, conversation.format))
    done.to_hold = to_hold
    session.planned(settings, ask, started)
    return done


def _settle_thinking(
    assembler: Assembler, conversation: Conversation, plan: Plan, earlier: Held, held: Held
) -> tuple[Plan, int]:
    """Strips thinking that a change leaves stale. Also gives the first message it disturbs."""
    size, thinkers, old, new = len(conversation), conversation.thinkers, earlier.block, held.block
    changed_at, stale_before = size, assembler.ask.stale_before
    if earlier.system != held.system:
        changed_at = 0
    elif old.text != new.text or (old.text and old.place != new.place):
        changed_at = min(block.place for block in (old, new) if block.text)
    if thinkers and not thinkers.isdisjoint(range(changed_at, size)):
        plan = assembler.without_thinking(plan)
        first = next((index for index in range(stale_before, size) if index in thinkers), size)
        # A reply that is emptied takes the system messages before it along.
        changed_at = min(changed_at, last_before(conversation.others, first) + 1)
    previous = _previous_request(conversation)
    if earlier.made_at > previous:  # no reply has seen that change yet
        changed_at = min(changed_at, earlier.changed_at)
    # Stale thinking stays while its tool round is open, and so goes a request later than the rest.
    was_open = conversation.open_reply(previous)
    if 0 <= was_open < assembler.ask.stale_before and was_open != conversation.open_reply(size):
        changed_at = min(changed_at, was_open)
    return plan, changed_at


def hold(session: Session, held: Held, stale_before: int) -> Draft | Done:
    stale_before = min(len(session.ids), max(stale_before, session.notes.stale_before))
    notes = replace(session.notes, held=held, stale_before=stale_before)
    return (
        Done(session.head.revision, {})
        if notes == session.notes
        else Draft("updated", [notes.item()])
    )
