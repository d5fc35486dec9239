"""Serves a proxy in this process for as long as the tool runs."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvloop

from ctxsvc.errors import InvalidArgument, NotFound
from ctxsvc.launch import process
from ctxsvc.launch.arguments import first_used
from ctxsvc.launch.tools import TOOLS
from ctxsvc.launch.tools.base import Tool
from ctxsvc.proxy.lifecycle import serving
from ctxsvc.proxy.settings import ProxySettings, load_settings
from ctxsvc.server.allocation import tune_allocation
from ctxsvc.server.logs import configure_logs

_LOOPBACK = "127.0.0.1"


def launch(command: str, arguments: list[str], flags: dict[str, Any]) -> int:
    """`command` is a tool's name or path, and `flags` are the proxy's. Gives its exit code."""
    name, program = _find(command)
    tool = TOOLS[name](arguments)
    upstream = flags["upstream"] or tool.upstream()
    # Once the tool has ended, no one is waiting for a reply.
    settings = load_settings(flags | {"upstream": upstream, "listen": f"{_LOOPBACK}:0", "grace": 1})
    least_path = tool.api_path if flags["upstream"] else ""
    with _log_to_file(settings.log_level), tempfile.TemporaryDirectory(prefix="ctxsvc-") as scratch:
        code, summary = uvloop.run(_run(program, tool, settings, least_path, Path(scratch)))
    _say(summary)
    if code and (ours := first_used(arguments, *(f"--{flag.replace('_', '-')}" for flag in flags))):
        _say(f"{ours} was passed to {name}. If you meant it for ctxsvc, put it before {command}.")
    return code


def _find(command: str) -> tuple[str, str]:
    """Gives the tool's name, and its program."""
    name = Path(command).name
    if name not in TOOLS:
        raise InvalidArgument(
            f"{command} cannot be launched; choose one of {', '.join(TOOLS)}, "
            "or point the program at ctxsvc proxy"
        )
    if program := shutil.which(command):
        return name, program
    if command != name:
        raise NotFound(f"{command} is not a program that can be run; check the path")
    raise NotFound(f"{name} is not on PATH; install it with: {TOOLS[name].install_command}")


async def _run(
    program: str, tool: Tool, settings: ProxySettings, least_path: str, scratch: Path
) -> tuple[int, str]:
    async with serving(settings) as (url, savings):
        tune_allocation()
        # The tool asks for the paths that it would have, and the proxy says their start once.
        path = urlsplit(settings.upstream.strip()).path.rstrip("/") or least_path
        arguments, variables = tool.through(url + path, scratch)
        environment = {**os.environ, **variables, **_loopback_exemption()}
        code = await process.run([program, *arguments], environment)
    return code, savings.summary()


def _loopback_exemption() -> dict[str, str]:
    """A network's proxy could not reach ours. Ours goes through it, in the tool's place."""
    if not {"http_proxy", "https_proxy", "all_proxy"} & {name.lower() for name in os.environ}:
        return {}
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if hosts == "*":
        return {}
    return dict.fromkeys(["no_proxy", "NO_PROXY"], f"{hosts},{_LOOPBACK}" if hosts else _LOOPBACK)


@contextmanager
def _log_to_file(level: str) -> Iterator[None]:
    """The screen is the tool's. The file is kept, and named, only if anything is logged."""
    with tempfile.NamedTemporaryFile("w", 1, prefix="ctxsvc-", suffix=".log", delete=False) as log:
        try:
            with redirect_stderr(log):
                configure_logs(level)
                yield
        finally:
            configure_logs(level)
            if log.tell():
                _say(f"The proxy's log is in {log.name}")
            else:
                Path(log.name).unlink(missing_ok=True)


def _say(line: str) -> None:
    with suppress(OSError):  # The terminal may have closed, and the exit code is the tool's.
        print(line, file=sys.stderr, flush=True)
