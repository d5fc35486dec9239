"""The list of commands, and the one place where a failure becomes a line and an exit code."""

import io
import os
import pkgutil
import sys
import warnings
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer

from ctxsvc.cli.common import errors, exit_code, plain, token_problem, warn
from ctxsvc.errors import Error, Unauthenticated

FAILED, INTERRUPTED = 1, 130
_HELP = ["-h", "--help"]

# Only the command that is asked for is imported. A group is a typer.Typer.
COMMANDS = {
    "Decide": {
        "select": ("select:select", "Choose the messages of a conversation that fit a budget."),
        "fit": ("fit:fit", "Fit the messages of a whole request body."),
        "fetch": ("fetch:fetch", "Print the original text behind a handle."),
        "replay": ("replay:replay", "See what ctxsvc would have saved and lost on your logs."),
        "rank": ("rank:rank", "Rank the cards in a file, least exposed first."),
        "match": ("match:match", "Find the prompts for a request, files or tags."),
        "assemble": ("assemble:assemble", "Put history, prompts and cards under one budget."),
        "demo": ("demo:demo", "Make one call of each kind on small samples."),
    },
    "Stored on a server": {
        "session": ("sessions:app", "Conversations."),
        "cards": ("cards:app", "Collections of memory cards."),
        "library": ("libraries:app", "Libraries of prompts."),
        "erase": ("users:erase", "Remove everything under a prefix, such as one user's."),
        "export": ("users:export", "Write everything under a prefix to a folder."),
        "import": ("users:import_folder", "Store such a folder again."),
    },
    "Operate": {
        "serve": ("serve:serve", "Run the server."),
        "proxy": ("proxy:proxy", "Fit every request on its way to a provider."),
        "launch": ("launch:launch", "Run a coding tool through a proxy of its own."),
        "mcp": ("mcp:mcp", "Give a model prompts and a memory, as an MCP server."),
        "token": ("tokens:app", "Make, list or revoke bearer tokens."),
        "store": ("store:store", "Back up or copy a store."),
        "protos": ("protos:protos", "Write the .proto files, for clients in other languages."),
    },
}


def main() -> NoReturn:
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Runs one command, and gives its exit code."""
    _prepare_streams()
    try:
        code = _invoke(arguments)
        sys.stdout.flush()
    except Unauthenticated:
        return _fail(token_problem())
    except Error as error:
        return _fail(str(error), exit_code(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _flush_or_discard()
        return FAILED
    except OSError as error:
        place = "the output cannot be written" if error.filename is None else error.filename
        return _fail(f"{place}: {error.strerror or error}")
    except MemoryError:
        return _fail("out of memory; give a smaller input")
    except Exception as error:
        if os.environ.get("CTXSVC_TRACEBACK"):
            raise
        return _fail(f"internal error ({error!r}); set CTXSVC_TRACEBACK=1 to see where")
    return code


def _invoke(arguments: list[str]) -> int:
    app = _app(next((word for word in arguments if not word.startswith("-")), None))
    command = typer.main.get_command(app)
    _show_switches_bare(command)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn([str(message)])
        try:
            command.main(arguments, prog_name="ctxsvc")
        except SystemExit as stop:
            return int(stop.code or 0)
    return 0


def _app(wanted: str | None) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode="rich",
        context_settings={"help_option_names": _HELP},
    )
    app.callback()(_root)
    for panel, commands in COMMANDS.items():
        for name, (place, summary) in commands.items():
            command = _imported(place) if name == wanted else _root
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, no_args_is_help=True)
            else:
                # What follows the name of the tool to launch is that tool's.
                parsing = {"allow_interspersed_args": name != "launch"}
                app.command(
                    name, short_help=summary, rich_help_panel=panel, context_settings=parsing
                )(command)
    return app


def _imported(place: str) -> Any:
    return pkgutil.resolve_name(f"ctxsvc.cli.commands.{place}")


def _show_switches_bare(command: Any) -> None:
    """Help would say `--json <bool>`, as if it took a value."""
    for parameter in command.get_params(typer.Context(command, help_option_names=_HELP)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _show_switches_bare(inner)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print("ctxsvc", version("ctxsvc"))
        except PackageNotFoundError:
            print("ctxsvc (not installed, so of no known version)")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Decides what a language model sees: history, memory cards and prompts under a budget."""


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            # One mark for each character that the terminal lacks keeps columns in line.
            stream.reconfigure(errors="replace")


def _fail(message: str, code: int = FAILED) -> int:
    with suppress(OSError, SystemExit):  # rich exits on a closed pipe
        errors.print(plain("error: ", "bold red") + plain(message))
    _flush_or_discard()
    return code


def _flush_or_discard() -> None:
    """Python flushes again as it exits, and would report the same failure in its own way."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
