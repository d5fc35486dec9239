"""The agent strategy in a session, and fetching what it cut."""

import pytest

import ctxsvc
from ctxsvc.history.handles import of_text
from ctxsvc.testing import Server
from tests.agent_runs import NOTE, QUERY, ROUNDS, handles_in, listing, places_of, run
from tests.conversations import requests_sent
from tests.sessions.talk import user

OPTIONS = ctxsvc.AgentOptions(refill=0.8, note_share=0.08, recall_share=0.1)
ASKED = {"max_tokens": 4000, "strategy": "agent", "options": OPTIONS}


def check_handles(session, messages, selection):
    handles = handles_in(selection.messages)
    assert handles
    for handle in handles:
        assert session.fetch(handle) == ctxsvc.fetch(messages, handle)
        assert session.fetch(handle, 1) == ctxsvc.fetch(messages, handle, 1)


@pytest.mark.parametrize("query", [None, QUERY])
@pytest.mark.parametrize("format", ROUNDS)
def test_each_step_is_as_in_process_by_call_and_on_a_stream(client, name, format, query):
    session, known = client.session(name), 0
    session.create(format="message" if format == "typed" else format, **ASKED)
    with session.stream() as live:
        for history in requests_sent(format, run(format)):
            expected = ctxsvc.select(history, query=query, format=session.info().format, **ASKED)
            assert live.select(append=history[known:], query=query, explain=True) == expected
            assert session.select(query=query) == expected
            known = len(history)
    check_handles(session, history, expected)


def test_its_options_are_kept_unless_replaced(client, name):
    session = client.session(name)
    session.create(**ASKED)
    session.append(run())
    assert session.select(strategy="agent") == ctxsvc.select(run(), **ASKED)
    other = ASKED | {"options": ctxsvc.AgentOptions(note_share=0)}
    assert session.select(**other) == ctxsvc.select(run(), **other) != session.select()
    # With no strategy named they would mean auto, and so end the session's use of agent.
    for call in (session.select, session.update):
        with pytest.raises(ctxsvc.InvalidArgument, match="give strategy too"):
            call(options=OPTIONS)


def test_a_summarized_message_can_still_be_fetched(client, name):
    session = client.session(name)
    session.create(**ASKED)
    session.append(run())
    summary = session.compress(keep_recent=20).summary
    selection = session.select()
    assert selection == ctxsvc.select(run(), summary=summary, **ASKED)
    assert selection.has_summary
    check_handles(session, run(), selection)


async def test_the_asyncio_client_fetches_too(server, name):
    async with ctxsvc.AsyncClient(server.address) as client:
        session, text = client.session(name), listing("f", 400)
        with pytest.raises(ctxsvc.NotFound, match="session"):
            await session.fetch(of_text(text))
        await session.create()
        with pytest.raises(ctxsvc.NotFound, match="handle"):
            await session.fetch(of_text(text))
        await session.append(user(text))
        assert await session.fetch(of_text(text)) == text
        assert await session.fetch(of_text(text), page=2) == ctxsvc.fetch(
            [user(text)], of_text(text), 2
        )


def test_a_restart_keeps_the_answers_and_brings_back_nothing_that_was_taken_out():
    messages = run()
    ids = [f"m{row}" for row in range(len(messages))]
    target = 18  # a pasted file
    selection = ctxsvc.select(messages, **ASKED)
    [stretch] = handles_in(selection.messages[places_of(NOTE, selection.messages)[0]])
    gone = of_text(messages[target]["content"]), stretch
    changes = {
        "edited": lambda session: session.edit(ids[target], user("[redacted]")),
        "removed": lambda session: session.remove(ids[target]),
        "rewound": lambda session: session.rewind(ids[target - 1]),
    }

    def check(client):
        whole = client.session("whole")
        assert whole.info().settings == ASKED | {"options": ctxsvc.Options(agent=OPTIONS)}
        assert whole.select() == selection
        check_handles(whole, messages, selection)
        for session in map(client.session, changes):
            for handle in gone:
                with pytest.raises(ctxsvc.NotFound):
                    session.fetch(handle)
            assert session.fetch(of_text(messages[2]["content"])) == messages[2]["content"]
            now = session.select()
            assert now.messages == ctxsvc.select(session.messages(), **ASKED).messages
            assert not any("pasted4_" in session.fetch(h) for h in handles_in(now.messages))

    with Server() as server, server.client() as client:
        for name in ("whole", *changes):
            (session := client.session(name)).create(**ASKED)
            session.append(messages, ids=ids)
            assert session.select() == selection
            assert all("pasted4_" in session.fetch(handle) for handle in gone)
        for name, change in changes.items():
            change(client.session(name))
        check(client)
        server.restart()
        check(client)
