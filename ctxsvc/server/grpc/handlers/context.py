"""ContextService."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ctxsvc.assembly.assembler import Sources
from ctxsvc.assembly.block import ShownCard
from ctxsvc.assembly.context import Shares, TokenAccount
from ctxsvc.base import checks
from ctxsvc.errors import NotFound, invalid
from ctxsvc.server.app import Call
from ctxsvc.server.grpc.handlers import history, prompts
from ctxsvc.server.grpc.handlers.registry import serves
from ctxsvc.state.cards import reads as card_reads
from ctxsvc.state.cards import writes as card_writes
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.resident import NO_GUARD, Draft, Guard
from ctxsvc.state.sessions import held_block as assembling
from ctxsvc.state.sessions.held_block import Assembled
from ctxsvc.state.sessions.session import Session
from ctxsvc.v1 import context_pb2 as pb
from ctxsvc.wire import messages, selection
from ctxsvc.wire.prompts import read_query
from ctxsvc.wire.rpcs import set_fields

_DEFAULT_SHARES = Shares()
_DEFAULT_CARDS = 16
_DEFAULT_DWELL = 0.1


async def _with_cards(
    call: Call, request: pb.AssembleRequest, sources: Sources, query: str, warnings: list[str]
) -> Sources:
    if not request.collection:
        return sources
    limit = request.max_cards if request.HasField("max_cards") else _DEFAULT_CARDS
    checks.whole("max_cards", limit, most=10_000)

    def search() -> list[ShownCard]:
        now = call.app.clock()
        rows = card_reads.search(collection, query, now, limit, warnings, strong_only=True).rows
        found = zip(collection.ids.keys(rows), rows.tolist(), strict=True)
        return [(key, *collection.shown(row)) for key, row in found]

    async with call.app.residents.open(call.scope, Collection, request.collection) as collection:
        is_slow = card_reads.is_slow_to_search(collection, query)
        return replace(sources, cards=await call.app.workers.run(is_slow, search))


def _is_slow(call: Call, sources: Sources, format: Any) -> bool:
    if call.is_large or sum(len(text) for _, text, _ in sources.cards or ()) > 65_536:
        return True
    if sources.shelf is None:
        return False
    is_large = len(sources.shelf.matcher.prompts) > prompts.INLINE_PROMPTS
    return is_large or sources.tags.chapters or format not in sources.shelf.sizes


async def _from_list(
    call: Call, request: pb.AssembleRequest, sources: Sources, warnings: list[str]
) -> tuple[Assembled, bool]:
    settings, reader = call.tenant.settings(request.settings), call.tenant.selector.reader
    ask, run = history.ask_of(call, settings, request), call.app.workers.run
    given, typed = await run(
        call.is_large, partial(messages.read_transcript, request.messages, call.scope.limits)
    )
    name = messages.format_for(request.format, typed and bool(given))
    loan = await run(call.is_large, partial(reader.borrow, given, name, settings.model, ask.tools))
    conversation = loan.conversation
    query = ask.query or assembling.newest_request(conversation)
    sources = await _with_cards(call, request, sources, query, warnings)
    is_slow = _is_slow(call, sources, conversation.format) or history.may_wait(call, request)
    done = await run(is_slow, partial(assembling.assemble_list, conversation, given, ask, sources))
    reader.give_back(loan)
    return done, typed and bool(given)


async def _from_session(
    call: Call, request: pb.AssembleRequest, sources: Sources, warnings: list[str]
) -> tuple[Assembled, bool]:
    if request.format or request.pin or request.HasField("summary"):
        raise invalid("session", "has its own format, pins and summary; leave those fields unset")
    residents, run = call.app.residents, call.app.workers.run
    overrides, names = (
        call.tenant.settings(request.settings),
        f"{request.library}\0{request.collection}",
    )
    async with residents.open(call.scope, Session, request.session) as session:
        settings = overrides.over(session.notes.settings)
        ask = session.ask(settings, request.query, request.explain)
        is_slow = session.is_slow_to_plan(settings, ask)
        conversation = await run(is_slow, partial(session.conversation, settings))
        query = ask.query or assembling.newest_request(conversation)
        sources = await _with_cards(call, request, sources, query, warnings)
        will_hold = not request.read_only
        done = await run(
            is_slow or _is_slow(call, sources, conversation.format),
            partial(assembling.assemble_session, session, settings, ask, sources, names, will_hold),
        )
        typed = session.is_typed
    if to_hold := done.to_hold:
        await residents.write(
            call.scope, Session, request.session, NO_GUARD, lambda s: assembling.hold(s, *to_hold)
        )
    return done, typed


async def _record_use(
    call: Call, request: pb.AssembleRequest, ids: list[str], dwell: float
) -> None:
    def draft(collection: Collection) -> Draft:
        # A held block may name cards that have since been deleted.
        present = [key for key in ids if collection.row_of(key) >= 0]
        return card_writes.record_access(collection, present, dwell, call.app.clock())

    guard = Guard(request.request_id or None)
    with suppress(NotFound):
        await call.app.residents.write(call.scope, Collection, request.collection, guard, draft)


@serves("Assemble", checks_access=True)
async def assemble(call: Call, request: pb.AssembleRequest) -> pb.AssembleResponse:
    if not request.read_only:
        call.require_write()
    if request.request_id:
        checks.name("request_id", request.request_id)
    dwell = (
        checks.real("dwell", request.dwell, least=0)
        if request.HasField("dwell")
        else _DEFAULT_DWELL
    )
    if request.tags.tags and not request.library:
        raise invalid("tags", "have no library to match; name one")
    sources = Sources(
        shelf=(await prompts.shelf_of(call, request.library))[0] if request.library else None,
        tags=read_query(request.tags, call.scope.limits),
        cards=None,
        shares=Shares(**set_fields(request.shares))
        if request.HasField("shares")
        else _DEFAULT_SHARES,
    )
    warnings: list[str] = []
    start = _from_session if request.HasField("session") else _from_list
    done, typed = await start(call, request, sources, warnings)
    assembler, block = done.assembler, done.block
    if typed and not isinstance(assembler.ask.system or "", str):
        raise invalid("system", "is not text, which is all that a typed message holds; give text")
    if block.cards and not request.read_only:
        await _record_use(call, request, block.cards, dwell)

    account = {name: getattr(done.account, name) for name in TokenAccount.__slots__}
    reply = pb.AssembleResponse(
        account=account, prompts=assembler.always + block.prompts, cards=block.cards
    )
    done.plan.warnings += warnings
    selection.write_plan(reply.selection, done.plan, assembler.format)
    reply.selection.unchanged_prefix = done.unchanged_prefix
    messages.write_transcript(reply.selection.messages, done.messages, typed)
    if assembler.system:
        messages.write_system(reply.system, assembler.system)
    if assembler.ask.tools:
        reply.tools_json = messages.json_text("tools", assembler.ask.tools)
    return reply
