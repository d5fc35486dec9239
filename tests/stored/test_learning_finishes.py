"""Background learning gets to the end, and says how far it is."""

import threading
import time
from contextlib import suppress

import pytest

from tests.mock_endpoint import Reply, chat_reply
from tests.server.probes import eventually, user
from tests.sessions.talk import reply
from tests.stored.scripted_memory import caught_up, facts_of, learning_server, say, told

DOWN = Reply(status=401)
UNUSABLE = {
    "prose": chat_reply("Sorry."),
    "empty": chat_reply(""),
    "filtered": Reply({"error": {"code": "content_filter"}}, status=400),
}


def test_it_is_tried_again_with_no_append_and_shows_meanwhile(
    learning, memory, model, new_chat, name
):
    def down(_):
        tried.append(time.monotonic())
        return DOWN

    server, chat, model.answer, tried = learning[1], new_chat(), down, []
    revision = chat.append([user("pet=cat"), reply("Noted."), user("home=Denver")]).revision
    eventually(lambda: len(tried) == 3 and server.metric("learning_backlog") == 2)
    info = chat.info()
    assert (info.backlog, info.set_aside, info.revision) == (2, 0, revision)
    assert "answered 401" in info.learning_failure
    assert tried[1] - tried[0] >= 1 and tried[2] - tried[1] >= 2
    model.answer = facts_of
    caught_up(chat)
    assert told(memory, f"{name}/cards") == ["home=Denver", "pet=cat"]
    assert chat.info().learning_failure == ""
    eventually(lambda: server.metric("learning_backlog") == 0)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_it_goes_on_after_a_restart_with_no_call(store_url, ending):
    with learning_server(store=store_url) as (model, server), server.client() as client:
        model.answer = DOWN
        client.session("chat").create(learn_into="cards")
        client.session("chat").append(user("pet=cat"))
        eventually(lambda: client.session("chat").info().learning_failure)
        getattr(server, ending)()
        model.answer = facts_of
        server.start()
        eventually(lambda: told(client, "cards") == ["pet=cat"])


@pytest.mark.parametrize("unusable", UNUSABLE.values(), ids=UNUSABLE)
def test_after_three_unusable_replies_a_passage_is_set_aside(
    learning, memory, model, new_chat, name, unusable
):
    server, chat = learning[1], new_chat()
    model.answer = lambda asked: (
        unusable if "job" in str(asked["conversation"]) else facts_of(asked)
    )
    chat.append(user("job=nurse"))
    eventually(lambda: chat.info().learning_failure)
    chat.append(user("pet=cat"))
    if unusable is UNUSABLE["prose"]:
        server.restart()  # which must not start the count again
    caught_up(chat)
    assert model.read == ["job=nurse"] * 3 + ["pet=cat"]
    assert (chat.info().set_aside, told(memory, f"{name}/cards")) == (1, ["pet=cat"])
    eventually(lambda: server.metric("learning_set_aside") == 1)
    model.answer = facts_of
    chat.update(learn_into=f"{name}/cards")
    caught_up(chat)
    assert (chat.info().set_aside, told(memory, f"{name}/cards")) == (0, ["job=nurse", "pet=cat"])
    eventually(lambda: server.metric("learning_set_aside") == 0)


def test_two_replicas_do_not_both_pay_for_a_passage(store_url):
    def slowly(asked):
        time.sleep(1.2)  # long enough for the other to look at the backlog
        return facts_of(asked)

    with (
        learning_server(store=store_url) as (first, one),
        learning_server(store=store_url) as (second, other),
        one.client() as client,
        other.client() as again,
    ):
        first.answer = second.answer = slowly
        client.session("chat").create(learn_into="cards")
        client.session("chat").append(user("pet=cat"))
        again.session("chat").append(user("job=nurse"))
        caught_up(client.session("chat"))
        assert sorted(first.read + second.read) == ["job=nurse", "pet=cat"]


def test_a_message_with_no_words_is_passed_without_the_model(model, new_chat):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    say(new_chat(), [image])
    assert not model.asked


def test_all_of_a_long_message_is_read(memory, model, new_chat, name):
    filler = "Nothing much happened that day. " * 1500
    say(new_chat(), f"pet=cat {filler} job=nurse {filler} home=Denver")
    assert told(memory, f"{name}/cards") == ["home=Denver", "job=nurse", "pet=cat"]
    model.asked.clear()
    learned = memory.cards(name).learn([user(f"pet=cat {filler * 20} home=Denver")])
    assert [card.text for card in learned.added] == ["pet=cat", "home=Denver"]
    assert len(model.asked) == 8 and "start and end" in learned.warnings[0]


def test_a_passage_whose_cards_cannot_be_stored_is_set_aside_too():
    with learning_server(max_cards=1) as (model, server), server.client() as client:
        (chat := client.session("chat")).create(learn_into="cards")
        say(chat, "pet=cat job=nurse")
        assert (len(model.asked), chat.info().set_aside) == (3, 1)


def test_two_replicas_that_learn_one_users_chats_at_once_leave_only_the_newer_fact(store_url):
    def together(asked):
        with suppress(threading.BrokenBarrierError):
            both.wait(5)
        both.abort()
        return facts_of(asked)

    both = threading.Barrier(2)
    with (
        learning_server(store=store_url) as (first, one),
        learning_server(store=store_url) as (second, other),
        one.client() as client,
        other.client() as again,
    ):
        first.answer = second.answer = together
        chats = client.session("ann/old/chat"), again.session("ann/new/chat")
        for chat, text, when in zip(chats, ("home=Boston", "home=Denver"), (1e9, 2e9), strict=True):
            chat.create(learn_into="ann/cards")
            chat.append(user(text), times=when)
        caught_up(*chats)
        assert told(client, "ann/cards") == ["home=Denver"]
