"""Options that several commands take, and how their text is read."""

import json
import math
from contextlib import suppress
from typing import Annotated, Any

import orjson
import typer

from ctxsvc.adapters.files.columns import Column
from ctxsvc.adapters.files.dates import DateOrder, parse_times
from ctxsvc.adapters.files.json_values import json_values
from ctxsvc.adapters.files.spans import SECONDS_IN, SPAN_MEND, span_seconds
from ctxsvc.adapters.files.text import checked_encoding, file_error, file_name, quoted, read_text
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.options import Options, as_options
from ctxsvc.history.saving.levels import LEVELS
from ctxsvc.history.selection import Summary
from ctxsvc.history.strategies import STRATEGIES


def option(name: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text, show_default=False)


def _history(name: str, metavar: str, text: str) -> Any:
    return option(name, metavar, text, "History")


MaxTokens = Annotated[int | None, _history("--max-tokens", "N", "For the whole request.")]
ReserveTokens = Annotated[
    int | None, _history("--reserve-tokens", "N", "Comes off the budget, for the reply.")
]
Explain = Annotated[bool, option("--explain", None, "Show the budget, and each message's fate.")]
ExplainPage = Annotated[str | None, option("--html", "FILE", "Write the same as a page.")]
Query = Annotated[str | None, _history("--query", "TEXT", "Steers what is relevant.")]
StrategyName = Annotated[str | None, _history("--strategy", "NAME", f"{', '.join(STRATEGIES)}.")]
StrategyOptions = Annotated[
    list[str] | None, _history("--option", "KEY=VALUE", "Such as relevance.top_k=5. Repeatable.")
]
Model = Annotated[str | None, _history("--model", "NAME", "Decides how tokens are counted.")]
FormatName = Annotated[
    str | None,
    _history("--format", "NAME", f"{', '.join(FORMATS)}."),
]
System = Annotated[str | None, _history("--system", "TEXT", "Sent beside the messages.")]
ToolsFile = Annotated[str | None, _history("--tools", "FILE", "Tool schemas, in JSON.")]
Pins = Annotated[
    list[int] | None, _history("--pin", "INDEX", "Keep this message, counting from 0. Repeatable.")
]
SaveLevel = Annotated[
    str | None, _history("--save", "LEVEL", f"Lowers the bill: {', '.join(LEVELS)}.")
]
ColdAt = Annotated[
    list[int] | None,
    _history("--cold-at", "N", "The cache had expired at this many messages. Repeatable."),
]
SummaryFile = Annotated[
    str | None, _history("--summary", "FILE", "Reuse the summary in an earlier --json result.")
]
Which = Annotated[
    str | None, _history("--conversation", "ID|N", "One of several in the file, counting from 1.")
]
CutHandle = Annotated[str, argument("HANDLE", "From a marker or the note, as in cut:3fa9c1d2e4.")]
FetchPage = Annotated[int | None, option("--page", "N", "One page, from 1. Unset: all of it.")]

Tags = Annotated[list[str] | None, argument("TAG", "Sought in each prompt's summary and headings.")]
PromptQuery = Annotated[str | None, option("--query", "TEXT", "The request to find prompts for.")]
Paths = Annotated[list[str] | None, option("--path", "FILE", "A file in play. Repeatable.")]
PromptNames = Annotated[list[str] | None, option("--name", "NAME", "Put it first. Repeatable.")]
ByteBudget = Annotated[int, option("--byte-budget", "N", "For the content that goes in.")]
WholeWords = Annotated[bool, option("--whole-words", None, "A tag must be whole words.")]
Chapters = Annotated[
    bool, option("--chapters", None, "Give the matching chapters of a prompt that is too large.")
]
Exclude = Annotated[list[str] | None, option("--exclude", "NAME", "Leave it out. Repeatable.")]
MaxNames = Annotated[int | None, option("--max-names", "N", "The most entries with no content.")]

ConfigFile = Annotated[
    str | None,
    typer.Option(
        "--config", envvar="CTXSVC_CONFIG", metavar="FILE", help="The server's settings, in TOML."
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        callback=checked_encoding,
        help="Of the files that are read, such as cp1251. Unset: it is detected.",
    ),
]
ExportFile = Annotated[str, argument("FILE", "Standard output if left out.")]
Prefix = Annotated[str, option("--prefix", "TEXT", "Only names that start with this.")]
DryRun = Annotated[bool, option("--dry-run", None, "Say what would happen, and change nothing.")]


def strategy_options(pairs: list[str] | None) -> Options | None:
    if not pairs:
        return None
    tree: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        group, dot, name = key.strip().replace("-", "_").rpartition(".")
        branch = tree.setdefault(group, {}) if dot else tree
        if not (equals and isinstance(branch, dict)):
            raise invalid("--option", f"is {quoted(pair)}; write it as in relevance.top_k=5")
        if name == "keep_tools":
            branch.setdefault(name, []).extend(text.split(","))
            continue
        try:
            branch[name] = json.loads(text.lower())
        except (ValueError, RecursionError):
            branch[name] = _number_or_text(text)
    return as_options(tree)


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def read_tools(path: str | None, encoding: str | None) -> Any:
    """A list, a request that holds one, or one tool a line."""
    if path is None:
        return None
    values = _read_json(path, encoding)
    if len(values) == 1 and isinstance(values[0], dict):
        return values[0].get("tools", values)
    return values[0] if len(values) == 1 else values


def read_summary(path: str | None, encoding: str | None) -> Summary | None:
    if path is None:
        return None
    value = _read_json(path, encoding)[0]
    fields = value.get("summary", value) if isinstance(value, dict) else value
    try:
        return None if fields is None else Summary(**fields)
    except (TypeError, InvalidArgument):
        raise file_error(file_name(path), "holds no summary; give a --json result") from None


def _read_json(path: str, encoding: str | None) -> list[Any]:
    values = [value for _, value in json_values(read_text(path, encoding), file_name(path))]
    if not values:
        raise file_error(file_name(path), "is empty; give a JSON file")
    return values


def read_span(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return span_seconds(text)
    except ValueError:
        raise invalid(name, f"is {quoted(text)}; {SPAN_MEND}") from None


def span_text(seconds: Any) -> str | None:
    if not seconds:
        return None if seconds is None else "0s"
    unit = next((unit for unit in "dhm" if seconds % SECONDS_IN[unit] == 0), "s")
    return f"{seconds / SECONDS_IN[unit]:g}{unit}"


def read_moment(name: str, text: str | None, date_order: DateOrder | None = None) -> float | None:
    """Spelled in any way that a time in a file may be."""
    if text is None:
        return None
    try:
        (moment,) = parse_times(Column("", "", [text], [0]), date_order, False).tolist()
    except InvalidArgument:
        moment = math.nan
    if math.isnan(moment):
        problem = f"is {quoted(text)}; give a time such as 2024-01-31T09:30:00Z, or Unix seconds"
        raise invalid(name, problem)
    return float(moment)


Where = Annotated[
    list[str] | None,
    option("--where", "KEY=VALUE", "Only cards with this metadata. Repeatable."),
]


def read_where(pairs: list[str] | None) -> dict[str, list[Any]]:
    """A key that is given twice may have either value. 7 matches the number and the text."""
    where: dict[str, list[Any]] = {}
    for pair in pairs or ():
        key, sign, value = pair.partition("=")
        if not sign:
            raise invalid("--where", f"is {quoted(pair)}; give KEY=VALUE")
        where.setdefault(key, []).append(value)
        with suppress(orjson.JSONDecodeError):
            if isinstance(typed := orjson.loads(value), int | float):
                where[key].append(typed)
    return where
