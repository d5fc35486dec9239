"""What the commands share: output, and reaching a server.

`ctxsvc --help` imports this, so whatever brings in NumPy or grpc is imported where it is used.
"""

import dataclasses
import math
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

import ctxsvc
from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.errors import BudgetTooSmall, Error, InvalidArgument

T = TypeVar("T")

MOST_ROWS = 1_000

console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
ServerOption = Annotated[
    str | None,
    typer.Option("--server", metavar="HOST:PORT", help="Ask a server, rather than run in process."),
]
StoreServer = Annotated[
    str, typer.Option("--server", envvar="CTXSVC_SERVER", metavar="HOST:PORT", help="The server.")
]

_TOKEN_VARIABLE = "CTXSVC_CLIENT_TOKEN"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.replace("\r\n", "\n").expandtabs(4).split("\n")))


def plain(text: str, style: str = "") -> Text:
    """Users' text, with nothing in it that a terminal would act on."""
    return Text(printable(text), style)


def say(text: str, style: str = "") -> None:
    console.print(plain(text, style), soft_wrap=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(seconds: Any) -> str:
    if seconds is None or math.isnan(seconds):
        return "never"
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
    except (ValueError, OverflowError, OSError):
        return f"{seconds:g} s"


def excerpt(text: str, length: int = 200) -> Text:
    return plain(" ".join(text[:length].split()) + ("…" if len(text) > length else ""))


def table(*headers: str) -> Table:
    """A header ending in `>` is right-aligned, and one ending in `~` takes the spare width."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    made.expand = any(header.endswith("~") for header in headers)
    for header in headers:
        is_wide = header.endswith("~")
        made.add_column(
            header.rstrip(">~"),
            justify="right" if header.endswith(">") else "left",
            no_wrap=is_wide,
            overflow="ellipsis" if is_wide else "fold",
            ratio=1 if is_wide else None,
            max_width=console.width * 2 // 5 if made.expand and not is_wide else None,
        )
    return made


def print_table(
    headers: Sequence[str], items: Sequence[T], cells: Callable[[T], Sequence[str | Text]]
) -> None:
    """A row for each item, up to as many as a person would read."""
    rows = table(*headers)
    for item in items[:MOST_ROWS]:
        rows.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in cells(item)))
    if items:
        console.print(rows)
    if len(items) > MOST_ROWS:
        say(f"Showing {MOST_ROWS:,} of {len(items):,}. For the rest, use --json.", "dim")


def print_listing(
    resources: Sequence[Any], kind: str, items: str, count: str, as_json: bool
) -> None:
    """Sessions, collections or libraries. `count` is the field that says how many `items`."""
    if as_json:
        print_json(resources)
    elif not resources:
        say("There are none.", "dim")
    else:
        print_table(
            (kind, f"{items}>", "Revision>", "Updated (UTC)"),
            resources,
            lambda it: (it.name, f"{getattr(it, count):,}", str(it.revision), when(it.updated_at)),
        )


def print_facts(facts: Mapping[str, object]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim")
    grid.add_column(overflow="fold")
    for label, value in facts.items():
        if value not in (None, ""):
            grid.add_row(label, value if isinstance(value, Text) else plain(str(value)))
    console.print(grid)


def report(as_json: bool, result: Any, sentence: str) -> None:
    """The outcome of a write."""
    if as_json:
        print_json(result)
    else:
        say(sentence)


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        errors.print(plain(f"warning: {warning}", "yellow"))


def json_form(value: Any) -> Any:
    """A result under its Python names, properties included. An infinity of ours is null."""
    if isinstance(value, float):
        is_ours = type(value) is float  # one that was read from JSON is written as it came
        return None if is_ours and not math.isfinite(value) else value
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Mapping):
        return {key: json_form(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return list(map(json_form, value))
    if hasattr(value, "tolist"):  # a NumPy array
        return json_form(value.tolist())
    if isinstance(value, ctxsvc.Message):
        from ctxsvc.base import jsontext

        return json_form(jsontext.convert(value))
    names = [field.name for field in dataclasses.fields(value)]
    names += [name for name in ("has_summary", "score") if hasattr(value, name)]
    return {name: json_form(getattr(value, name)) for name in names}


def print_json(value: Any) -> None:
    from ctxsvc.base import jsontext

    print_bytes(jsontext.dumps(json_form(value)) + b"\n")


def print_original(text: str, as_json: bool) -> None:
    """A file or a pipe gets exactly the text, in UTF-8, and a terminal nothing it would act on."""
    if as_json:
        print_json({"text": text})
    elif sys.stdout.isatty():
        print(printable_lines(text))
    else:
        from ctxsvc.wire.messages import sendable

        print_bytes(sendable(text).encode())


def print_bytes(content: bytes) -> None:
    sys.stdout.flush()
    unwritten = memoryview(content)
    while unwritten:  # an unbuffered stream may take only a part
        unwritten = unwritten[sys.stdout.buffer.write(unwritten) :]
    sys.stdout.buffer.flush()


def exit_code(error: Error) -> int:
    return 2 if isinstance(error, InvalidArgument | BudgetTooSmall) else 1


def token_problem() -> str:
    """The server's own words name a header, which is no help to someone at a shell."""
    if os.environ.get(_TOKEN_VARIABLE):
        return f"the server does not know the token in {_TOKEN_VARIABLE}; give one of its own"
    return f"the server needs a token; set {_TOKEN_VARIABLE}"


def connect(address: str | None) -> "ctxsvc.Client":
    return ctxsvc.Client(address or DEFAULT_ADDRESS, timeout=120, **client_access())


def client_access() -> dict[str, Any]:
    """The token and TLS files come from the environment, which keeps them out of `ps`."""
    # grpc would log each failed handshake above our own line, which gives the cause too.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    files = {
        name: os.environ.get(f"CTXSVC_CLIENT_{name.upper()}") for name in ("ca", "cert", "key")
    }
    uses_tls = any(files.values()) or os.environ.get("CTXSVC_CLIENT_TLS") in ("1", "true")
    return {
        "token": os.environ.get(_TOKEN_VARIABLE) or None,
        "tls": ctxsvc.Tls(**files) if uses_tls else None,
    }
