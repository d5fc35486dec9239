"""Stored things answer as the plain calls do, wherever stops, crashes and evictions fall."""

import random

import pytest

from ctxsvc import Prompt
from tests.server.probes import MIB, MeteredServer
from tests.sessions.test_session_equals_stateless import History, outcome
from tests.soak import IS_SOAK
from tests.stored.test_stored_equals_stateless import NOW, Cards, Prompts
from tests.validity import FORMATS, WITH_SIGNED_THINKING

pytestmark = pytest.mark.soak

SEEDS, RESTARTS = (30, 3) if IS_SOAK else (1, 1)
ROOM = 2 * MIB


def run(seed, prepare):
    """`prepare(client)` gives each thing's write and check. They are shuffled with the faults.

    So the first call to meet a thing that is not resident may be a write or a read.
    """
    with MeteredServer(now=NOW, resident_bytes=ROOM) as server, server.client() as client:
        ballast = client.library("ballast")
        ballast.put([Prompt(name="large", content="x" * ROOM)])

        def evict():
            ballast.match([])
            assert server.metric("resident_bytes") == ROOM  # it left room for nothing else

        def crash():
            server.kill()
            server.start()

        writes, checks = zip(*prepare(client), strict=True)
        steps = [*writes * 24, *checks * 12, *[evict] * 12, *[crash, server.restart] * RESTARTS]
        random.Random(seed).shuffle(steps)
        for step in (*writes, *steps, *checks):
            step()
        assert "internal error" not in server.log


def session_steps(client, format, seed):
    # A session knows better than a plain call which signed thinking a rewrite has spoiled.
    signs = format in WITH_SIGNED_THINKING and seed % 2 == 0
    history = History(format, seed, thinking=0.5 * (signs or format not in WITH_SIGNED_THINKING))
    chat = client.session(format)
    chat.create(format=history.format)
    stream = chat.stream()

    def check():
        settings = history.settings()
        expected = history.expected(settings)
        for reader in history.random.sample((chat, stream), 2):
            assert outcome(reader.select, **settings) == expected
        stored = [(each.id, each.message, each.pinned) for each in chat.records()]
        pins = [key in history.pinned for key in history.ids]
        assert stored == list(zip(history.ids, history.messages, pins, strict=True))

    return lambda: history.write(chat, rewrites=not signs), check


@pytest.mark.parametrize("seed", range(SEEDS))
def test_sessions_and_their_open_streams(seed):
    run(seed, lambda client: [session_steps(client, format, seed) for format in FORMATS])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_collection_and_a_library(seed):
    cards, prompts = Cards(seed), Prompts(seed)

    def prepare(client):
        yield lambda: cards.write(client.cards("c")), lambda: cards.check(client, "c")
        yield lambda: prompts.write(client.library("l")), lambda: prompts.check(client, "l")

    run(seed, prepare)
