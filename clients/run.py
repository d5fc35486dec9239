"""One tool does the job once, by one route."""

import asyncio
import shlex
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import ClientSession, web

from clients.job import Job
from clients.provider.server import Provider
from clients.routes import Route
from clients.script import Script, written_files
from clients.tap import Sent, Tap
from clients.tools.base import Tool, Turn, write_file

_SECONDS_PER_STEP = 10  # before a turn is taken to be stuck
_LARGEST_BODY = 2**26
_ROOT = Path(__file__).parents[1]

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass
class Run:
    tool: Tool
    route: Route
    script: Script
    sent: list[Sent]
    provider: Provider
    failures: list[str]  # of the tool to do the job
    kept: Path


async def run(kind: type[Tool], route: Route, job: Job, scratch: Path) -> Run:
    """Leaves the tool's home, its requests and the logs in `scratch/runs/TOOL/JOB-ROUTE`."""
    # Every route works under one path, since the tools put paths in their prompts.
    folder, kept = (
        scratch / "runs" / kind.name / name for name in ("current", f"{job.name}-{route.name}")
    )
    for each in folder, kept:
        shutil.rmtree(each, ignore_errors=True)
    (folder / "requests").mkdir(parents=True)
    tool = kind(job, scratch, folder)
    script, api = Script(tool), tool.api()
    provider = Provider(api, tool.window, script.reply)
    async with AsyncExitStack() as stack:
        provider_url = await stack.enter_async_context(_serving(provider.handle))
        proxy_file = folder / "proxy.url"
        upstream = (lambda: provider_url) if route.launch_flags is None else proxy_file.read_text
        session = await stack.enter_async_context(ClientSession())
        tap = Tap(api, upstream, session, folder / "requests")
        tap_url = await stack.enter_async_context(_serving(tap.handle))
        program = str(tool.package.program(scratch))
        if route.launch_flags is None:
            command, environment = [program], tool.prepare(tap_url)
        else:
            # The tool's own settings name the provider, and `launch` has to find it there.
            command = [sys.executable, "-m", "ctxsvc", "launch", *route.launch_flags, tool.name]
            environment = tool.prepare(provider_url) | {"PYTHONPATH": str(_ROOT)}
            shims = _write_shim(tool, program, provider_url, tap_url, str(proxy_file))
            environment["PATH"] = f"{shims}:{environment['PATH']}"
        failures = []
        for number, replies in enumerate(script.turns):
            turn = tool.turn(is_first=number == 0, steps=len(replies))
            seconds = 60 + _SECONDS_PER_STEP * len(replies)
            if failure := await asyncio.to_thread(
                _take_turn, tool, command, turn, environment, seconds
            ):
                failures.append(failure)
                break
    if not script.is_finished:
        failures.append(f"the job stopped after {script.steps} steps")
    elif wrong := [path for path, text in written_files(job).items() if not _has(tool, path, text)]:
        failures.append(f"the tool did not write {wrong[0]}")
    if bypassed := sum(each.request < 0 for each in provider.served):
        failures.append(f"{bypassed} requests went round the proxy")
    folder.rename(kept)
    return Run(tool, route, script, tap.sent, provider, failures, kept)


def _write_shim(tool: Tool, *arguments: str) -> Path:
    """Gives its folder."""
    shim = tool.folder / "bin" / tool.name
    command = shlex.join([sys.executable, "-m", "clients.shim", *arguments])
    write_file(shim, f'#!/bin/sh\nexec {command} "$@"\n')
    shim.chmod(0o755)
    return shim.parent


def _take_turn(
    tool: Tool, command: list[str], turn: Turn, environment: dict[str, str], seconds: int
) -> str | None:
    """Gives what went wrong, if anything did."""
    with (tool.folder / "tool.log").open("ab") as log:
        try:
            done = subprocess.run(
                [*command, *turn.arguments],
                input=turn.typed.encode(),
                stdout=log,
                stderr=log,
                cwd=tool.project,
                env=environment,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            return f"a turn did not end in {seconds} seconds"
    return f"the tool exited with {done.returncode}" if done.returncode else None


def _has(tool: Tool, path: str, text: str) -> bool:
    file = tool.project / path
    return file.exists() and file.read_text() == text


@asynccontextmanager
async def _serving(handler: Handler) -> AsyncIterator[str]:
    app = web.Application(client_max_size=_LARGEST_BODY)
    app.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
