"""`ctxsvc replay`: what each strategy would have done to saved conversations."""

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any

import typer
from rich.progress import Progress

from ctxsvc.adapters.files.conversations import ConversationFile
from ctxsvc.adapters.models.table import load_models
from ctxsvc.adapters.providers import check_format
from ctxsvc.cli import options as shared
from ctxsvc.cli.common import JsonFlag, counted, errors, plain, print_json, warn
from ctxsvc.cli.conversations import chosen_conversations, with_file_defaults
from ctxsvc.cli.options import argument, option
from ctxsvc.cli.saving import check_target, save
from ctxsvc.cli.views.replay import print_replay, replay_fields
from ctxsvc.cli.views.replay_page import replay_page
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.settings import checked_settings
from ctxsvc.history.strategies import STRATEGIES, as_strategy
from ctxsvc.replay.comparison import Comparison
from ctxsvc.replay.run import Recording

DEFAULT_STRATEGIES = ("stable", "agent")
DEFAULT_BUDGET = 32_000

_BUDGETS_HELP = f"For the whole request. Repeatable. Unset: {DEFAULT_BUDGET:,}."
_STRATEGIES_HELP = (
    f"{', '.join(STRATEGIES)}. Repeatable. Unset: {' and '.join(DEFAULT_STRATEGIES)}."
)

# A file or a conversation, what is wrong with it, and the same in one line.
_Failure = tuple[str, InvalidArgument, str]


def replay(
    files: Annotated[
        list[str], argument("FILE...", "Messages or requests in JSON or JSON Lines, or -.")
    ],
    max_tokens: Annotated[
        list[int] | None, option("--max-tokens", "N", _BUDGETS_HELP, "History")
    ] = None,
    reserve_tokens: shared.ReserveTokens = None,
    strategies: Annotated[
        list[str] | None, option("--strategy", "NAME", _STRATEGIES_HELP, "History")
    ] = None,
    options: shared.StrategyOptions = None,
    model: shared.Model = None,
    format: shared.FormatName = None,
    system: shared.System = None,
    tools: shared.ToolsFile = None,
    which: shared.Which = None,
    encoding: shared.Encoding = None,
    html: Annotated[
        str | None, option("--html", "FILE", "Write a page, with charts of tokens by turn.")
    ] = None,
    as_json: JsonFlag = False,
    models: Annotated[str | None, option("--models", "FILE", "More models, in TOML.")] = None,
) -> None:
    """Replay saved conversations turn by turn, and see what each strategy would send and lose.

    Strategies are shown beside sending everything and a sliding window. No model is called.

    The figures measure what is present in a request, and not whether the task would succeed.
    """
    comparison = Comparison(
        strategies=list(dict.fromkeys(map(as_strategy, strategies or DEFAULT_STRATEGIES))),
        budgets=list(dict.fromkeys(max_tokens or [DEFAULT_BUDGET])),
        options=shared.strategy_options(options),
        reserve_tokens=reserve_tokens or 0,
        conversations=[],
    )
    _check_budgets(comparison)
    check_format(format)
    if html is not None:
        check_target(html, inputs=[*files, tools, models])
    given = {"model": model, "format": format, "system": system}
    given["tools"] = shared.read_tools(tools, encoding)
    table = None if models is None else load_models(models, encoding=encoding)

    def record(conversation: ConversationFile) -> Recording:
        settings = with_file_defaults(conversation, **given)
        return Recording(conversation.messages, settings, table, comparison.reserve_tokens)

    conversations, failures = _read(files, which, encoding)
    failures += _replay_each(conversations, record, comparison)
    try:
        _show(comparison, failures, html, as_json)
    finally:
        for *_, line in failures:
            errors.print(plain("error: ", "bold red") + plain(line))
    if failures:
        raise typer.Exit(2)


def _check_budgets(comparison: Comparison) -> None:
    reserve = comparison.reserve_tokens
    for budget in comparison.budgets:
        checked_settings(budget, reserve)
        if budget <= reserve:
            problem = f"is {budget:,}, which leaves no room; give more than {reserve:,}"
            raise invalid("--max-tokens", problem)


def _read(
    files: list[str], which: str | None, encoding: str | None
) -> tuple[list[ConversationFile], list[_Failure]]:
    conversations, failures = [], []
    for file in dict.fromkeys(files):
        try:
            conversations += chosen_conversations(file, which, encoding)
        except InvalidArgument as error:
            failures.append((file, error, str(error)))  # which names the file
    return conversations, failures


def _replay_each(
    conversations: list[ConversationFile],
    record: Callable[[ConversationFile], Recording],
    comparison: Comparison,
) -> list[_Failure]:
    """A bad conversation fails alone."""
    failures, done = [], 0
    is_hidden = not sys.stderr.isatty()
    with Progress(console=errors, transient=True, redirect_stdout=False, disable=is_hidden) as bar:
        task = bar.add_task("Replaying", total=sum(len(each.messages) for each in conversations))
        for conversation in conversations:
            size, source = len(conversation.messages), conversation.source

            def advance(share: float, size: int = size) -> None:
                bar.advance(task, share * size)

            try:
                comparison.add(record(conversation), source, conversation.id, advance)
            except InvalidArgument as error:
                failures.append((source, error, f"{source}: {error}"))
            done += size
            bar.update(task, completed=done)
    return failures


def _show(
    comparison: Comparison, failures: list[_Failure], html: str | None, as_json: bool
) -> None:
    warnings = _warnings(comparison)
    if html is not None and comparison.conversations:
        left_out = [f"Left out: {line}" for *_, line in failures]
        save(html, replay_page(comparison, [*left_out, *warnings]).encode())
    if html == "-":
        return
    if as_json:
        failed = [{"source": source, "error": _fields(error)} for source, error, _ in failures]
        print_json(replay_fields(comparison) | {"failures": failed})
    elif comparison.conversations:
        print_replay(comparison)
        warn(warnings)


def _warnings(comparison: Comparison) -> list[str]:
    """Each once, since hundreds of conversations may name the same unknown model."""
    sources = defaultdict(list)
    for conversation in comparison.conversations:
        for warning in conversation.warnings:
            sources[warning].append(conversation.source)
    return [
        f"{places[0] if len(places) == 1 else counted(len(places), 'conversation')}: {warning}"
        for warning, places in sources.items()
    ]


def _fields(error: InvalidArgument) -> dict[str, Any]:
    return {"reason": error.reason, "message": str(error), **error.details}
