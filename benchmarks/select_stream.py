"""Selections on a shared stream against unary calls, for each second of the server's CPU."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import ctxsvc
from benchmarks.chats import chat
from benchmarks.report import Report
from benchmarks.samples import Json
from benchmarks.served import Served

BUDGET = 400
CALLERS = 32
ROUNDS = 10
TITLE = f"selects for each second of server CPU, {CALLERS} callers"

Histories = list[list[Json]]  # what one caller sends in a round, one after another
Side = Callable[[list[Histories]], list[list[ctxsvc.Selection]]]


def measure(report: Report, server: Served) -> None:
    with asyncio.Runner() as runner:

        def on_tasks(handle: Any, callers: list[Histories]) -> Any:
            async def caller(histories: Histories) -> list[ctxsvc.Selection]:
                return [await handle.select(each, max_tokens=BUDGET) for each in histories]

            async def together() -> Any:
                return await asyncio.gather(*map(caller, callers))

            return runner.run(together())

        async_client = ctxsvc.AsyncClient(server.address)
        async_stream = async_client.select_stream()
        sides = partial(on_tasks, async_stream), partial(on_tasks, async_client)
        _compare(report, server, sides)
        runner.run(async_stream.close())
        runner.run(async_client.close())


_CHATS = [chat(20) for _ in range(CALLERS)]


def _new() -> list[Histories]:
    return [[chat(20) for _ in range(3)] for _ in range(CALLERS)]


def _compare(report: Report, server: Served, sides: tuple[Side, Side]) -> None:
    """The sides take turns, and every answer is held to that of the plain function."""
    spent = dict.fromkeys(sides, 0.0)
    for side in sides:
        side([[messages] for messages in _CHATS])
    for _ in range(ROUNDS):
        for side in sides:
            callers, before = _new(), server.cpu_seconds()
            answers = side(callers)
            spent[side] += server.cpu_seconds() - before
            assert answers == [
                [ctxsvc.select(each, max_tokens=BUDGET) for each in histories]
                for histories in callers
            ]
    streamed, unary = (ROUNDS * sum(map(len, callers)) / spent[side] for side in sides)
    ours, peer = f"{streamed:,.0f}/s", f"unary: {unary:,.0f}/s"
    report.add("Never seen, on a stream", streamed / unary, "× as many", ours=ours, peer=peer)
