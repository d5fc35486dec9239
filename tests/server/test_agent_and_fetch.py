"""The agent strategy and its handles over gRPC, with the messages sent in each call."""

import json

import pytest

import ctxsvc
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.history.handles import of_text
from ctxsvc.v1.selection_pb2 import DecisionReason
from ctxsvc.wire.messages import read_messages, write_messages
from ctxsvc.wire.rpcs import RPCS
from tests.agent_runs import NOTE, QUERY, RECALLED, ROUNDS, handles_in, listing, places_of, run
from tests.conversations import WRITERS, generate
from tests.server.probes import ask, code_of, user

OPTIONS = {"refill": 0.8, "note_share": 0.08, "recall_share": 0.1}
ASKED = {"max_tokens": 4000, "strategy": "agent", "options": ctxsvc.AgentOptions(**OPTIONS)}


@pytest.mark.parametrize("query", [None, QUERY])
@pytest.mark.parametrize("format", ROUNDS)
def test_a_selection_and_its_handles_are_those_made_in_process(either_client, format, query):
    messages = run(format)
    expected = ctxsvc.select(messages, query=query, **ASKED)
    assert either_client.select(messages, query=query, **ASKED) == expected
    assert places_of(NOTE, expected.messages)
    assert bool(places_of(RECALLED, expected.messages)) == bool(query)
    handles = handles_in(expected.messages)
    assert len(handles) > 1
    for handle in handles:
        for page in (None, 1):
            text = ctxsvc.fetch(messages, handle, page)
            assert either_client.fetch(messages, handle, page) == text


@pytest.mark.parametrize("format", WRITERS)
def test_so_they_are_in_every_format(client, format):
    messages = generate(format, 1, turns=25)
    asked = ASKED | {"query": "refund for the flight"}
    expected = ctxsvc.select(messages, **asked)
    assert client.select(messages, **asked) == expected
    assert client.select_batch([{"messages": messages, **asked}]) == [expected]
    texts = {handle: ctxsvc.fetch(messages, handle) for handle in handles_in(expected.messages)}
    assert {handle: client.fetch(messages, handle) for handle in texts} == texts != {}


@pytest.mark.parametrize("option", OPTIONS)
def test_each_option_crosses_the_wire(client, option):
    asked = {"max_tokens": 4000, "strategy": "agent", "query": QUERY}
    options = ctxsvc.AgentOptions(**{option: 0.01})
    changed = client.select(run(), options=options, **asked)
    assert changed == ctxsvc.select(run(), options=options, **asked)
    assert changed.messages != client.select(run(), **asked).messages


@pytest.mark.parametrize("changes_only", [False, True])
@pytest.mark.parametrize("format", ROUNDS)
def test_a_generated_stub_gets_the_same(channel, format, changes_only):
    messages = run(format)
    settings = {"max_tokens": 4000, "strategy": {"agent": OPTIONS}}
    request = RPCS["Select"].request(settings=settings, query=QUERY, changes_only=changes_only)
    write_messages(request.messages, messages)
    reply = ask(channel, "Select", request.SerializeToString()).selection
    sent = read_messages(reply.messages)
    if changes_only:
        sent = [sent.pop(0) if source == -1 else messages[source] for source in reply.sources]
    expected = ctxsvc.select(messages, query=QUERY, **ASKED)
    assert (sent, reply.tokens, reply.strategy) == (expected.messages, expected.tokens, "agent")
    reasons = {DecisionReason.Name(each.reason) for each in reply.decisions}
    assert {"DECISION_REASON_PARTS_CUT", "DECISION_REASON_RECALLED"} <= reasons


def test_pages_add_up_to_the_text_and_end_where_it_does(either_client):
    messages = [user(text := listing("é北🙂", 400))]
    *pages, last = (either_client.fetch(messages, of_text(text), page) for page in (1, 2, 3))
    assert last.endswith("[page 3 of 3]")
    assert "".join(page.rpartition("\n")[0] for page in (*pages, last)) == text
    for page in (0, -1, 4, 2**40, "1"):
        with pytest.raises(ctxsvc.InvalidArgument) as raised:
            either_client.fetch(messages, of_text(text), page)
        assert raised.value.field == "page"


@pytest.mark.parametrize("handle", ["cut:0123456789", "cut:01234567890", "", "no such thing"])
@pytest.mark.parametrize("messages", [run(turns=2), []], ids=["some", "none"])
def test_an_unknown_handle_is_not_found(either_client, messages, handle):
    with pytest.raises(ctxsvc.NotFound) as raised:
        either_client.fetch(messages, handle)
    assert raised.value.field == "handle"


def test_page_zero_is_not_taken_for_the_whole_text(channel):
    text = listing("f", 20)
    request = {"messages": {"json": json.dumps([user(text)])}, "handle": of_text(text)}
    assert ask(channel, "Fetch", request).text == text
    assert code_of(ask(channel, "Fetch", request | {"page": 0})) == "INVALID_ARGUMENT"


def test_half_of_a_surrogate_pair_comes_back_replaced(client, name):
    text = "🙂 \ud83d " + listing("f", 20)
    client.session(name).append(user(text))
    fetched = client.fetch([user(text)], of_text(text)), client.session(name).fetch(of_text(text))
    assert set(fetched) == {text.replace("\ud83d", "\ufffd")}


def test_the_tool_is_the_one_made_in_process(either_client):
    assert either_client.fetch_tool() == ctxsvc.fetch_tool()
    for format in FORMATS:
        assert either_client.fetch_tool(format) == ctxsvc.fetch_tool(format)
    with pytest.raises(ctxsvc.InvalidArgument, match="format"):
        either_client.fetch_tool("morse")
