"""History and the sources under one budget."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from copy import copy
from functools import partial
from typing import NamedTuple

from ctxsvc.errors import Unavailable, invalid
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.json_messages import JSON_TEXT
from ctxsvc.history.settings import Ask
from ctxsvc.pipeline import steps
from ctxsvc.pipeline.defaults import ASSEMBLE
from ctxsvc.pipeline.job import Job
from ctxsvc.pipeline.sharing import Assembled
from ctxsvc.service import embedding
from ctxsvc.service.additions import Additions, finders_for
from ctxsvc.service.call import Call
from ctxsvc.service.finders.finder import Finder
from ctxsvc.service.history import History, request_of
from ctxsvc.sources.block import Block
from ctxsvc.sources.source import Sources
from ctxsvc.state.resident import NO_GUARD
from ctxsvc.state.sessions import held_block
from ctxsvc.state.sessions.session import Session

_TRIES = 8


class Context(NamedTuple):
    assembled: Assembled
    messages: list[bytes]
    typed: bool


async def assemble(call: Call, history: History | str, ask: Ask, wanted: Additions) -> Context:
    """`history` may be the name of a session."""
    finders = finders_for(call, wanted, history if isinstance(history, str) else "")
    for _ in range(_TRIES):
        context, block = await _attempt(call, history, ask, wanted, finders)
        if not isinstance(history, str) or block is None:
            break
        # Erasure looks for held blocks after it has removed the cards, and may have looked already.
        if await _still_stands([each for each in finders if await each.may_have_changed()], block):
            break
        await call.write(Session, history, NO_GUARD, partial(held_block.drop, text=block.text))
    else:
        raise Unavailable("what the block shows changed during each try; retry")
    if not wanted.read_only:
        for finder in finders:
            await finder.record_use(context.assembled.used[finder.name])
    call.planned(context.assembled.plan)
    return context


async def _attempt(
    call: Call, history: History | str, ask: Ask, wanted: Additions, finders: Sequence[Finder]
) -> tuple[Context, Block | None]:
    """Also gives the block, if a session has just stored it."""
    async with AsyncExitStack() as attempts:
        for finder in finders:
            await attempts.enter_async_context(finder.attempt())
        if isinstance(history, str):
            attempt = partial(_from_session, call, history, ask, wanted, finders)
            return await call.with_models(attempt)
        return await _from_list(call, history, ask, wanted, finders), None


async def _still_stands(finders: Sequence[Finder], block: Block) -> bool:
    for finder in finders:
        if not await finder.still_stands(block):
            return False
    return True


def _check_system(typed: bool, ask: Ask) -> None:
    if typed and not isinstance(ask.settings.system or "", str):
        raise invalid("system", "is not text, which is all that a typed message holds; give text")


async def _from_list(
    call: Call, history: History, ask: Ask, wanted: Additions, finders: Sequence[Finder]
) -> Context:
    typed = history.typed and bool(history.messages)
    _check_system(typed, ask)
    request, selector = request_of(call, history, ask), call.tenant.selector
    read = partial(selector.job, history.messages, request, history.format, ask.settings.model)
    with await call.convert(read) as job:
        job.defaults = ASSEMBLE
        job.shape = JSON_TEXT  # which an empty list does not show
        job.sources, warnings = await call.with_models(
            partial(_searched, wanted, finders, job.conversation, ask)
        )
        done = await call.convert(lambda: steps.run(copy(job)))  # a copy, as it may start over
    return _context(done, typed, warnings)


def _context(job: Job, typed: bool, warnings: list[str]) -> Context:
    assert job.assembled is not None
    job.plan.warnings.extend(warnings)
    return Context(job.assembled, job.output, typed)


async def _from_session(
    call: Call, name: str, asked: Ask, wanted: Additions, finders: Sequence[Finder]
) -> tuple[Context, Block | None]:
    """A block is held only if the session is still as it was when the block was made."""
    names = await call.convert(wanted.names)
    for _ in range(_TRIES):
        lease = call.open(Session, name)
        async with lease as session:
            ask, typed = asked.over(session.notes.settings), session.is_typed
            _check_system(typed, ask)
            await embedding.prepare_selection(call, session, ask)
            conversation = await call.convert(partial(session.conversation, ask.settings))
            sources, warnings = await _searched(wanted, finders, conversation, ask)
            held = held_block.block_of_turn(session, conversation, names)
            reused = held if held and await _still_stands(finders, held) else None
            will_hold = not wanted.read_only
            job, holding = await call.convert(
                partial(held_block.assemble, session, ask, sources, names, reused, will_hold),
            )
            embedding.start_if_lacking(call, session)
            if holding is None or await call.tenant.residents.amend(lease, holding):
                stored = holding and session.notes.held
                return _context(job, typed, warnings), stored.block if stored else None
    raise Unavailable(f"session: another server wrote to {name!r} during each try; retry")


async def _searched(
    wanted: Additions, finders: Sequence[Finder], conversation: Conversation, ask: Ask
) -> tuple[Sources, list[str]]:
    """What each finder has for the request, and any warnings."""
    query = (ask.query or "").strip() or conversation.newest_request
    found, warnings = [], []
    for finder in finders:
        source, problems = await finder.find(conversation, query)
        found.append(source)
        warnings += problems
    return Sources(found, wanted.shares.by_name()), list(dict.fromkeys(warnings))
