"""`ctxsvc assemble`: history, prompts and cards under one budget."""

import re
from typing import Annotated, Any

from ctxsvc.adapters.files.text import quoted, read_text
from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.cli import options as shared
from ctxsvc.cli.common import (
    JsonFlag,
    StoreServer,
    connect,
    print_json,
)
from ctxsvc.cli.conversations import naming, one_conversation, with_file_defaults, without_unset
from ctxsvc.cli.options import argument, option
from ctxsvc.cli.views.context import print_context
from ctxsvc.errors import invalid
from ctxsvc.sources.context import Shares
from ctxsvc.sources.passages import Passage


def assemble(
    file: Annotated[str | None, argument("FILE", "A conversation, as for select.")] = None,
    session: Annotated[str | None, option("--session", "NAME", "In place of a file.")] = None,
    library: Annotated[str | None, option("--library", "NAME", "Where prompts come from.")] = None,
    tags: Annotated[list[str] | None, option("--tag", "TAG", "For prompts. Repeatable.")] = None,
    match_request: Annotated[
        bool, option("--match-request", None, "Match prompts to the query or the newest request.")
    ] = False,
    paths: shared.Paths = None,
    names: shared.PromptNames = None,
    whole_words: shared.WholeWords = False,
    chapters: shared.Chapters = False,
    exclude: shared.Exclude = None,
    cards: Annotated[
        list[str] | None, option("--cards", "NAME", "A collection. Repeatable.")
    ] = None,
    where: shared.Where = None,
    past: Annotated[
        str | None, option("--past", "PREFIX", "Quote matches from the sessions under this.")
    ] = None,
    passages: Annotated[
        list[str] | None, option("--passage", "FILE", "A retrieved text. Repeatable, best first.")
    ] = None,
    missing_ok: Annotated[
        bool, option("--missing-ok", None, "Take a collection that does not exist as empty.")
    ] = False,
    max_cards: Annotated[int | None, option("--max-cards", "N", "The most cards.")] = None,
    dwell: Annotated[float | None, option("--dwell", "X", "Added to each card used.")] = None,
    shares: Annotated[
        str | None,
        option(
            "--shares",
            "H:P:C",
            "Of history, prompts and cards, as in 60:25:15. Past and passages may follow.",
        ),
    ] = None,
    read_only: Annotated[
        bool, option("--read-only", None, "Record no access, and hold no block in the session.")
    ] = False,
    max_tokens: shared.MaxTokens = None,
    reserve_tokens: shared.ReserveTokens = None,
    query: shared.Query = None,
    strategy: shared.StrategyName = None,
    options: shared.StrategyOptions = None,
    model: shared.Model = None,
    format: shared.FormatName = None,
    system: shared.System = None,
    tools: shared.ToolsFile = None,
    pin: shared.Pins = None,
    level: shared.SaveLevel = None,
    cold_at: shared.ColdAt = None,
    summary: shared.SummaryFile = None,
    which: shared.Which = None,
    encoding: shared.Encoding = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Put history, prompts and cards under one budget, as a request that is ready to send."""
    if (file is None) == (session is None):
        raise invalid("FILE", "and --session are both given or both missing; give one of them")
    arguments: dict[str, Any] = {
        "library": library,
        "tags": tags,
        "match_request": match_request,
        "paths": paths,
        "names": names,
        "whole_words": whole_words,
        "chapters": chapters,
        "exclude": exclude,
        "cards": cards,
        "where": shared.read_where(where) or None,
        "past": past,
        "passages": passages and [Passage(path, read_text(path, encoding)) for path in passages],
        "missing_ok": missing_ok,
        "max_cards": max_cards,
        "dwell": dwell,
        "shares": None if shares is None else _shares(shares),
        "read_only": read_only,
        "max_tokens": max_tokens,
        "reserve_tokens": reserve_tokens,
        "query": query,
        "strategy": strategy,
        "options": shared.strategy_options(options),
        "model": model,
        "format": format,
        "system": system,
        "tools": shared.read_tools(tools, encoding),
        "pin": pin,
        "save": level,
        "cold_at": cold_at,
        "summary": shared.read_summary(summary, encoding),
    }
    with connect(server) as client:
        if file is not None:
            conversation = one_conversation(file, which, encoding)
            arguments = with_file_defaults(conversation, **arguments)
            with naming(conversation.source):
                context = client.assemble(conversation.messages, **arguments)
        else:
            arguments = without_unset(arguments)
            context = client.assemble(session=session, **arguments)
            arguments = client.session(session or "").info().settings | arguments
        if as_json:
            print_json(context)
        else:
            print_context(context, arguments, client.count_tokens)


def _shares(text: str) -> Shares:
    try:
        history, prompts, cards, *more = map(float, re.split("[:,/]", text))
        past, passages = more or (None, None)
    except ValueError:
        problem = "give three, as in 60:25:15, or five with past and passages"
        raise invalid("--shares", f"is {quoted(text)}; {problem}") from None
    return Shares(history=history, prompts=prompts, cards=cards, past=past, passages=passages)
