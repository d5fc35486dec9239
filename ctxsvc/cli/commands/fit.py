"""`ctxsvc fit`: a provider's request body, with its messages fitted."""

from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any

from ctxsvc import api
from ctxsvc.adapters.files.json_values import json_values
from ctxsvc.adapters.files.text import file_error, file_name, read_text
from ctxsvc.adapters.models.table import load_models
from ctxsvc.base import jsontext
from ctxsvc.cli import options as shared
from ctxsvc.cli.common import (
    JsonFlag,
    ServerOption,
    connect,
    counted,
    errors,
    json_form,
    plain,
    warn,
)
from ctxsvc.cli.conversations import without_unset
from ctxsvc.cli.options import argument, option
from ctxsvc.cli.saving import check_target, save
from ctxsvc.errors import BudgetTooSmall, InvalidArgument, invalid
from ctxsvc.history.selection import Fitted
from ctxsvc.history.settings import checked_cold_at, checked_settings, checked_tool_tokens


def fit(
    file: Annotated[str, argument("FILE", "A request body in JSON, one on each line, or -.")],
    max_tokens: Annotated[
        int | None, option("--max-tokens", "N", "For the input. Default: the model's window.")
    ] = None,
    tool_tokens: Annotated[
        int | None, option("--tool-tokens", "N", "Send only the tools that matter and fit in N.")
    ] = None,
    query: shared.Query = None,
    strategy: shared.StrategyName = None,
    options: shared.StrategyOptions = None,
    model: shared.Model = None,
    format: shared.FormatName = None,
    pin: shared.Pins = None,
    level: shared.SaveLevel = None,
    cold_at: shared.ColdAt = None,
    cache_breakpoints: Annotated[
        bool,
        option("--cache-breakpoints/--no-cache-breakpoints", None, "For Anthropic and Bedrock."),
    ] = True,
    output: Annotated[str, option("--output", "FILE", "Standard output if left out.")] = "-",
    models: Annotated[str | None, option("--models", "FILE", "More models, in TOML.")] = None,
    encoding: shared.Encoding = None,
    as_json: JsonFlag = False,
    server: ServerOption = None,
) -> None:
    """Print a provider's request body with its messages fitted, ready to send.

    The strategy is agent unless one is named. With --json, the whole result holds the body.
    """
    if server is not None and models:
        raise invalid("--models", "cannot be used with --server, which has its own; give one")
    given: dict[str, Any] = {"max_tokens": max_tokens, "strategy": strategy, "model": model}
    given = without_unset(given | {"options": shared.strategy_options(options), "save": level})
    checked_settings(**given)  # once, so that a fault here is not put down to the file
    given |= without_unset({"query": query, "format": format, "pin": pin})
    given["cold_at"] = checked_cold_at(cold_at or ())
    given["tool_tokens"] = checked_tool_tokens(tool_tokens)
    check_target(output, inputs=[file, models])
    name = file_name(file)
    bodies = list(json_values(read_text(file, encoding), name))
    if not bodies:
        raise file_error(name, "is empty; give a request body in JSON")
    lines = []
    with ExitStack() as stack:
        if server is None:
            table = None if models is None else load_models(models, encoding=encoding)
            run: Any = partial(api.fit, models=table)
        else:
            run = stack.enter_context(connect(server)).fit
        for line, body in bodies:
            place = name if len(bodies) == 1 else f"{name}, line {line}"
            try:
                fitted = run(body, cache_breakpoints=cache_breakpoints, **given)
            except (InvalidArgument, BudgetTooSmall) as error:
                raise file_error(place, str(error)) from None
            lines.append(jsontext.dumps(json_form(fitted) if as_json else fitted.body) + b"\n")
            if not as_json:
                _report(place, fitted)
    save(output, b"".join(lines))


def _report(place: str, fitted: Fitted) -> None:
    kept = f"kept {len(fitted.kept):,} of {counted(len(fitted.decisions), 'message')}"
    about = "about " if fitted.estimated else ""
    errors.print(
        plain(f"{place}: {kept} in {about}{fitted.tokens:,} tokens ({fitted.format})", "dim")
    )
    warn([f"{place}: {warning}" for warning in fitted.warnings])
