"""Selecting from a resident session, and session streams."""

import asyncio
import os
import statistics
import time
from contextlib import ExitStack
from functools import partial

import grpc
from langchain_core.messages import BaseMessage, convert_to_messages

import ctxsvc
from benchmarks.chats import chat, sentence
from benchmarks.report import Report
from benchmarks.samples import Json
from benchmarks.served import Served, served
from benchmarks.timing import Fresh, medians, seconds_of
from benchmarks.trimming import trim
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base import jsontext
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.settings import Ask, checked_settings
from ctxsvc.state.scope import Scope
from ctxsvc.state.sessions.session import Session, message_item
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.wire.rpcs import RPCS

BUDGET = 8000
STREAMS = 1000
WATCHERS = 8


def run(report: Report) -> None:
    with report.table("10,000 resident messages at 8,000 tokens, without the transport"):
        _resident(report, chat(10_000))
    with (
        served() as server,
        ctxsvc.Client(server.address) as client,
        report.table("on a stream, under stable"),
    ):
        _append_and_select(report, client)
    with (
        served() as server,
        report.table(f"{STREAMS:,} open streams, each appending and selecting"),
    ):
        asyncio.run(_many_streams(report, server))
    with report.table(f"{WATCHERS} watchers that have stopped reading"):
        _stalled_watchers(report)


def _resident(report: Report, messages: list[Json]) -> None:
    reader = Reader(builtin_models(), ByteCache(2**28), DEFAULT_LIMITS)
    session = Session(Scope(tenant="", reader=reader, limits=DEFAULT_LIMITS), "chat")
    bodies = enumerate(map(jsontext.dumps, messages))
    session.apply([message_item(str(row), row, False, body) for row, body in bodies], [])
    settings, objects = checked_settings(BUDGET), convert_to_messages(messages)
    counts = dict(zip(map(id, objects), ctxsvc.count_tokens(messages).per_message, strict=True))

    def select(query: str) -> list[bytes]:
        return session.select(Ask(settings, query))[1]

    def count_one(message: BaseMessage) -> int:
        return counts[id(message)]

    def count_all(some: list[BaseMessage]) -> int:
        return sum(map(counts.__getitem__, map(id, some)))

    for query in ("", sentence(8)):
        expected = ctxsvc.select(messages, max_tokens=BUDGET, query=query).messages
        assert list(map(jsontext.loads, select(query))) == expected
    peers = {
        "each": partial(trim, objects, BUDGET, count_one),
        "all": partial(trim, objects, BUDGET, count_all),
    }
    ours = {"stable": partial(select, ""), "recall": Fresh(partial(sentence, 8), select)}
    took = medians({**ours, **peers})
    for strategy, target in (("stable", 30), ("recall", 5)):
        theirs = min(took[name] for name in peers)
        report.faster(strategy, took[strategy], "trim_messages, counts precomputed", theirs, target)


def _append_and_select(report: Report, client: ctxsvc.Client) -> None:
    """A budget that 100 messages already overflow, so that both sessions return as much."""
    times: dict[int, list[float]] = {100: [], 100_000: []}
    client.session("long").append(chat(100_000))
    for number in range(12):
        client.session(f"short-{number}").append(chat(100))
        for size, name in ((100, f"short-{number}"), (100_000, "long")):
            with client.session(name).stream() as live:
                turn = Fresh(partial(chat, 2), lambda new: live.select(append=new, max_tokens=2000))
                times[size] += [seconds_of(turn) for _ in range(25)][5:]
    short, long = map(statistics.median, times.values())
    report.costlier("Append and select, 100,000 messages", long, "100 messages", short, 1.5)


async def _many_streams(report: Report, server: Served) -> None:
    """Each session is rewound now and then, so that what is stored does not grow."""
    seconds = float(os.environ.get("CTXSVC_BENCHMARK_SOAK_SECONDS", 300))
    messages, latencies, sizes = chat(20), list[float](), list[int]()
    end = time.monotonic() + seconds

    async def talk(session: ctxsvc.AsyncSession, delay: float) -> None:
        async with session.stream() as live:
            await asyncio.sleep(delay)
            last = (await live.append(messages)).ids[-1]
            while time.monotonic() < end:
                await asyncio.sleep(5)
                assert (await live.select(append=chat(1), max_tokens=400)).tokens <= 400
                await session.rewind(last)

    async def probe(client: ctxsvc.AsyncClient) -> None:
        await asyncio.sleep(seconds / 5)
        while time.monotonic() < end:
            start = time.perf_counter()
            await client.select(messages, max_tokens=400)
            latencies.append(time.perf_counter() - start)
            sizes.append(server.resident_bytes())
            await asyncio.sleep(0.05)

    async with ctxsvc.AsyncClient(server.address) as client:
        talkers = [talk(client.session(f"s{n}"), 5 * n / STREAMS) for n in range(STREAMS)]
        await asyncio.gather(probe(client), *talkers)
    p99 = statistics.quantiles(latencies, n=100)[98]
    typical = f"p50 {statistics.median(latencies) * 1e3:.2f} ms"
    report.add("A unary call meanwhile, p99", p99 * 1e3, " ms", ours=typical)
    first, last = (f"{size / 2**20:.0f} MiB" for size in (sizes[0], sizes[-1]))
    work = f"The server's memory after {seconds:g} s"
    report.add(
        work,
        sizes[-1] / sizes[0],
        "×",
        ours=last,
        peer=f"after {seconds / 5:g} s: {first}",
        at_most=1.05,
    )


def _stalled_watchers(report: Report) -> None:
    messages = [{"role": "user", "content": sentence(10_000)} for _ in range(1000)]
    watched, alone = (_memory_after(messages, watchers) for watchers in (WATCHERS, 0))
    written = sum(len(message["content"]) for message in messages)
    report.add(
        f"The server's memory after {written / 2**20:.0f} MiB of appends",
        watched / alone,
        "×",
        ours=f"{watched / 2**20:.0f} MiB",
        peer=f"no watchers: {alone / 2**20:.0f} MiB",
        at_most=1.05,
    )


def _memory_after(messages: list[Json], watchers: int) -> int:
    # With probing, the window would grow and the reader's own grpc would take in the backlog.
    options = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
    request, watches = pb.WatchSessionRequest(session="chat").SerializeToString(), []
    with served() as server, ctxsvc.Client(server.address) as client, ExitStack() as stack:
        for _ in range(watchers):
            channel = stack.enter_context(grpc.insecure_channel(server.address, options))
            watch = channel.unary_stream(
                RPCS["WatchSession"].path, response_deserializer=pb.WatchSessionResponse.FromString
            )
            watches.append(watch(request))
            next(watches[-1])
        for message in messages:
            client.session("chat").append(message)
        size = server.resident_bytes()
        # Cutting a reader off would save memory too, so each must still get everything.
        for replies in watches:
            seen: list[int] = []
            while len(seen) < len(messages):
                seen += [event.revision for event in next(replies).events]
            assert seen == list(range(1, len(messages) + 1))
    return size
