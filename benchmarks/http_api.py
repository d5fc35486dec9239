"""A small select over HTTP against unary gRPC, for each second of the server's CPU."""

import asyncio
from collections.abc import Awaitable, Callable

import aiohttp
import orjson

import ctxsvc
from benchmarks.chats import chat
from benchmarks.report import Report
from benchmarks.samples import Json
from benchmarks.select_stream import BUDGET, CALLERS
from benchmarks.served import Served, served
from ctxsvc.wire.rpcs import RPCS

ROUNDS = 5
CALLS_EACH = 12  # by each caller, in each round

Select = Callable[[list[Json]], Awaitable[list[int]]]


def run(report: Report) -> None:
    title = f"over HTTP, {CALLERS} callers"
    with served() as server, report.table(title):
        asyncio.run(_measure(report, server))


async def _measure(report: Report, server: Served) -> None:
    headers = {"content-type": "application/json"}
    async with (
        aiohttp.ClientSession(server.url, headers=headers) as http,
        ctxsvc.AsyncClient(server.address) as client,
    ):

        async def over_http(messages: list[Json]) -> list[int]:
            body = orjson.dumps({"messages": messages, "settings": {"maxTokens": BUDGET}})
            async with http.post(RPCS["Select"].path, data=body) as reply:
                return orjson.loads(await reply.read())["selection"]["kept"]

        async def over_grpc(messages: list[Json]) -> list[int]:
            return (await client.select(messages, max_tokens=BUDGET)).kept

        known = chat(20)
        for work, make in {"Sent before": lambda: known, "Never seen": lambda: chat(20)}.items():
            spent = dict.fromkeys((over_http, over_grpc), 0.0)
            for is_counted in (False, *[True] * ROUNDS):
                for select in spent:
                    spent[select] += await _round(server, select, make) * is_counted
            ours, theirs = (ROUNDS * CALLERS * CALLS_EACH / seconds for seconds in spent.values())
            shown = {"ours": f"{ours:,.0f}/s", "peer": f"unary gRPC: {theirs:,.0f}/s"}
            report.add(work, ours / theirs, "× as many", **shown)


async def _round(server: Served, select: Select, make: Callable[[], list[Json]]) -> float:
    """The server's CPU seconds. Every answer is held to that of the plain function."""

    async def caller(histories: list[list[Json]]) -> list[list[int]]:
        return [await select(each) for each in histories]

    callers = [[make() for _ in range(CALLS_EACH)] for _ in range(CALLERS)]
    before = server.cpu_seconds()
    answers = await asyncio.gather(*map(caller, callers))
    spent = server.cpu_seconds() - before
    assert answers == [[ctxsvc.select(h, max_tokens=BUDGET).kept for h in each] for each in callers]
    return spent
