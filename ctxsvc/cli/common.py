"""What the commands share: output, and reaching a server."""

import os
import re
import sys
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ctxsvc import jsontext
from ctxsvc.addresses import DEFAULT_ADDRESS
from ctxsvc.client.blocking_client import Client
from ctxsvc.client.connection import Tls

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

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """Users' text, with nothing in it that a terminal would act on."""
    return Text(_UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text), style)


def excerpt(text: str, length: int = 200) -> Text:
    return plain(" ".join(text[:length].split()))


def table(*headers: str) -> Table:
    """A header ending in `>` is right-aligned, and one ending in `~` takes the spare width."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        is_wide = header.endswith("~")
        made.expand = made.expand or is_wide
        made.add_column(
            header.rstrip(">~"),
            justify="right" if header.endswith(">") else "left",
            no_wrap=is_wide,
            overflow="ellipsis" if is_wide else "fold",
            ratio=1 if is_wide else None,
        )
    return made


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        errors.print(plain(f"warning: {warning}", "yellow"))


def print_json(value: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(jsontext.dumps(value) + b"\n")
    sys.stdout.buffer.flush()


def connect(address: str | None) -> Client:
    """The token and TLS files come from the environment, which keeps them out of `ps`."""
    files = {
        name: os.environ.get(f"CTXSVC_CLIENT_{name.upper()}") for name in ("ca", "cert", "key")
    }
    uses_tls = any(files.values()) or os.environ.get("CTXSVC_CLIENT_TLS") in ("1", "true")
    return Client(
        address or DEFAULT_ADDRESS,
        token=os.environ.get("CTXSVC_CLIENT_TOKEN") or None,
        tls=Tls(**files) if uses_tls else None,
        timeout=120,
    )
