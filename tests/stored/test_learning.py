"""Learning cards from what the user said, through a scripted chat model."""

import json

import pytest

import ctxsvc
from ctxsvc import Card
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, Reply, chat_reply, facts_reply
from tests.server.probes import eventually, user
from tests.stored.planted_words import WITH_TOOLS

NOW = 1_800_000_000
MOVED = [user("I moved to Denver last week.")]


class Model:
    """`answer` is a reply, or makes one from what was asked."""

    def __init__(self):
        self.asked, self.answer = [], facts_reply()

    def __call__(self, request):
        self.asked.append(asked := json.loads(request.json["messages"][1]["content"]))
        return self.answer(asked) if callable(self.answer) else self.answer


def moving(asked):
    """Notes where the user lives, as a good model would."""
    facts, homes = [], [card for card in asked["cards"] if card["text"].startswith("Lives in")]
    for each in asked["conversation"]:
        if "message" in each and "moved to" in each["text"]:
            text = f"Lives in {each['text'].split()[3]}"
            older = {"action": "replace", "card": homes[0]["card"]} if homes else {}
            facts = [{"text": text, "message": each["message"], **older}]
    return facts_reply(*facts)


@pytest.fixture(scope="module")
def running():
    model = Model()
    with MockEndpoint(model) as endpoint:
        settings = {"summarizer_url": endpoint.url, "summarizer_model": "gpt-4o"}
        with Server(now=NOW, summarizer_input_tokens=2560, **settings) as server:
            yield model, server
            assert "internal error" not in server.log and "Denver" not in server.log


@pytest.fixture
def server(running):
    return running[1]


@pytest.fixture
def model(running):
    running[0].__init__()
    return running[0]


@pytest.fixture
def cards(client, name, model):
    model.answer = moving
    collection = client.cards(name)
    old = {"metadata": {"kind": "home"}, "always": True, "access_count": 3, "created_at": 5}
    collection.put([Card("home", "Lives in Boston", **old)])
    return collection


def found(cards):
    return [hit.card.text for hit in cards.search("lives in")]


def test_a_changed_fact_replaces_the_stale_one(client, cards):
    learned = cards.learn(MOVED, metadata={"app": "chat"})
    [new], [old] = learned.added, learned.replaced
    assert (new.text, new.always, new.access_count, new.created_at) == (
        "Lives in Denver",
        True,
        3,
        NOW,
    )
    assert new.metadata == {
        "kind": "home",
        "app": "chat",
        "source": "messages",
        "source_message": "0",
    }
    assert (old.text, old.replaced_by) == ("Lives in Boston", new.id)
    assert (cards.list(), learned.revision) == ([old, new], 2)
    assert found(cards) == ["Lives in Denver"]
    block = client.assemble([user("Where do I live?")], cards=cards.name).messages[0]["content"]
    assert "Denver" in block and "Boston" not in block
    cards.learn([user("I moved to Boston again.")])
    assert (found(cards), cards.info().card_count) == (["Lives in Boston"], 3)


def test_the_stale_card_is_found_by_the_fact_when_the_message_does_not_find_it(cards, model):
    cards.put([Card(f"k{n}", f"Bought item {n} last week.") for n in range(60)])
    assert [card.id for card in cards.learn(MOVED).replaced] == ["home"]
    assert ["Boston" in str(asked["cards"]) for asked in model.asked] == [False, True]


@pytest.mark.parametrize("fact", [{"action": "known", "card": 1}, "lives in  Boston."])
def test_what_is_known_is_dropped(cards, model, fact):
    model.answer = facts_reply(fact)
    learned = cards.learn(MOVED)
    assert (learned.added, learned.known, cards.info().revision) == ([], ["home"], 1)


def test_metadata_that_adds_up_past_its_limit_changes_nothing(cards):
    cards.put([Card("home", "Lives in Boston", metadata={"old": "x" * 200_000})])
    with pytest.raises(ctxsvc.LimitExceeded, match=r"^metadata"):
        cards.learn(MOVED, metadata={"new": "x" * 200_000})
    assert [card.id for card in cards.list()] == ["home"]


def test_a_dry_run_says_the_same_and_changes_nothing(client, cards, name):
    tried = cards.learn(MOVED, dry_run=True)
    assert (cards.info().revision, found(cards)) == (1, ["Lives in Boston"])
    done = cards.learn(MOVED)
    assert (tried.added, tried.replaced) == (done.added, done.replaced)
    assert client.cards(f"{name}-new").learn(MOVED, dry_run=True).added
    assert not client.list_collections(prefix=f"{name}-new")


def test_a_retry_applies_once_and_asks_no_model(cards, model):
    assert cards.learn(MOVED, request_id="once") == cards.learn(MOVED, request_id="once")
    assert (len(model.asked), cards.info().revision) == (1, 2)
    with pytest.raises(ctxsvc.InvalidArgument, match="was used for another write"):
        cards.learn([user("Else")], request_id="once")


BAD_REPLIES = {
    "prose": chat_reply("The user lives in Denver."),
    "no list": chat_reply('{"facts": "Lives in Denver"}'),
    "cut short": chat_reply('{"facts": []}', finish_reason="length"),
    "refused": Reply(status=401),
    "unknown card": facts_reply("Good", {"text": "Bad", "action": "replace", "card": 2}),
    "unknown message": facts_reply("Good", {"text": "Bad", "message": 2}),
    "unknown action": facts_reply("Good", {"text": "Bad", "action": "delete", "card": 1}),
    "no text": facts_reply("Good", {"text": " "}),
    "too many": facts_reply(*map(str, range(33))),
    "deep": chat_reply('{"facts":' + "[" * 5000 + "]" * 5000 + "}"),
}


@pytest.mark.parametrize("reply", BAD_REPLIES.values(), ids=BAD_REPLIES)
def test_a_bad_reply_changes_nothing(cards, model, reply):
    model.answer = reply
    with pytest.raises(ctxsvc.ModelFailed, match="nothing was learned"):
        cards.learn(MOVED)
    assert cards.info().revision == 1


def test_what_a_reply_keeps_of_a_card_that_it_splits_is_not_lost(cards, model):
    parts = "Lives in Boston", "Works from home"
    for order in parts, parts[::-1]:
        model.answer = facts_reply(
            *({"text": text, "action": "replace", "card": 1} for text in order)
        )
        learned = cards.learn(MOVED, dry_run=True)
        kept = [] if learned.replaced else ["Lives in Boston"]
        assert {*kept, *(card.text for card in learned.added)} == set(parts)


def test_reasoning_and_a_fence_around_the_reply_are_passed_over(cards, model):
    facts = json.dumps({"facts": [{"text": "Has a dog", "message": "1", "action": "add"}]})
    model.answer = chat_reply(f"<think>{{hm}}</think>Here:\n```json\n{facts}\n```")
    assert [card.text for card in cards.learn(MOVED).added] == ["Has a dog"]


@pytest.mark.parametrize("messages", WITH_TOOLS.values(), ids=WITH_TOOLS)
def test_the_model_is_shown_only_the_users_words(cards, model, messages):
    cards.learn(messages)
    assert model.asked[0]["conversation"] == [
        {"from": "user", "text": "Look it up.", "message": 1},
        {"from": "user", "text": "I like tea.", "message": 2},
    ]


def test_a_reply_is_context_that_no_fact_can_come_from(cards, model):
    cards.learn([{"role": "assistant", "content": "Are you vegan?"}, user("Yes.")])
    assert [each.get("message") for each in model.asked[0]["conversation"]] == [None, 1]


def test_a_long_conversation_goes_in_passages_and_is_one_write(cards, model):
    chatter = [user("Nothing much. " * 200) for _ in range(3)]
    learned = cards.learn([*MOVED, *chatter, user("I moved to Austin today."), user("Ha " * 5000)])
    assert len(model.asked) > 2 and "too long" in learned.warnings[0]
    assert [card.text for card in learned.replaced] == ["Lives in Boston", "Lives in Denver"]
    assert (found(cards), cards.info().revision) == (["Lives in Austin"], 2)
    model.asked.clear()
    with pytest.raises(ctxsvc.LimitExceeded, match="give fewer at a time"):
        cards.learn(chatter * 20)
    assert not model.asked


def test_a_card_that_changes_meanwhile_is_judged_again(cards, model):
    def edit_first(asked):
        model.answer = moving
        cards.put([Card("home", "Owns a flat in Boston")])
        return moving(asked)

    model.answer = edit_first
    assert not cards.learn(MOVED).replaced
    assert [card.text for card in cards.list()] == ["Owns a flat in Boston", "Lives in Denver"]


def test_a_message_that_is_removed_meanwhile_teaches_nothing(client, cards, model, name):
    chat = client.session(name)
    chat.append([user("Hello."), *MOVED], ids=["a", "b"])

    def remove_first(asked):
        model.answer = moving
        chat.remove("b")
        return moving(asked)

    model.answer = remove_first
    assert not cards.learn(session=name).added


def test_a_session_learns_from_each_message_once_even_across_a_failure(
    server, client, cards, model
):
    chat = client.session(f"{cards.name}/chat")
    chat.create(learn_into=cards.name)
    chat.append(MOVED, ids=["m1"])
    eventually(lambda: chat.info().revision == 3)
    assert cards.list()[1].metadata | {"kind": 0} == {
        "kind": 0,
        "source": chat.name,
        "source_message": "m1",
    }
    model.answer = chat_reply("Sorry.")
    chat.append([user("I moved to Austin today.")])
    eventually(lambda: chat.info().learning_failure)
    model.answer = moving
    server.restart()
    eventually(lambda: found(cards) == ["Lives in Austin"])
    assert [len(asked["conversation"]) for asked in model.asked] == [1, 1, 1]
    chat.update(learn_into="")
    assert chat.info().learn_into == ""


def test_erasing_stops_a_lesson_that_is_under_way(client, model, name):
    def erase_first(asked):
        erased.append(client.erase(f"{name}/"))
        return moving(asked)

    model.answer, erased = erase_first, []
    for session in (f"{name}/chat", f"other-{name}"):
        client.session(session).create(learn_into=f"{name}/cards")
        client.session(session).append(MOVED)
        eventually(lambda: erased and erased.pop())
    assert client.session(f"other-{name}").info().learn_into == ""
    assert client.erase(f"{name}/", dry_run=True).count == 0


def test_with_no_model_the_error_says_what_to_set(name):
    with Server() as server, server.client() as client:
        with pytest.raises(ctxsvc.InvalidArgument, match="summarizer_url and summarizer_model"):
            client.cards(name).learn(MOVED)
        with pytest.raises(ctxsvc.InvalidArgument, match="summarizer_url and summarizer_model"):
            client.session(name).create(learn_into=name)


def test_text_that_joined_a_users_turn_is_not_learned_from(cards, model):
    history = [user("Hello."), {"role": "assistant", "content": "Hello. " * 50}] * 20 + MOVED
    summary = ctxsvc.Summary("She moved to Paris.", covers=40)
    asked = {"strategy": "summary", "summary": summary, "model": "mistral-small"}
    [joined] = ctxsvc.select(history, **asked).messages
    assert "Paris" in joined["content"]
    cards.learn([joined])
    assert [each["text"] for each in model.asked[0]["conversation"]] == [MOVED[0]["content"]]
