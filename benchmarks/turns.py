"""Whole turns from 32 callers, each in its own session, in the server's processor time.

The unit is a gRPC health check from as many callers, which is the least that a call can cost.
"""

import asyncio
import json
import statistics
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import grpc

import ctxsvc
from benchmarks.report import Report
from benchmarks.samples import Json, sample_path, tau_bench
from benchmarks.served import Served, served

CALLERS = 32
ROUNDS = 3
BUDGET = 8000
CARDS, PROMPTS = 300, 250
TURNS = 40  # of each chat
_CHECKS = 100

# Given a session's name and its caller's number, it says how many turns it took.
Caller = Callable[[str, int], Awaitable[int]]


def run(report: Report) -> None:
    with served() as server, report.table(f"{CALLERS} callers, durably stored in SQLite"):
        asyncio.run(_measure(report, server))


async def _measure(report: Report, server: Served) -> None:
    async with (
        ctxsvc.AsyncClient(server.address, timeout=120) as client,
        grpc.aio.insecure_channel(server.address) as channel,
    ):
        floor = partial(_check_health, channel.unary_unary("/grpc.health.v1.Health/Check"))
        agent, assistant = _Agent(client), _Assistant(client)
        await assistant.stock()
        for work, kind, target in (
            ("An agent's turn on a session's stream", agent, 2.2),
            ("Append, then Assemble with cards, a library and match_request", assistant, 9),
        ):
            await kind.check()
            turns, checks = [], []
            for number in range(ROUNDS):
                checks.append(await _seconds_each(server, floor, ""))
                turns.append(await _seconds_each(server, kind.talk, f"{target}/{number}"))
            ours, theirs = statistics.median(turns), statistics.median(checks)
            report.costlier(work, ours, "a health check", theirs, target)


async def _seconds_each(server: Served, caller: Caller, name: str) -> float:
    start = server.cpu_seconds()
    turns = await asyncio.gather(*(caller(f"{name}/{each}", each) for each in range(CALLERS)))
    return (server.cpu_seconds() - start) / sum(turns)


async def _check_health(check: grpc.aio.UnaryUnaryMultiCallable, *_: object) -> int:
    for _ in range(_CHECKS):
        await check(b"", timeout=120)
    return _CHECKS


def _turns(messages: list[Json]) -> Iterator[slice]:
    """The messages that are new at each request to the model."""
    is_reply = [message["role"] == "assistant" for message in messages]
    ends = [at for at in range(1, len(messages)) if is_reply[at] and not is_reply[at - 1]]
    return map(slice, [0, *ends], ends)


class _Agent:
    """tau-bench's conversations, with a selection before each reply."""

    def __init__(self, client: ctxsvc.AsyncClient) -> None:
        self._client, self._conversations = client, tau_bench()

    async def talk(self, name: str, number: int) -> int:
        messages = self._conversations[number % len(self._conversations)]
        turns = list(_turns(messages))
        async with self._client.session(name).stream() as live:
            for new in turns:
                await live.select(append=messages[new], max_tokens=BUDGET)
        return len(turns)

    async def check(self) -> None:
        messages = max(self._conversations, key=len)
        async with self._client.session("checked agent").stream() as live:
            for new in _turns(messages):
                selected = await live.select(append=messages[new], max_tokens=BUDGET)
                expected = ctxsvc.select(messages[: new.stop], max_tokens=BUDGET)
                assert selected.messages == expected.messages


class _Assistant:
    """LoCoMo's chats, each caller with cards of its own, and one library of ToolE's tools."""

    def __init__(self, client: ctxsvc.AsyncClient) -> None:
        self._client = client
        chats = json.loads(sample_path("recall/locomo_dev.json").read_bytes())
        self._chats = [
            [{"role": turn["role"], "content": turn["content"]} for turn in chat["messages"]]
            for chat in chats
        ]

    async def stock(self) -> None:
        tools = json.loads(sample_path("requests/toole.json").read_bytes())["tools"]
        prompts = [ctxsvc.Prompt(name, text, summary=text) for name, text in tools.items()]
        prompts += ctxsvc.load_prompts(sample_path("prompts"))
        optional = [prompt for prompt in prompts if prompt.priority < 10]
        await self._client.library("library").put(optional[:PROMPTS])
        facts = json.loads(sample_path("recall/locomo_dev_cards.json").read_bytes())
        for number in range(CALLERS):
            first = number % len(facts)
            texts = [fact["text"] for some in facts[first:] + facts[:first] for fact in some]
            cards = [ctxsvc.Card(f"c{row}", text) for row, text in enumerate(texts[:CARDS])]
            await self._client.cards(f"cards/{number}").put(cards)
        self._talks = 0

    def _next_chat(self, number: int) -> list[Json]:
        """Each begins further on, so that the library has not met all its requests before."""
        self._talks += 1
        chat = self._chats[number % len(self._chats)]
        return chat[2 * (7 * self._talks % (len(chat) // 2 - TURNS)) :][: 2 * TURNS]

    def _assemble(self, number: int, **history: object) -> Awaitable[ctxsvc.Context]:
        return self._client.assemble(
            **history,
            max_tokens=BUDGET,
            library="library",
            match_request=True,
            cards=f"cards/{number}",
        )

    async def talk(self, name: str, number: int) -> int:
        messages, session = self._next_chat(number), self._client.session(name)
        turns = list(_turns(messages))
        for new in turns:
            await session.append(messages[new])
            await self._assemble(number, session=name)
        return len(turns)

    async def check(self) -> None:
        messages, session = self._next_chat(0), self._client.session("checked assistant")
        for new in _turns(messages):
            await session.append(messages[new])
            expected = await self._assemble(0, messages=messages[: new.stop], read_only=True)
            context = await self._assemble(0, session=session.name, read_only=True)
            assert context.messages == expected.messages
