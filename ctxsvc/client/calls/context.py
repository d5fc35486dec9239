"""Calls that span history, prompts and cards."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from ctxsvc.adapters.providers.values import as_messages
from ctxsvc.base import checks
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.client import exchange
from ctxsvc.client.calls.collections import Where, where_json
from ctxsvc.client.calls.history import like_given, write_history
from ctxsvc.client.calls.prompts import tag_query
from ctxsvc.client.exchange import Exchange, Handle, request_id_or_new, unary
from ctxsvc.client.results import Erased, from_reply
from ctxsvc.errors import invalid
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.options import OptionsLike
from ctxsvc.history.selection import Summary
from ctxsvc.history.settings import checked_cold_at, checked_settings
from ctxsvc.prompts.query import PathLike
from ctxsvc.sources.context import Context, Shares, TokenAccount
from ctxsvc.sources.passages import Passage
from ctxsvc.v1 import context_pb2
from ctxsvc.wire import messages as wire
from ctxsvc.wire import selection
from ctxsvc.wire.settings import write_settings


def assemble(
    self: Handle,
    messages: Iterable[Any] | None = None,
    *,
    session: str | None = None,
    max_tokens: int | None = None,
    query: str | None = None,
    library: str | None = None,
    tags: Iterable[str] = (),
    match_request: bool = False,
    paths: Iterable[PathLike] = (),
    names: Iterable[str] = (),
    cards: str | Iterable[str] | None = None,
    where: Where = None,
    missing_ok: bool = False,
    past: str | None = None,
    passages: Iterable[Passage] | None = None,
    strategy: str | None = None,
    options: OptionsLike = None,
    format: str | None = None,
    model: str | None = None,
    system: Any = None,
    tools: Any = None,
    reserve_tokens: int | None = None,
    pin: Iterable[int] = (),
    summary: Summary | None = None,
    whole_words: bool = False,
    chapters: bool = False,
    exclude: Iterable[str] = (),
    max_cards: int = 16,
    shares: Shares | None = None,
    dwell: float = 0.1,
    read_only: bool = False,
    request_id: str | None = None,
    explain: bool = False,
    cache_breakpoints: bool | None = None,
    calibration: Calibration | None = None,
    save: str | None = None,
    cold_at: Iterable[int] = (),
) -> Exchange[Context]:
    """Puts history, prompts and cards under one budget, as a request that is ready to send.

    The arguments that `select` and `match_prompts` also take mean the same here.

    Args:
        messages: The history, unless it is in a `session`, whose defaults then apply.
        library: Its priority-10 prompts join the system text, and matches of `tags` the block.
        match_request: Prompts are also matched to `query`, or else to the newest request.
        cards: A collection or several, searched by `query` or else by the newest request.
        where: Only cards with this metadata, as in a collection's `search`.
        missing_ok: A collection that does not exist counts as empty.
        past: A prefix, as in `search_sessions`. Matches in the other sessions under it are quoted.
        passages: From your own retriever. Give an empty list on a turn that has none.
        shares: How the parts that were asked for divide the free room.
        dwell: Added to each card that is used, along with one access.
        read_only: Records no access, and holds no block in the session.
    """
    if (messages is None) == (session is None):
        raise invalid("messages", "and session are both given or both missing; give one of them")
    collections = [] if cards is None else exchange.names("cards", cards)
    request = context_pb2.AssembleRequest(
        session=None if session is None else checks.name("session", session),
        query=checks.optional_text("query", query),
        library=None if library is None else checks.name("library", library),
        tags=tag_query(tags, whole_words, chapters, exclude, None, paths, names),
        match_request=bool(match_request),
        collection=collections[0] if collections else None,
        collections=collections[1:],
        where_json=where_json(where),
        past=None if past is None else checks.name("past", past),
        passages=[
            asdict(checks.instance("passages", each, Passage))
            for each in checks.listed("passages", () if passages is None else passages)
        ],
        expects_passages=passages is not None,
        missing_ok=bool(missing_ok),
        max_cards=checks.whole("max_cards", max_cards),
        dwell=checks.real("dwell", dwell),
        read_only=bool(read_only),
        request_id=request_id_or_new(request_id),
        explain=bool(explain),
        cold_at=checked_cold_at(cold_at),
    )
    if shares is not None:
        request.shares.CopyFrom(
            context_pb2.Shares(**asdict(checks.instance("shares", shares, Shares)))
        )
    settings = checked_settings(
        max_tokens,
        reserve_tokens,
        strategy,
        options,
        model,
        system,
        tools,
        cache_breakpoints,
        calibration,
        save,
    )
    write_settings(request.settings, settings)
    given = [] if messages is None else as_messages(messages)
    if messages is not None:
        write_history(request, given, format, pin, summary)
    elif format or summary or checks.listed("pin", pin):
        raise invalid("session", "has its own format, pins and summary; leave those arguments out")
    reply = yield from unary("Assemble", request)
    fields = selection.read_fields(reply.selection)
    return Context(
        messages=like_given(
            given, wire.read_messages(reply.selection.messages), reply.selection.format
        ),
        **fields,
        system=wire.read_system(reply.system, DEFAULT_LIMITS) if reply.HasField("system") else None,
        tools=wire.read_tools(reply.tools_json, DEFAULT_LIMITS) if reply.tools_json else None,
        account=from_reply(TokenAccount, reply.account),
        prompts=reply.prompts[:],
        cards=reply.cards[:],
        card_collections=reply.card_collections[:],
        past=reply.past[:],
        past_sessions=reply.past_sessions[:],
        passages=reply.passages[:],
    )


def erase(
    self: Handle, prefix: str, *, exact: bool = False, dry_run: bool = False
) -> Exchange[Erased]:
    """Removes for good every session, collection and library under `prefix`, and the cards that
    other collections learned from those sessions.

    "user-7" takes that name, "user-7/…" and "user-7:…". It is refused if there is a name such as
    "user-7-cards", unless `exact` says to leave those alone. A prefix that ends in a separator
    takes every name that starts with it.
    """
    request = context_pb2.EraseRequest(
        prefix=checks.text("prefix", prefix), exact=bool(exact), dry_run=bool(dry_run)
    )
    reply = yield from unary("Erase", request)
    erased: Erased = from_reply(Erased, reply, cards=dict(sorted(reply.cards.items())))
    return erased
