"""One tool does the job once, by one route."""

import asyncio
import shutil
import subprocess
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
from clients.tools.base import Tool, Turn

_SECONDS_PER_STEP = 10  # before a turn is taken to be stuck
_LARGEST_BODY = 2**26

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass
class Run:
    tool: Tool
    route: Route
    script: Script
    sent: list[Sent]
    provider: Provider
    failures: list[str]  # of the tool to do the job


async def run(kind: type[Tool], route: Route, job: Job, scratch: Path) -> Run:
    """Leaves the tool's home, its requests and the logs in `scratch/runs/TOOL/ROUTE`."""
    # Every route works under one path, since the tools put paths in their prompts.
    folder, kept = (scratch / "runs" / kind.name / name for name in ("current", route.name))
    for each in folder, kept:
        shutil.rmtree(each, ignore_errors=True)
    (folder / "requests").mkdir(parents=True)
    tool = kind(job, scratch, folder)
    script, api = Script(tool), tool.api()
    provider = Provider(api, tool.window, script.reply)
    async with AsyncExitStack() as stack:
        provider_url = await stack.enter_async_context(_serving(provider.handle))
        upstream = stack.enter_context(route.opened(provider_url, folder / "proxy.log"))
        session = await stack.enter_async_context(ClientSession())
        tap = Tap(api, upstream, session, folder / "requests")
        environment = tool.prepare(await stack.enter_async_context(_serving(tap.handle)))
        failures = []
        for number, replies in enumerate(script.turns):
            turn = tool.turn(is_first=number == 0, steps=len(replies))
            seconds = 60 + _SECONDS_PER_STEP * len(replies)
            if failure := await asyncio.to_thread(_take_turn, tool, turn, environment, seconds):
                failures.append(failure)
                break
    if not script.is_finished:
        failures.append(f"the job stopped after {script.steps} steps")
    elif wrong := [path for path, text in written_files(job).items() if not _has(tool, path, text)]:
        failures.append(f"the tool did not write {wrong[0]}")
    folder.rename(kept)
    return Run(tool, route, script, tap.sent, provider, failures)


def _take_turn(tool: Tool, turn: Turn, environment: dict[str, str], seconds: int) -> str | None:
    """Gives what went wrong, if anything did."""
    with (tool.folder / "tool.log").open("ab") as log:
        try:
            done = subprocess.run(
                [tool.package.program(tool.scratch), *turn.arguments],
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
