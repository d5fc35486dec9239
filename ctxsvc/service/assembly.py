"""History, prompts and cards under one budget."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ctxsvc.assembly import assembler
from ctxsvc.assembly.assembler import Assembled, Sources
from ctxsvc.assembly.context import Shares
from ctxsvc.base import checks
from ctxsvc.base.inline import INLINE_BYTES, is_bulky
from ctxsvc.errors import NotFound, Unavailable, invalid
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.plan import JSON_TEXT
from ctxsvc.history.settings import Ask
from ctxsvc.history.strategies import may_call_model
from ctxsvc.prompts.matcher import Query
from ctxsvc.service import cards, prompts
from ctxsvc.service.call import Call
from ctxsvc.service.history import History, request_of
from ctxsvc.state.cards import reads, writes
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.resident import Draft, Guard
from ctxsvc.state.sessions import held_block
from ctxsvc.state.sessions.session import Session

_TRIES = 8


@dataclass(kw_only=True, slots=True)
class Additions:
    """What a caller wants beside the history. An empty name asks for none of that kind."""

    tags: Query
    library: str = ""
    collection: str = ""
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
    shelf = (await prompts.shelf_of(call, wanted.library))[0] if wanted.library else None
    sources = Sources(shelf=shelf, tags=wanted.tags, cards=None, shares=wanted.shares)
    with prompts.using(call, wanted.library, shelf):
        if isinstance(history, str):
            attempt = partial(_from_session, call, history, ask, wanted, sources)
            context = await call.with_models(attempt)
        else:
            context = await _from_list(call, history, ask, wanted, sources)
    if context.assembled.cards and not wanted.read_only:
        await _record_use(call, wanted, context.assembled.cards)
    return context


def _check(call: Call, wanted: Additions) -> None:
    if not wanted.read_only:
        call.require_write()
    if wanted.request_id:
        checks.name("request_id", wanted.request_id)
    checks.real("dwell", wanted.dwell, least=0)
    if wanted.tags.tags and not wanted.library:
        raise invalid("tags", "have no library to match; name one")
    if wanted.collection:
        checks.whole("max_cards", wanted.max_cards, most=cards.MOST_HITS)


def _check_system(typed: bool, ask: Ask) -> None:
    if typed and not isinstance(ask.settings.system or "", str):
        raise invalid("system", "is not text, which is all that a typed message holds; give text")


async def _from_list(
    call: Call, history: History, ask: Ask, wanted: Additions, sources: Sources
) -> Context:
    typed = history.typed and bool(history.messages)
    _check_system(typed, ask)
    request, reader = request_of(call, history, ask), call.tenant.selector.reader
    loan = await call.convert(
        partial(reader.borrow, history.messages, history.format, ask.settings.model, request.tools)
    )
    conversation = loan.conversation
    sources, warnings = await call.with_models(
        partial(_with_cards, call, wanted, sources, conversation, ask)
    )

    def work() -> Context:
        done = assembler.assemble(conversation, request, sources)
        done.plan.warnings.extend(warnings)
        return Context(done, done.plan.render(history.messages, JSON_TEXT), typed)

    is_slow = _is_slow(call, sources, conversation) or may_call_model(request, len(conversation))
    context = await call.run(is_slow, work)
    reader.give_back(loan)
    return context


async def _from_session(
    call: Call, name: str, asked: Ask, wanted: Additions, given: Sources
) -> Context:
    """A block is held only if the session is still as it was when the block was made."""
    names = f"{wanted.library}\0{wanted.collection}"
    for _ in range(_TRIES):
        lease = call.open(Session, name)
        async with lease as session:
            ask, typed = asked.over(session.notes.settings), session.is_typed
            _check_system(typed, ask)
            is_slow = session.is_slow_to_plan(ask)
            conversation = await call.run(is_slow, partial(session.conversation, ask.settings))
            sources, warnings = await _with_cards(call, wanted, given, conversation, ask)
            done, messages, holding = await call.run(
                is_slow or _is_slow(call, sources, conversation),
                partial(held_block.assemble, session, ask, sources, names, not wanted.read_only),
            )
            if holding is None or await call.tenant.residents.amend(lease, holding):
                done.plan.warnings.extend(warnings)
                return Context(done, messages, typed)
    raise Unavailable(f"session: another server wrote to {name!r} during each try; retry")


async def _with_cards(
    call: Call, wanted: Additions, sources: Sources, conversation: Conversation, ask: Ask
) -> tuple[Sources, list[str]]:
    """Also gives any warnings."""
    if not wanted.collection:
        return sources, []
    query = (ask.query or "").strip() or conversation.newest_request

    def search() -> tuple[Sources, list[str]]:
        now, limit, warnings = call.tenant.clock(), wanted.max_cards, list[str]()
        rows = reads.search(collection, query, now, limit, warnings, strong_only=True).rows
        found = zip(collection.ids.keys(rows), rows.tolist(), strict=True)
        shown = [(key, *collection.shown(row)) for key, row in found]
        return replace(sources, cards=shown), warnings

    async with call.open(Collection, wanted.collection) as collection:
        return await call.run(reads.is_slow_to_search(collection, query), search)


def _is_slow(call: Call, sources: Sources, conversation: Conversation) -> bool:
    if call.is_large or is_bulky(len(sources.cards or ()), 0):
        return True
    if (shelf := sources.shelf) is None:
        return False
    is_new = conversation.format not in shelf.sizes
    is_large = shelf.matcher.always_bytes > INLINE_BYTES
    return is_new or is_large or prompts.is_slow_to_match(shelf, sources.tags)


async def _record_use(call: Call, wanted: Additions, ids: list[str]) -> None:
    def draft(collection: Collection) -> Draft:
        # A held block may name cards that have since been deleted.
        present = [key for key in ids if collection.row_of(key) >= 0]
        return writes.record_access(collection, present, wanted.dwell, call.tenant.clock())

    with suppress(NotFound):
        await call.write(Collection, wanted.collection, Guard(wanted.request_id or None), draft)
