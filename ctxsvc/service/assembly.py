"""History, prompts and cards under one budget."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ctxsvc.base import checks
from ctxsvc.errors import Unavailable, check_limit, invalid
from ctxsvc.history.conversation.conversation import Conversation, newest
from ctxsvc.history.plan import JSON_TEXT
from ctxsvc.history.settings import Ask
from ctxsvc.pipeline import steps
from ctxsvc.pipeline.job import Job
from ctxsvc.pipeline.sharing import Assembled
from ctxsvc.prompts.matcher import Query
from ctxsvc.service import block_cards, cards, embedding, prompts
from ctxsvc.service.call import Call
from ctxsvc.service.history import History, request_of
from ctxsvc.sources.block import Block
from ctxsvc.sources.context import Shares
from ctxsvc.sources.source import Sources
from ctxsvc.state.resident import NO_GUARD, Guard
from ctxsvc.state.sessions import held_block
from ctxsvc.state.sessions.session import Session

_TRIES = 8
_MOST_COLLECTIONS = 16
_EARLIER_REQUESTS = 16  # whose prompts may stay in the block


@dataclass(kw_only=True, slots=True)
class Additions:
    """What a caller wants beside the history. An empty `library` asks for no prompts."""

    tags: Query
    library: str = ""
    collections: Sequence[str] = ()
    missing_ok: bool = False
    match_request: bool = False
    max_cards: int = 16
    shares: Shares = Shares()  # noqa: RUF009
    dwell: float = 0.1
    read_only: bool = False
    request_id: str = ""


class Context(NamedTuple):
    assembled: Assembled
    messages: list[bytes]
    typed: bool


async def assemble(call: Call, history: History | str, ask: Ask, wanted: Additions) -> Context:
    """`history` may be the name of a session."""
    _check(call, wanted)
    for _ in range(_TRIES):
        context, block = await _attempt(call, history, ask, wanted)
        if not isinstance(history, str) or block is None:
            break
        # Erasure looks for held blocks after it has removed the cards, and may have looked already.
        if await _still_stands(call, wanted, block):
            break
        await call.write(Session, history, NO_GUARD, partial(held_block.drop, text=block.text))
    else:
        raise Unavailable("the block's cards or prompts changed during each try; retry")
    if context.assembled.cards and not wanted.read_only:
        await _record_use(call, wanted, context.assembled)
    call.planned(context.assembled.plan)
    return context


async def _attempt(
    call: Call, history: History | str, ask: Ask, wanted: Additions
) -> tuple[Context, Block | None]:
    """Also gives the block, if a session has just stored it."""
    catalog = (await prompts.catalog_of(call, wanted.library))[0] if wanted.library else None
    sources = Sources(
        catalog=catalog, tags=wanted.tags, max_cards=wanted.max_cards, shares=wanted.shares
    )
    with prompts.using(call, wanted.library, catalog):
        if isinstance(history, str):
            attempt = partial(_from_session, call, history, ask, wanted, sources)
            return await call.with_models(attempt)
        return await _from_list(call, history, ask, wanted, sources), None


async def _still_stands(call: Call, wanted: Additions, block: Block) -> bool:
    if not await prompts.still_stand(call, wanted.library, block):
        return False
    return await block_cards.still_stand(call, wanted.collections, block)


def _check(call: Call, wanted: Additions) -> None:
    if not wanted.read_only:
        call.require_write()
    if wanted.request_id:
        checks.name("request_id", wanted.request_id)
    checks.real("dwell", wanted.dwell, least=0)
    if wanted.tags.tags and not wanted.library:
        raise invalid("tags", "have no library to match; name one")
    if (wanted.match_request or not wanted.tags.is_tags_alone) and not wanted.library:
        raise invalid("library", "is missing, so there are no prompts to match; name one")
    check_limit("collections", len(wanted.collections), _MOST_COLLECTIONS, "names", "give fewer")
    if len(wanted.collections) > 1:
        checks.distinct_names("collections", wanted.collections)
    if wanted.collections:
        checks.whole("max_cards", wanted.max_cards, most=cards.MOST_HITS)


def _check_system(typed: bool, ask: Ask) -> None:
    if typed and not isinstance(ask.settings.system or "", str):
        raise invalid("system", "is not text, which is all that a typed message holds; give text")


async def _from_list(
    call: Call, history: History, ask: Ask, wanted: Additions, sources: Sources
) -> Context:
    typed = history.typed and bool(history.messages)
    _check_system(typed, ask)
    request, selector = request_of(call, history, ask), call.tenant.selector
    read = partial(selector.job, history.messages, request, history.format, ask.settings.model)
    with await call.convert(read) as job:
        job.shape = JSON_TEXT  # which an empty list does not show
        job.sources, warnings = await call.with_models(
            partial(_searched, call, wanted, sources, job.conversation, ask)
        )
        done = await call.convert(lambda: steps.run(copy(job)))  # a copy, as it may start over
    return _context(done, typed, warnings)


def _context(job: Job, typed: bool, warnings: list[str]) -> Context:
    assert job.assembled is not None
    job.plan.warnings.extend(warnings)
    return Context(job.assembled, job.output, typed)


async def _from_session(
    call: Call, name: str, asked: Ask, wanted: Additions, given: Sources
) -> tuple[Context, Block | None]:
    """A block is held only if the session is still as it was when the block was made."""
    names = wanted.library + "\0" + "\0".join(wanted.collections)
    for _ in range(_TRIES):
        lease = call.open(Session, name)
        async with lease as session:
            ask, typed = asked.over(session.notes.settings), session.is_typed
            _check_system(typed, ask)
            await embedding.prepare_selection(call, session, ask)
            conversation = await call.convert(partial(session.conversation, ask.settings))
            sources, warnings = await _searched(call, wanted, given, conversation, ask)
            held = held_block.block_of_turn(session, conversation, names)
            reused = held if held and await _still_stands(call, wanted, held) else None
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
    call: Call, wanted: Additions, sources: Sources, conversation: Conversation, ask: Ask
) -> tuple[Sources, list[str]]:
    """The sources with their prompts ranked and their cards found, and any warnings."""
    query, warnings = (ask.query or "").strip() or conversation.newest_request, list[str]()
    if sources.catalog is not None:
        tags, requests = sources.tags, {}
        if wanted.match_request:
            tags = replace(tags, request=tags.request or query)
            requests = _earlier_requests(conversation)
        tags, earlier = await prompts.ready_with_earlier(call, sources.catalog, tags, requests)
        sources = replace(sources, tags=tags, earlier=earlier)
        warnings += sources.tags.warnings
    if wanted.collections:
        shown, problems = await block_cards.find(
            call, wanted.collections, query, wanted.max_cards, wanted.missing_ok
        )
        sources = replace(sources, cards=shown)
        warnings += problems
    return sources, list(dict.fromkeys(warnings))


def _earlier_requests(conversation: Conversation) -> dict[int, str]:
    """Their texts by index, newest first."""
    indexes = newest(conversation.requests, _EARLIER_REQUESTS + 1)[:-1]
    return {index: conversation.entries[index].text for index in reversed(indexes)}


async def _record_use(call: Call, wanted: Additions, used: Assembled) -> None:
    guard = Guard(wanted.request_id or None)
    matched = used.cards[: len(used.cards) - used.filler]
    for place, name in enumerate(wanted.collections):
        from_here = zip(matched, used.card_sources, strict=False)
        if ids := [key for key, source in from_here if source == place]:
            await block_cards.record_use(call, name, guard, ids, wanted.dwell)
