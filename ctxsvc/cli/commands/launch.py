"""`ctxsvc launch`. Values stay text, and the proxy's settings check them."""

from typing import Annotated

import typer

from ctxsvc.cli.commands.proxy import KeepTool, MaxTokens, Save
from ctxsvc.pipeline.defaults import PROXY


def launch(
    tool: Annotated[
        str,
        typer.Argument(
            metavar="TOOL", help="claude, codex, gemini, opencode or aider, or its path."
        ),
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="The tool's own.")
    ] = None,
    save: Save = PROXY.save,
    max_tokens: MaxTokens = None,
    keep_tool: KeepTool = None,
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The provider. Unset: the one that the tool would use."),
    ] = None,
) -> None:
    """Run a coding tool through a proxy of its own, and say what it cost.

    These options go before the tool's name. All that follows it is the tool's.
    """
    from ctxsvc.launch import launcher

    flags = {"save": save, "max_tokens": max_tokens, "keep_tool": keep_tool, "upstream": upstream}
    raise typer.Exit(launcher.launch(tool, arguments or [], flags))
