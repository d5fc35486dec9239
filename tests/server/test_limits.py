"""Each limit at its edge and just past it, on a server whose memory is capped."""

import json
import resource
from itertools import repeat

import numpy as np
import pytest

import ctxsvc
from ctxsvc import Card, Message, Prompt
from ctxsvc.base.limits import DEFAULT_LIMITS, Limits
from ctxsvc.client.calls.columns import CHUNK_ROWS
from ctxsvc.memory.columns import as_columns
from ctxsvc.testing import Server
from ctxsvc.v1.history_pb2 import CountTokensRequest
from ctxsvc.wire.columns import write_request
from tests.server.probes import MIB, ask, code_of, memory_of, start_call, user
from tests.soak import IS_SOAK

pytestmark = [
    pytest.mark.soak,
    pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="capping memory needs Linux"),
]

SMALLER = Limits(request_bytes=8 * MIB, messages=2000, prompts=1000, cards=40_000)
LIMITS = DEFAULT_LIMITS if IS_SOAK else SMALLER
HEADROOM = 3072 * MIB if LIMITS is DEFAULT_LIMITS else 512 * MIB


def cap_memory(server):
    cap = memory_of(server, "VmData") + HEADROOM
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (cap, cap))


@pytest.fixture(scope="module")
def server():
    with Server(**{f"max_{name}": getattr(LIMITS, name) for name in Limits.__slots__}) as running:
        cap_memory(running)
        yield running
        assert "internal error" not in running.log


@pytest.fixture
def client(server):
    with server.client(timeout=300) as connected:
        yield connected


def check_edge(call, limit):
    with pytest.raises(ctxsvc.LimitExceeded) as raised:
        call(limit + 1)
    assert raised.value.details["limit"] == limit
    return call(limit)


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def test_bytes_of_a_request(channel):
    def request(size):
        spare = CountTokensRequest(messages={"json": " " * size}).ByteSize() - size
        return {"messages": {"json": "[]".ljust(size - spare)}}

    assert CountTokensRequest(**request(LIMITS.request_bytes)).ByteSize() == LIMITS.request_bytes
    assert code_of(ask(channel, "CountTokens", request(LIMITS.request_bytes))) == "OK"
    too_large = request(LIMITS.request_bytes + 1)
    assert code_of(ask(channel, "CountTokens", too_large)) == "RESOURCE_EXHAUSTED"


async def test_every_kind_of_call_names_the_limit_on_bytes(server, client, name):
    messages, words = [user("x" * LIMITS.request_bytes)], f"limit of {LIMITS.request_bytes:,}"
    with client.session(name).stream() as stream:
        for call in (client.select, stream.append):
            with pytest.raises(ctxsvc.LimitExceeded, match=words):
                call(messages)
    async with ctxsvc.AsyncClient(server.address) as other:
        for call in (other.select, other.session(name).stream().append):
            with pytest.raises(ctxsvc.LimitExceeded, match=words):
                await call(messages)


@pytest.mark.parametrize("make", [user, lambda text: Message("user", text)], ids=["json", "typed"])
def test_messages_in_a_call(client, make):
    def select(size):
        return client.select([make(f"line {n}") for n in range(size)], max_tokens=1000)

    assert check_edge(select, LIMITS.messages).kept[-1] == LIMITS.messages - 1


def test_messages_in_a_session(client, name):
    session = client.session(name)
    session.append([user("a")] * (LIMITS.messages - 1))
    check_edge(lambda n: session.append([user("b")] * (n - LIMITS.messages + 1)), LIMITS.messages)
    assert session.info().message_count == LIMITS.messages


@pytest.mark.parametrize("is_remote", [False, True])
def test_levels_of_nesting(client, is_remote):
    select = client.select if is_remote else ctxsvc.select
    check_edge(lambda n: select([user("a") | {"x": nested(n - 1)}]), LIMITS.json_depth)
    with pytest.raises(ctxsvc.LimitExceeded, match=r"^tools"):
        select([], tools=[{"name": "f", "x": nested(LIMITS.json_depth - 1)}])


def test_tags_and_their_bytes(client):
    prompts = [Prompt(name="p", content="", summary="x" * 300)]
    check_edge(lambda n: client.match_prompts(map(str, range(n)), prompts), LIMITS.tags)
    assert check_edge(lambda n: client.match_prompts(["x" * n], prompts), 256).full_content


def test_prompts_in_a_call_and_in_a_library(client, name):
    prompts = [Prompt(name=str(number), content="a") for number in range(LIMITS.prompts + 1)]
    check_edge(lambda n: client.match_prompts(["a"], prompts[:n]), LIMITS.prompts)
    client.library(name).put(prompts[:1])
    check_edge(lambda n: client.library(name).put(prompts[1:n]), LIMITS.prompts)
    assert client.library(name).info().prompt_count == LIMITS.prompts


def test_requests_in_a_batch(client):
    assert len(check_edge(lambda n: client.select_batch([{"messages": []}] * n), 10_000)) == 10_000


def test_cards_in_a_ranking(client):
    def rank(size, limit=None):
        falling = np.arange(size)[::-1]
        return client.rank_cards(np.zeros(size, int), np.zeros(size), falling, limit=limit)

    assert len(check_edge(rank, LIMITS.cards)) == LIMITS.cards
    assert len(rank(LIMITS.cards * 3 // 2, limit=LIMITS.cards)) == LIMITS.cards


def test_cards_in_a_collection(client, name):
    def cards(start, stop):
        return [Card(id=str(number), text="a") for number in range(start, stop)]

    stored, last = client.cards(name), LIMITS.cards - 1
    for start in range(0, last, 100_000):
        stored.put(cards(start, min(start + 100_000, last)))
    check_edge(lambda n: stored.put(cards(last, n)), LIMITS.cards)
    stored.put([Card(id=str(last), text="b")])  # a full one still takes a replacement
    assert stored.info().card_count == LIMITS.cards
    assert stored.rank(limit=2).ids == ["0", "1"]


def test_cards_in_one_request():
    with Server(max_cards=1000) as small, small.client() as client:
        cap_memory(small)
        check_edge(lambda n: client.rank_cards(*np.zeros((3, n))), 1000)


@pytest.mark.parametrize("rpc", ["StreamScores", "StreamRanking"])
def test_a_stream_of_cards_is_not_held_in_memory(server, channel, rpc):
    chunk = as_columns(*np.ones((3, CHUNK_ROWS)))
    first = {"limit": 1000} if rpc == "StreamRanking" else {}
    chunks = 400  # 300 MiB, and 100 MiB of scores
    with open(f"/proc/{server.pid}/clear_refs", "w") as peak:
        peak.write("5")
    before = memory_of(server, "VmHWM")
    replies = start_call(
        channel, rpc, [first, *repeat(write_request(chunk, b""), chunks)], None, 300
    )
    assert sum(len(reply.scores) for reply in replies) == first.get("limit", chunks * CHUNK_ROWS)
    # While the server is short of CPU, grpc reads tens of MiB ahead of it.
    assert memory_of(server, "VmHWM") - before < 96 * MIB
