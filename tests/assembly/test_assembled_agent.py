"""Assemble under the agent strategy."""

import pytest

import ctxsvc
from tests.agent_runs import FACT, NOTE, QUERY, RECALLED, ROUNDS, handles_in, places_of, run
from tests.conversations import requests_sent
from tests.validity import faults
from tests.validity_order import new_breaches

OPTIONS = ctxsvc.AgentOptions(refill=0.8, note_share=0.08, recall_share=0.1, recall_by_default=True)
ASKED = {"max_tokens": 6000, "strategy": "agent", "options": OPTIONS}
BLOCK = "[Reference material"


@pytest.fixture
def sources(client, name):
    prompt = ctxsvc.Prompt("ports", "Name the port.", summary="Services")
    client.library(name).put([prompt])
    client.cards(name).put([ctxsvc.Card("c1", "Each file of the zeppelin service is in src/.")])
    return {"library": name, "tags": ["services"], "cards": name}


@pytest.mark.parametrize("query", [None, QUERY])
@pytest.mark.parametrize("format", ROUNDS)
def test_with_nothing_to_add_it_is_the_selection(client, name, format, query):
    messages = run(format)
    client.session(name).create(**ASKED)
    client.session(name).append(messages)
    expected = ctxsvc.select(messages, query=query, **ASKED)
    for context in (
        client.assemble(messages, query=query, **ASKED),
        client.assemble(session=name, query=query),
    ):
        for field in ("messages", "kept", "tokens", "decisions", "unchanged_prefix"):
            assert getattr(context, field) == getattr(expected, field), field


@pytest.mark.parametrize("query", [None, QUERY])
@pytest.mark.parametrize("format", ROUNDS)
def test_with_a_block_history_is_the_selection_for_its_room(client, name, sources, format, query):
    messages, session = run(format), client.session(name)
    session.create(**ASKED)
    session.append(messages)
    shares = ctxsvc.Shares(history=2, prompts=1, cards=1)
    listed = client.assemble(messages, query=query, shares=shares, **sources, **ASKED)
    stored = client.assemble(session=name, query=query, shares=shares, **sources)
    assert (stored.messages, stored.account) == (listed.messages, listed.account)
    assert (listed.prompts, listed.cards) == (["ports"], ["c1"])

    fixed = ctxsvc.count_tokens(messages[:1], format=listed.format)
    # The label, one step for the library, and a third of the cards' quarter.
    share = 6000 - (32 + 128 + (6000 - fixed.tokens + fixed.per_message[0]) // 12)
    history = list(listed.messages)
    [block] = places_of(BLOCK, history)
    del history[block]
    assert history == ctxsvc.select(messages, query=query, **ASKED | {"max_tokens": share}).messages
    assert places_of(NOTE, history)
    if query:
        assert places_of(RECALLED, listed.messages) == [block - 1] == [len(listed.messages) - 3]
        assert FACT in repr(listed.messages[block - 1])
    for handle in handles_in(listed.messages):
        assert session.fetch(handle) == client.fetch(messages, handle)


@pytest.mark.parametrize("query", [None, QUERY])
@pytest.mark.parametrize("format", ROUNDS)
@pytest.mark.parametrize("is_stored", [False, True], ids=["list", "session"])
def test_each_step_fits_is_valid_and_is_true_about_its_prefix(
    client, name, sources, format, query, is_stored
):
    session, known, earlier = client.session(name), 0, []
    named = {"format": "message" if format == "typed" else format}
    session.create(**named, **ASKED)
    for history in requests_sent(format, run(format)):
        session.append(history[known:])
        source = {"session": name} if is_stored else {"messages": history, **named, **ASKED}
        context = client.assemble(query=query, **source, **sources)
        counted = ctxsvc.count_tokens(context.messages, **named).tokens
        assert counted == context.tokens <= 6000
        assert not faults(format, context.messages)
        unchanged = context.unchanged_prefix
        assert context.messages[:unchanged] == earlier[:unchanged] or not known
        known, earlier = len(history), context.messages
    assert places_of(NOTE, context.messages)


@pytest.mark.parametrize("query", [None, QUERY])
@pytest.mark.parametrize("format", ROUNDS)
def test_for_a_strict_model_everything_joins_a_users_turn(client, name, sources, format, query):
    messages, session, model = run(format), client.session(name), "mistral-small"
    session.create(model=model, **ASKED)
    session.append(messages)
    for context in (
        client.assemble(messages, query=query, model=model, **sources, **ASKED),
        client.assemble(session=name, query=query, **sources),
    ):
        assert BLOCK in repr(context.messages)
        assert len(context.messages) == len(context.kept) < len(messages)
        assert not new_breaches(format, messages, context.messages)
        counted = ctxsvc.count_tokens(context.messages, model=model).tokens
        assert context.tokens == counted <= ASKED["max_tokens"]
