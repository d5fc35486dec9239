"""When a thing was said, and by whom."""

import math
from datetime import UTC, datetime, timedelta, timezone

import pytest

import ctxsvc
from ctxsvc import Card, Message
from tests.server.probes import user
from tests.sessions.talk import reply
from tests.stored.scripted_memory import caught_up, say, told

EVENING = datetime(2025, 3, 10, 19, 30, tzinfo=timezone(timedelta(hours=-7)))
IN_2022, IN_2023, IN_2025 = (datetime(year, 6, 1, tzinfo=UTC) for year in (2022, 2023, 2025))


def test_a_message_has_the_time_that_it_arrived_unless_the_caller_says(learning, memory, name):
    chat, now, evening = memory.session(name), learning[1].clock.now(), EVENING.timestamp()
    chat.append(user("arrived"), ids=["first"])
    chat.append([user("a"), reply("b"), user("c")], times=[5, None, math.nan])
    chat.append(user("in milliseconds") | {"timestamp": 1.7e12})
    chat.append([user("own") | {"timestamp": EVENING.isoformat()}, reply("in the same zone")])
    with chat.stream() as live:
        live.append([user("one time"), reply("for both")], times=EVENING)
    learning[1].clock.advance(60)
    chat.edit("first", user("edited"))
    chat.pin("first")
    learning[1].restart()
    assert [(each.time, each.utc_offset // 3600) for each in chat.records()] == [
        *[(now, 0), (5, 0), (now, 0), (None, 0), (now, 0)],
        *[(evening, -7), (now, -7), (evening, -7), (evening, -7)],
    ]


@pytest.mark.parametrize(
    ("times", "problem"),
    [([1, 2, 3], "has 3 for 2"), (1.7e12, "milliseconds"), ("soon", "is not a time")],
)
def test_a_bad_time_is_refused(memory, name, times, problem):
    with pytest.raises(ctxsvc.InvalidArgument, match=f"^times: .*{problem}"):
        memory.session(name).append([user("a"), user("b")], times=times)


@pytest.mark.parametrize("route", ["list", "session", "times"])
def test_the_model_is_told_the_speakers_own_day_and_name(learning, memory, model, name, route):
    learning[1].clock.set(EVENING)
    said = [("Ann", "trip=tomorrow"), ("Bob", "pet=cat")]
    messages = [Message("user", text, name=who, timestamp=EVENING) for who, text in said]
    if route == "list":
        memory.cards(name).learn(messages)
    else:
        plain = [user(text) | {"name": who} for who, text in said]
        chat = memory.session(name)
        chat.append(messages) if route == "session" else chat.append(plain, times=EVENING)
        memory.cards(name).learn(session=name)
    [asked] = model.asked
    assert "03-11" not in str(asked)
    assert [(m["name"], m["date"], m["weekday"]) for m in asked["conversation"]] == [
        ("Ann", "2025-03-10", "Monday"),
        ("Bob", "2025-03-10", "Monday"),
    ]
    learning[1].clock.advance(timedelta(days=30))
    memory.cards(name).learn([user("Hello.")])
    assert model.asked[1]["cards"][0] == {
        "card": 1,
        "text": "trip=tomorrow",
        "date": "2025-03-10",
        "name": "Ann",
    }
    card = memory.cards(name).list()[0]
    assert card.stated_at == EVENING.timestamp()
    block = memory.assemble([user("My trip?")], cards=name).messages[0]["content"]
    assert f'<card id="{card.id}" date="2025-03-10" speaker="Ann">' in block


def test_an_old_chat_that_is_learned_late_does_not_replace_a_newer_fact(memory, new_chat, name):
    chats = {year: new_chat(str(year)) for year in (2025, 2022, 2023)}
    say(chats[2025], "home=Denver", times=IN_2025)
    say(chats[2023], "home=Austin", times=IN_2023)
    say(chats[2022], "home=Boston", times=IN_2022)
    for year, home in (2025, "Denver"), (2023, "Austin"), (2022, "Boston"):
        assert told(memory, f"{name}/cards") == [f"home={home}"]
        chats[year].rewind(None)


def test_chats_that_are_learned_together_see_each_others_cards(memory, name):
    chats = [memory.session(f"{name}/{number}") for number in range(6)]
    for number, chat in enumerate(chats):
        chat.append(user(f"home=h{number}"), times=1e9 - number)
    for chat in chats:
        chat.update(learn_into=name)
    caught_up(*chats)
    assert told(memory, name) == ["home=h0"]


def test_a_card_with_no_source_counts_from_its_creation_or_its_correction(memory, name):
    cards, in_2023 = memory.cards(name), {"timestamp": IN_2023.isoformat()}
    cards.put([Card(t, f"{t}=put", created_at=IN_2022) for t in ("home", "pet")])
    cards.put([Card("pet", "pet=corrected"), Card("job", "job=put", created_at=IN_2025)])
    cards.learn([user("home=said pet=said job=said") | in_2023])
    assert told(memory, name) == ["home=said", "job=put", "pet=corrected"]


def test_the_grace_period_runs_from_when_a_card_was_learned(memory, name):
    memory.cards(name).learn([Message("user", "pet=cat", timestamp=IN_2022)])
    assert memory.cards(name).evict(limit=1).ids == []


def test_a_message_of_unknown_age_is_older_than_any_other(memory, model, new_chat, name):
    say(new_chat("dated"), "home=Denver", times=IN_2022)
    chat = new_chat()
    say(chat, "home=Boston pet=cat", times=math.nan)
    say(chat, "pet=dog", times=math.nan)
    assert told(memory, f"{name}/cards") == ["home=Denver", "pet=dog"]
    assert model.asked[-1]["conversation"][0]["date"] == "unknown"
    assert {"card": 2, "text": "pet=cat"} in model.asked[-1]["cards"]
