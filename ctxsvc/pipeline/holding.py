"""The block of prompts and cards, which a session holds unchanged until its next request."""

from bisect import bisect_left
from dataclasses import replace

from ctxsvc.history import prefix
from ctxsvc.history.choice import Change
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.plan import Plan
from ctxsvc.pipeline.held import Held, Turn, system_checksum
from ctxsvc.pipeline.job import Job
from ctxsvc.pipeline.sharing import Assembler
from ctxsvc.sources.block import Block


def open_sources(job: Job) -> None:
    if job.sources is not None:
        job.assembler = Assembler(job.conversation, job.request, job.sources)


def share_room(job: Job) -> Plan:
    """The history, chosen together with the block, since each may lend the other room."""
    assembler, sources = job.assembler, job.sources
    assert assembler and sources
    if job.turn is not None:
        plan, block, tokens = _in_session(job, job.turn, assembler, sources.can_make_block)
    else:
        plan, block, tokens = assembler.run_unheld() if sources.can_make_block else assembler.run()
    job.request, job.block = assembler.request, (block, tokens)
    return plan


def add_block(job: Job) -> None:
    if job.assembler and job.block:
        if job.sources and job.sources.can_make_block:
            job.plan = job.plan._replace(has_block=bool(job.block[0].text))
        job.assembled = job.assembler.finish(job.plan, *job.block)
        job.plan = job.assembled.plan


def _in_session(
    job: Job, turn: Turn, assembler: Assembler, can_make_block: bool
) -> tuple[Plan, Block, int]:
    conversation, reused = job.conversation, turn.reused
    # Before its first Assemble, a session was sent with no block and no priority-10 prompts.
    earlier = turn.earlier or Held(None, "", system_checksum(job.request), Block(), 0)
    was_cut = earlier.cut_for == assembler.reserve > 0 and earlier.made_at <= len(conversation)
    if can_make_block and not (reused or turn.will_hold):
        plan, block, tokens = assembler.run_unheld(was_cut)
        has_moved = earlier.cut_for and earlier.cut_for != assembler.cut_for
        return plan.changed_from(0) if has_moved else plan, block, tokens
    if reused is not None:
        is_complete = assembler.has_every_always_card(reused)
        reused = replace(reused, place=assembler.place) if is_complete else None
    plan, block, tokens = assembler.run(reused, turn.will_hold, was_cut)
    system = system_checksum(assembler.request)
    held = Held(turn.request, turn.sources, system, block, assembler.cut_for)
    is_unknown = can_make_block and _has_unheld_thinking(conversation, earlier)
    first = 0 if is_unknown else _first_difference(conversation, earlier, held)
    plan, changed_at = _after_change(assembler, conversation, plan, earlier, first)
    if turn.will_hold and held != earlier:
        job.to_hold = replace(held, changed_at=changed_at, made_at=len(conversation))
    return plan, block, tokens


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
