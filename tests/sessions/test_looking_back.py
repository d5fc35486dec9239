"""`select(until=…)` gives the selection of an earlier time, and changes nothing."""

import asyncio
import json
import urllib.request

import pytest

import ctxsvc
from ctxsvc.testing import Server
from tests.history.tool_runs import Run
from tests.mock_endpoint import MockEndpoint, embeddings_by
from tests.sessions.talk import turns

CHAT = turns(61, padding=" and so on" * 9)


def facts(selection):
    decisions = list(selection.decisions)
    return selection.messages, selection.tokens, selection.unchanged_prefix, decisions


def selected_after_each(session, messages):
    return {session.append(each).ids[0]: facts(session.select(explain=True)) for each in messages}


@pytest.mark.parametrize("strategy", ["stable", "recall", "agent"])
@pytest.mark.parametrize("kind", ["chat", "tools"])
def test_it_gives_what_was_given_then(client, name, strategy, kind):
    messages = CHAT if kind == "chat" else Run("anthropic").reads(range(12)).messages
    session = client.session(name)
    session.create(
        max_tokens=900 if kind == "chat" else 4000,
        strategy=strategy,
        format="openai_chat" if kind == "chat" else "anthropic",
        save="careful",
    )
    then = selected_after_each(session, messages)
    info, now = session.info(), facts(session.select(explain=True))
    assert len(now[0]) < len(messages) or now[0] != messages
    assert {key: facts(session.select(until=key, explain=True)) for key in then} == then
    assert (session.info(), facts(session.select(explain=True))) == (info, now)


def test_a_summary_that_has_been_replaced_is_made_again(client, name):
    session = client.session(name)
    session.create(strategy="summary")
    key = session.append(CHAT).ids[40]
    session.compress()
    again = ctxsvc.select(CHAT[:41], strategy="summary")
    then = session.select(until=key)
    assert again.has_summary and then.messages == again.messages
    assert "summary was made after that message" in then.warnings[0]


def test_later_pins_summaries_and_bills_are_left_out(client, name):
    session = client.session(name)
    session.create(max_tokens=900)
    key = session.append(CHAT[:41]).ids[-1]
    then = facts(session.select())
    session.pin(session.append(CHAT[41:]).ids[:1])
    session.compress(summary=ctxsvc.Summary("Earlier things.", covers=30))
    session.report_usage(session.select(), 1500)
    assert facts(session.select(until=key)) == then


@pytest.mark.parametrize("strategy", ["recall", "relevance"])
def test_with_an_embedder(strategy):
    with (
        MockEndpoint(embeddings_by(lambda text: [1, int(text[1]) % 4])) as endpoint,
        Server(embedder_url=endpoint.url, embedder_model="small") as server,
        server.client() as client,
    ):
        session, asked = client.session("s"), {"query": "m3", "strategy": strategy}
        key = session.append(CHAT[:41]).ids[-1]
        then = session.select(max_tokens=600, **asked)
        session.append(CHAT[41:])
        again = session.select(max_tokens=600, until=key, **asked)
        assert (again.kept, again.warnings) == (then.kept, [])


def test_by_every_way_in():
    async def asynchronously():
        async with ctxsvc.AsyncClient(server.address) as client:
            return await client.session("s").select(until=key)

    with Server(http="127.0.0.1:0") as server, server.client() as client:
        session = client.session("s")
        key = session.append(CHAT).ids[2]
        assert asyncio.run(asynchronously()).messages == CHAT[:3]
        with session.stream() as stream:
            sizes = [len(stream.select(until=until).messages) for until in (None, key, None)]
        assert sizes == [61, 3, 61]
        request = urllib.request.Request(
            f"{server.url}/ctxsvc.v1.SessionService/SelectSession",
            json.dumps({"session": "s", "until": key}).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as reply:
            assert json.load(reply)["selection"]["kept"] == [0, 1, 2]


def test_an_id_that_names_no_message(client, name):
    session = client.session(name)
    session.append(CHAT[:1])
    with pytest.raises(ctxsvc.NotFound, match=r"until: .* has no message 'gone'"):
        session.select(until="gone")
    with pytest.raises(ctxsvc.InvalidArgument, match="until"):
        session.select(until="")
