"""`ctxsvc replay`: what each level of `save`, or each strategy, would have done to saved logs."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import Progress

from ctxsvc.adapters.files.conversations import ConversationFile
from ctxsvc.adapters.files.logs.newest import newest_logs
from ctxsvc.adapters.models.table import load_models
from ctxsvc.adapters.providers import check_format
from ctxsvc.cli import options as shared
from ctxsvc.cli.common import JsonFlag, errors, plain, print_json, warn
from ctxsvc.cli.conversations import with_file_defaults
from ctxsvc.cli.logs import Logs
from ctxsvc.cli.options import argument, option
from ctxsvc.cli.saving import check_target, save
from ctxsvc.cli.views.replay import print_replay, replay_fields
from ctxsvc.cli.views.replay_levels import levels_fields, print_levels
from ctxsvc.cli.views.replay_levels_page import levels_page
from ctxsvc.cli.views.replay_page import replay_page
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.saving.levels import LEVELS, as_level
from ctxsvc.history.settings import checked_settings
from ctxsvc.history.strategies import STRATEGIES, as_strategy
from ctxsvc.replay.comparison import Comparison
from ctxsvc.replay.levels import LevelComparison
from ctxsvc.replay.run import Recording

DEFAULT_STRATEGIES = ("stable", "agent")
DEFAULT_BUDGET = 32_000

_FILES_HELP = "Logs, folders of them, files of messages, or -. Unset: this folder's newest session."
_BUDGETS_HELP = f"For the whole request. Repeatable. Unset: {DEFAULT_BUDGET:,} for strategies."
_STRATEGIES_HELP = (
    f"{', '.join(STRATEGIES)}. Repeatable. Unset: {' and '.join(DEFAULT_STRATEGIES)}."
)
_SAVE_HELP = f"{', '.join(LEVELS)}. Unset: all are compared."

_Advance = Callable[[float], object]


def replay(
    files: Annotated[list[str] | None, argument("[FILE...]", _FILES_HELP)] = None,
    level: Annotated[str | None, option("--save", "LEVEL", _SAVE_HELP, "History")] = None,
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
        str | None, option("--html", "FILE", "Write a page, with charts by turn.")
    ] = None,
    as_json: JsonFlag = False,
    models: Annotated[str | None, option("--models", "FILE", "More models, in TOML.")] = None,
) -> None:
    """Replay your logs turn by turn, and see what ctxsvc would have saved and lost.

    It reads the logs of Claude Code, Codex and Gemini CLI, and files of messages.

    It compares the levels of --save, or with a budget or a strategy, the strategies.

    No model is called, so the figures show what a request held, not whether the task would succeed.
    """
    comparison = Comparison(
        strategies=list(dict.fromkeys(map(as_strategy, strategies or DEFAULT_STRATEGIES))),
        budgets=list(dict.fromkeys(max_tokens or [DEFAULT_BUDGET])),
        options=shared.strategy_options(options),
        reserve_tokens=reserve_tokens or 0,
        save=None if level is None else as_level(level),
        conversations=[],
    )
    _check_budgets(comparison)
    has_budget = bool(max_tokens or strategies or options) or reserve_tokens is not None
    levels = None if has_budget else LevelComparison(_levels(comparison.save))
    # Plain --json has the fields of both.
    budgets = comparison if has_budget or (as_json and level is None) else None
    check_format(format)
    logs = Logs(files or _newest_here(), which, encoding)
    if html is not None:
        check_target(html, inputs=[*logs.files, tools, models])
    given = {"model": model, "format": format, "system": system}
    given["tools"] = shared.read_tools(tools, encoding)
    table = None if models is None else load_models(models, encoding=encoding)

    def replay_one(each: ConversationFile, advance: _Advance) -> None:
        settings, reserve = with_file_defaults(each, **given), comparison.reserve_tokens
        recording = Recording(each.messages, settings, table, reserve, each.requests)
        if budgets and levels:
            advance = partial(_scaled, advance, 0.5)
        if budgets:
            budgets.add(recording, each.source, each.id, advance)
        if levels:
            levels.add(recording, each.source, each.id, each.tool, advance)
        logs.note(each.source, recording.warnings)

    _replay_each(logs, replay_one)
    try:
        _show(levels, budgets, logs, html, as_json)
    finally:
        for failure in logs.failures:
            errors.print(plain("error: ", "bold red") + plain(failure.line))
    if logs.failures:
        raise typer.Exit(2)


def _newest_here() -> list[str]:
    logs = newest_logs(Path.cwd())
    errors.print(plain(f"The newest session of this folder is {logs[0]}"), soft_wrap=True)
    return logs


def _levels(chosen: str | None) -> list[str]:
    return [level for level in LEVELS if chosen is None or level in ("off", chosen)]


def _check_budgets(comparison: Comparison) -> None:
    reserve = comparison.reserve_tokens
    for budget in comparison.budgets:
        checked_settings(budget, reserve)
        if budget <= reserve:
            problem = f"is {budget:,}, which leaves no room; give more than {reserve:,}"
            raise invalid("--max-tokens", problem)


def _replay_each(logs: Logs, replay_one: Callable[[ConversationFile, _Advance], None]) -> None:
    """One file is in memory at a time, and a bad conversation fails alone."""
    is_hidden = not sys.stderr.isatty()
    with Progress(console=errors, transient=True, redirect_stdout=False, disable=is_hidden) as bar:
        task = bar.add_task("Replaying", total=len(logs.files))
        for done, file in enumerate(logs.files, 1):
            conversations = logs.read(file)
            for each in conversations:
                advance = partial(_scaled, partial(bar.advance, task), 1 / len(conversations))
                try:
                    replay_one(each, advance)
                except InvalidArgument as error:
                    logs.fail(each.source, error)
            bar.update(task, completed=done)


def _scaled(advance: _Advance, weight: float, share: float) -> None:
    advance(weight * share)


def _show(
    levels: LevelComparison | None,
    budgets: Comparison | None,
    logs: Logs,
    html: str | None,
    as_json: bool,
) -> None:
    shown, warnings = levels or budgets, logs.warnings()
    assert shown is not None
    has_result = bool(shown.conversations) or not logs.failures
    if html is not None and has_result:
        notices = [*(f"Left out: {failure.line}" for failure in logs.failures), *warnings]
        save(html, _page(shown, notices).encode())
    if html == "-":
        return
    if as_json:
        fields = replay_fields(budgets) if budgets else {}
        fields |= {"saving": levels_fields(levels)} if levels else {}
        failed = [{"source": each.source, "error": _fields(each.error)} for each in logs.failures]
        print_json(fields | {"unknown_lines": logs.unknown, "failures": failed})
    elif has_result:
        warn(warnings)  # first, so that the command to run comes last
        if isinstance(shown, Comparison):
            print_replay(shown)
        else:
            print_levels(shown)


def _page(shown: Comparison | LevelComparison, notices: list[str]) -> str:
    if isinstance(shown, Comparison):
        return replay_page(shown, notices)
    return levels_page(shown, notices)


def _fields(error: InvalidArgument) -> dict[str, Any]:
    return {"reason": error.reason, "message": str(error), **error.details}
