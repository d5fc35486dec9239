"""Assembly for a session: which block it holds, and what a change of block does to thinking."""

import time
import zlib
from dataclasses import dataclass, replace

from ctxsvc import jsontext
from ctxsvc.assembly.assemble import Assembler, Sources
from ctxsvc.assembly.block import Block
from ctxsvc.assembly.context import TokenAccount
from ctxsvc.history import planner
from ctxsvc.history.conversation import Conversation, last_before
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.history.settings import Settings
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.session import Held, Session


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


def _finished(
    assembler: Assembler, plan: Plan, block: Block, tokens: int, messages: list[bytes]
) -> Assembled:
    account = assembler.finish(plan, block, tokens)
    unchanged = planner.position_of(plan, plan.unchanged_before)
    for position, message in assembler.additions(plan, block):
        messages.insert(position, jsontext.dumps(message))
        unchanged += position < unchanged
    return Assembled(assembler, plan, block, account, messages, unchanged)


def assemble_list(
    conversation: Conversation, given: list[bytes], ask: Ask, sources: Sources
) -> Assembled:
    """With no memory of the last call, the block counts as changed."""
    has_sources = sources.shelf is not None or sources.cards is not None
    if has_sources:
        ask.stale_before = len(given)
    assembler, format = Assembler(conversation, ask, sources), conversation.format
    plan, block, tokens = assembler.run()
    if has_sources:
        earlier_block = max(0, last_before(conversation.requests, block.place))
        plan.unchanged_before = (
            0 if conversation.thinkers else min(plan.unchanged_before, earlier_block)
        )
    messages = planner.render(
        plan,
        format,
        given,
        lambda index, edit: jsontext.dumps(format.edit(jsontext.loads(given[index]), edit)),
        jsontext.dumps,
    )
    return _finished(assembler, plan, block, tokens, messages)


def held_block(session: Session, conversation: Conversation, names: str) -> Block | None:
    held = session.notes.held
    if held and (held.request, held.sources) == (_request_id(session, conversation), names):
        return held.block
    return None


def _request_id(session: Session, conversation: Conversation) -> str:
    return session.ids[conversation.requests[-1]] if conversation.requests else ""


def assemble_session(
    session: Session, settings: Settings, ask: Ask, sources: Sources, names: str, will_hold: bool
) -> Assembled:
    """`names` says which library and collection the sources came from."""
    started = time.perf_counter()
    conversation, earlier = session.conversation(settings), session.notes.held
    assembler = Assembler(conversation, ask, sources)
    reused = held_block(session, conversation, names)
    plan, block, tokens = assembler.run(
        reused and replace(reused, place=assembler.place), will_hold
    )
    system = zlib.crc32(jsontext.dumps([assembler.ask.system, ask.tools]))
    old = earlier.block if earlier else Block()
    changed_at = len(conversation)
    if (old.text, old.text and old.place) != (block.text, block.text and block.place):
        changed_at = min(each.place for each in (old, block) if each.text)
    if earlier and earlier.system != system:
        changed_at = 0
    # A block that is not held leaves no record, so the next reply's thinking could not be judged.
    is_unrecorded = bool(block.text) and not will_hold and reused is None
    if is_unrecorded or max(conversation.thinkers, default=-1) >= changed_at:
        plan = assembler.without_thinking(plan)
        changed_at = min(changed_at, min(conversation.thinkers, default=changed_at))
    plan.unchanged_before = min(plan.unchanged_before, changed_at)
    done = _finished(assembler, plan, block, tokens, session.render(plan, conversation.format))
    held = Held(_request_id(session, conversation), names, system, block)
    if will_hold and held != earlier:
        done.to_hold = held, assembler.ask.stale_before
    session.planned(settings, ask, started)
    return done


def hold(session: Session, held: Held, stale_before: int) -> Draft | Done:
    stale_before = min(len(session.ids), max(stale_before, session.notes.stale_before))
    notes = replace(session.notes, held=held, stale_before=stale_before)
    return (
        Done(session.head.revision, {})
        if notes == session.notes
        else Draft("updated", [notes.item()])
    )
