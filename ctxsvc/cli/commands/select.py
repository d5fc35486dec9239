"""`ctxsvc select`: the messages of a conversation that fit a budget."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from ctxsvc import api
from ctxsvc.adapters.files.conversations import ConversationFile
from ctxsvc.adapters.models.onnx_embedder import OnnxEmbedder
from ctxsvc.adapters.models.table import load_models
from ctxsvc.cli import options as shared
from ctxsvc.cli.common import (
    JsonFlag,
    ServerOption,
    connect,
    console,
    errors,
    excerpt,
    json_form,
    plain,
    print_json,
    print_table,
    say,
    warn,
)
from ctxsvc.cli.conversations import (
    chosen_conversations,
    naming,
    one_conversation,
    with_file_defaults,
    without_unset,
)
from ctxsvc.cli.options import argument, option
from ctxsvc.cli.saving import check_target, save
from ctxsvc.cli.views.explanation import Explanation, explained
from ctxsvc.cli.views.page import page
from ctxsvc.cli.views.selection import print_explanation, print_selection
from ctxsvc.errors import BudgetTooSmall, Error, InvalidArgument, invalid
from ctxsvc.history.selection import Selection, TokenCount
from ctxsvc.history.settings import checked_cold_at, checked_settings


@dataclass(frozen=True, slots=True)
class _Job:
    """The same options for each conversation, in process or on a server."""

    select: Callable[..., Selection]
    count_tokens: Callable[..., TokenCount]
    given: dict[str, Any]

    def selection(self, conversation: ConversationFile) -> Selection:
        return self.select(conversation.messages, **with_file_defaults(conversation, **self.given))

    def explanation(self, conversation: ConversationFile, selection: Selection) -> Explanation:
        arguments = with_file_defaults(conversation, **self.given)
        return explained(conversation.messages, selection, arguments, self.count_tokens)


def select(
    file: Annotated[str, argument("FILE", "Messages or requests in JSON or JSON Lines, or -.")],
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
    explain: shared.Explain = False,
    html: shared.ExplainPage = None,
    as_json: JsonFlag = False,
    models: Annotated[str | None, option("--models", "FILE", "More models, in TOML.")] = None,
    embedder: Annotated[
        str | None, option("--embedder", "NAME", "An ONNX model's name or folder.")
    ] = None,
    server: ServerOption = None,
) -> None:
    """Choose the messages of a conversation that fit a budget.

    The model, system text and tools are the file's own unless they are given.
    """
    if server is not None and (models or embedder):
        name = "--models" if models else "--embedder"
        raise invalid(name, "cannot be used with --server, which has its own; give one of them")
    given = {
        "max_tokens": max_tokens,
        "reserve_tokens": reserve_tokens,
        "strategy": strategy,
        "options": shared.strategy_options(options),
        "model": model,
        "system": system,
        "tools": shared.read_tools(tools, encoding),
        "save": level,
    }
    checked_settings(**without_unset(given))  # once, and not for each conversation
    given |= {"query": query, "format": format, "pin": pin, "explain": explain or bool(html)}
    given["cold_at"] = checked_cold_at(cold_at or ())
    given["summary"] = shared.read_summary(summary, encoding)
    if html is None:
        conversations = chosen_conversations(file, which, encoding)
    else:
        check_target(html, inputs=[file, tools, summary, models])
        conversations = [one_conversation(file, which, encoding)]
    with ExitStack() as stack:
        if server is None:
            table = None if models is None else load_models(models, encoding=encoding)
            meaning = None if embedder is None else OnnxEmbedder(embedder)
            in_process = partial(api.select, models=table, embedder=meaning)
            job = _Job(in_process, partial(api.count_tokens, models=table), given)
        else:
            client = stack.enter_context(connect(server))
            job = _Job(client.select, client.count_tokens, given)
        if len(conversations) == 1:
            _select_one(job, conversations[0], explain, html, as_json)
        else:
            _select_each(job, conversations, explain, as_json)


def _select_one(
    job: _Job, conversation: ConversationFile, explain: bool, html: str | None, as_json: bool
) -> None:
    with naming(conversation.source):
        selection = job.selection(conversation)
    explanation = partial(job.explanation, conversation, selection)
    origin, query = {"File": conversation.source}, job.given["query"]
    show_selection(
        selection, explanation, origin, query, explain=explain, html=html, as_json=as_json
    )


def show_selection(
    selection: Selection,
    explanation_of: Callable[[], Explanation],
    origin: dict[str, str],
    query: str | None,
    *,
    explain: bool,
    html: str | None,
    as_json: bool,
) -> None:
    if html is not None or not as_json:
        explanation = explanation_of()
    if html is not None:
        save(html, page(explanation, origin, query).encode())
    if html == "-":
        return
    if as_json:
        print_json(selection)
        return
    (print_explanation if explain else print_selection)(explanation)
    warn(selection.warnings)


def _select_each(
    job: _Job, conversations: list[ConversationFile], explain: bool, as_json: bool
) -> None:
    """A bad conversation fails alone."""
    outcomes: list[Selection | Error] = []
    for conversation in conversations:
        try:
            outcomes.append(job.selection(conversation))
        except (InvalidArgument, BudgetTooSmall) as error:
            outcomes.append(error)
    pairs = list(zip(conversations, outcomes, strict=True))
    if as_json:
        print_json([{"id": each.id, **_fields(outcome)} for each, outcome in pairs])
    elif explain:
        for conversation, outcome in pairs:
            if isinstance(outcome, Selection):
                say(conversation.source, "underline")
                print_explanation(job.explanation(conversation, outcome))
                console.print()
    else:
        headers = "#>", "Kept>", "Tokens>", "Strategy", "Format", "Id~"
        print_table(headers, range(len(pairs)), lambda row: _cells(row + 1, *pairs[row]))
    for conversation, outcome in pairs:
        if isinstance(outcome, Error):
            errors.print(plain("error: ", "bold red") + plain(f"{conversation.source}: {outcome}"))
        elif not as_json:
            warn([f"{conversation.source}: {warning}" for warning in outcome.warnings])
    if any(isinstance(outcome, Error) for outcome in outcomes):
        raise typer.Exit(2)


def _fields(outcome: Selection | Error) -> Any:
    if isinstance(outcome, Selection):
        return json_form(outcome)
    return {"error": {"reason": outcome.reason, "message": str(outcome), **outcome.details}}


def _cells(number: int, conversation: ConversationFile, outcome: Selection | Error) -> list[Any]:
    name = excerpt(conversation.id or "")
    if isinstance(outcome, Error):
        return [str(number), "", "", plain("failed", "red"), "", name]
    kept = f"{len(outcome.kept):,} of {len(conversation.messages):,}"
    return [str(number), kept, f"{outcome.tokens:,}", outcome.strategy, outcome.format, name]
