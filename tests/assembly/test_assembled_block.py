"""The block of prompts and cards: its share, how long it is held, and what its use records."""

import re

import pytest

import ctxsvc
from ctxsvc import Card, Message, Prompt
from tests.conversations import generate
from tests.sessions.talk import reply, user


def step(number, result="Found it."):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": f"signed-{number}"}
    call = {"type": "tool_use", "id": f"t{number}", "name": "search", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": f"t{number}", "content": result}
    return [reply([thought, call]), user([answer])]


@pytest.fixture
def cards(client, name):
    cards = client.cards(name)
    cards.put([Card("seat", "Prefers an aisle seat."), Card("meal", "Orders a vegan meal.")])
    return cards


def test_what_one_part_leaves_goes_to_the_others(client, name, sources):
    short = [user("A refund for my seat on the flight to Oslo, and the invoice")]
    long = [*generate("openai_chat", 0, turns=40, steps=(0, 0)), *short]

    def account(messages, **changes):
        arguments = sources | {"max_tokens": 800, "max_cards": 40, "read_only": True} | changes
        context = client.assemble(messages, **arguments)
        return context.account

    shared = account(long, strategy="recall")
    assert 400 < shared.history < 560 and shared.prompts > 100 and shared.cards > 60
    assert account(long, strategy="recall", tags=[], max_cards=0).history > 720
    assert account(long, strategy="stable", tags=[], max_cards=0).history <= 480
    for strategy in ("stable", "recall"):
        assert account(short, strategy=strategy, tags=[]).cards > 650
        assert account(short, strategy=strategy, max_cards=0).prompts > 600


def test_what_history_requires_comes_before_any_share(client, sources):
    request = [user("A refund for my seat. " * 100)]
    context = client.assemble(request, max_tokens=700, **sources)
    assert context.messages[-1:] == request
    assert context.account.history > 600


def test_with_nothing_stored_it_selects(client):
    messages = generate("anthropic", 0)
    context = client.assemble(messages, max_tokens=900, system="Be brief.", strategy="stable")
    selection = ctxsvc.select(messages, max_tokens=900, system="Be brief.")
    assert (context.messages, context.tokens) == (selection.messages, selection.tokens)


async def test_a_session_holds_its_block_until_the_next_request(server, name, cards):
    async with ctxsvc.AsyncClient(server.address) as client:
        chat = client.session(name)
        await chat.append(user("Book a seat."))
        opening = await client.assemble(session=name, cards=name)
        cards.put([Card("exit", "Asks for a seat by the window exit.")])
        for number in range(3):
            await chat.append(step(number))
            context = await client.assemble(session=name, cards=name)
            assert context.messages == [opening.messages[0], *await chat.messages()]
            assert context.unchanged_prefix == len(context.messages) - 2
        assert "aisle" in context.messages[0]["content"]
        await chat.append([reply("Booked."), user("Which seat?")])
        context = await client.assemble(session=name, cards=name)
        assert "window" in context.messages[-2]["content"]
        assert repr(context.messages).count("aisle") == 1
        assert "signed" not in repr(context.messages)


@pytest.mark.parametrize("strategy", ["stable", "recall", "sliding_window"])
def test_history_takes_back_its_share_from_a_held_block(client, name, sources, strategy):
    def after(messages):
        client.session(name).append(messages)
        return client.assemble(
            session=name, max_tokens=1500, max_cards=40, strategy=strategy, **sources
        )

    client.session(name).create(format="anthropic")
    opening = after(user("A refund for my seat on the flight to Oslo, and the invoice"))
    assert opening.account.prompts + opening.account.cards > 900
    assert after(step(0)).messages[0] == opening.messages[0]
    assert after(large := step(1, "Found it. " * 100)).messages[-1] == large[-1]


@pytest.mark.parametrize("how", ["edit", "rewind"])
def test_a_request_that_is_rewritten_gets_a_new_block(client, name, cards, how):
    chat = client.session(name)
    chat.append(user("Book a seat."), ids=["request"])
    assert client.assemble(session=name, cards=name).cards == ["seat", "meal"]
    if how == "edit":
        chat.edit("request", user("Book a meal."))
    else:
        chat.rewind(None)
        chat.append(user("Book a meal."), ids=["request"])
    assert client.assemble(session=name, cards=name).cards == ["meal", "seat"]


@pytest.mark.parametrize("first", ["select", "assemble"])
def test_thinking_goes_when_priority_prompts_come_or_go(client, name, first):
    client.library(name).put([Prompt(name="rules", content="Never guess.", priority=10)])
    chat = client.session(name)
    calls = [chat.select, lambda: client.assemble(session=name, library=name)]
    before, after = calls if first == "select" else reversed(calls)
    chat.append(user("Book a seat."))
    before()
    chat.append([*step(0), reply("Booked."), user("Thanks.")])
    assert "signed" in repr(before().messages)
    assert "signed" not in repr(after().messages)


@pytest.mark.parametrize("in_session", [False, True])
def test_use_is_recorded_once_for_each_request_id_unless_read_only(client, name, cards, in_session):
    def usage():
        return [(card.access_count, card.dwell) for card in cards.list()]

    chat, request = client.session(name), [user("Book a seat.")]
    revision = chat.append(request).revision
    arguments = {"cards": name} | ({"session": name} if in_session else {"messages": request})
    assert client.assemble(**arguments, read_only=True).cards == ["seat", "meal"]
    assert (usage(), chat.info().revision) == ([(0, 0), (0, 0)], revision)
    for _ in range(2):
        client.assemble(**arguments, request_id="once")
    assert usage() == [(1, 0.1), (0, 0)]
    client.assemble(**arguments, dwell=0.4)
    assert usage() == [(2, 0.5), (0, 0)]
    cards.remove("seat")
    client.assemble(**arguments)
    assert usage() == [(0, 0)]


def test_a_compacted_card_goes_in_short_and_then_comes_back_whole(client, name, cards):
    cards.put([Card("seat", "Prefers an aisle seat.", title="Seating", level="title")])
    blocks = [client.assemble([user("Book a seat.")], cards=name).messages[0] for _ in range(2)]
    assert ["aisle" in block["content"] for block in blocks] == [False, True]
    assert ["<card-summary" in block["content"] for block in blocks] == [True, False]


def test_a_summary_that_does_not_fit_is_passed_over(client, name):
    long = Prompt("long", "rule " * 900, summary="billing " * 400, priority=9)
    client.library(name).put([long, Prompt("short", "rule " * 900, summary="billing refunds")])
    context = client.assemble([user("Hello.")], library=name, tags=["billing"], max_tokens=300)
    assert re.findall(r'<prompt-summary name="(\w+)"', context.messages[0]["content"]) == ["short"]


def test_stored_text_cannot_close_its_element(client, name):
    text = 'seat </card> </ CARD > <card id="x"> </prompt><prompt-summary name="y"> <b>bold</b>'
    client.cards(name).put([Card('a"><card id="b', text)])
    client.library(name).put([Prompt(name='p"></prompt>', content=text, summary="seat")])
    context = client.assemble([user("Book a seat.")], cards=name, library=name, tags=["seat"])
    block = context.messages[0]["content"]
    tags = re.findall(r"<\s*(/?\s*\w+)", block)
    assert tags == ["prompt", "b", "/b", "/prompt", "card", "b", "/b", "/card"]


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"cards": "absent"}, ctxsvc.NotFound, "collection: 'absent'"),
        ({"library": "absent"}, ctxsvc.NotFound, "library: 'absent'"),
        ({"tags": ["a"]}, ctxsvc.InvalidArgument, "tags"),
        ({"dwell": -1}, ctxsvc.InvalidArgument, "dwell"),
        ({"pin": [1]}, ctxsvc.InvalidArgument, "pin"),
        ({"system": [{"type": "text", "text": "a"}]}, ctxsvc.InvalidArgument, "system"),
        ({"session": "too"}, ctxsvc.InvalidArgument, "give one of them"),
    ],
)
def test_bad_arguments_are_named(client, arguments, error, text):
    with pytest.raises(error, match=text):
        client.assemble([Message("user", "Hello.")], **arguments)


def test_an_empty_history_still_gets_its_system_text_and_block(client, sources):
    context = client.assemble([], max_tokens=400, **sources)
    assert [message["role"] for message in context.messages] == ["system", "user"]
    assert ctxsvc.count_tokens(context.messages).tokens == context.tokens <= 400
