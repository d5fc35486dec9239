"""What fits is sent whole, little is held back, and spare room is used."""

import random
from itertools import pairwise
from statistics import fmean

import numpy as np
import pytest

from ctxsvc import Card, Prompt
from ctxsvc.sources.cards import WrittenCard
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, embeddings_by
from tests.sessions.talk import reply, turns, user

FACTS = ["Allergic to peanuts.", "Lives in Denver.", "Has a dog.", "Plays chess.", "Is a nurse."]
POLICY = [
    Prompt("refunds", "Refunds take a week. " * 40, summary="Refunds"),
    Prompt("baggage", "One bag is free. " * 40, summary="Baggage"),
    Prompt("upgrades", "Upgrades cost $50. " * 40, summary="Upgrades"),
]
PADDING = " and so on" * 10


@pytest.fixture
def asked(client, name):
    client.library(name).put(POLICY)
    client.cards(name).put([Card(f"c{number}", text) for number, text in enumerate(FACTS)])
    return {"library": name, "cards": name, "match_request": True}


@pytest.fixture(params=["list", "session"])
def assemble(request, client, name):
    """Takes the whole of a history that only grows."""
    known = 0

    def call(messages, **arguments):
        nonlocal known
        if request.param == "list":
            return client.assemble(messages, **arguments)
        if new := messages[known:]:
            client.session(name).append(new)
        known = len(messages)
        return client.assemble(session=name, **arguments)

    return call


def chat(*requests):
    return [message for text in requests for message in (user(text), reply("I see."))][:-1]


def cuts_in(contexts):
    return sum(
        after.kept[: len(before.kept)] != before.kept for before, after in pairwise(contexts)
    )


def growing(messages):
    return [messages[:end] for end in range(1, len(messages) + 1, 2)]


@pytest.mark.parametrize("strategy", ["stable", "agent", "recall"])
@pytest.mark.parametrize("request_text", ["Hello.", "Refunds for my dog?"])
def test_what_fits_is_whole_and_filler_cuts_nothing(
    client, asked, assemble, strategy, request_text
):
    messages = [*turns(128, padding=PADDING), user(request_text)]
    matches = 0 if request_text == "Hello." else 1
    wanted = client.assemble(messages, **asked, max_cards=matches)
    context = assemble(messages, **asked, strategy=strategy, max_tokens=wanted.tokens)
    assert context.messages == wanted.messages
    assert (len(context.kept), len(context.prompts), len(context.cards)) == (129, matches, matches)


def test_a_growing_history_is_cut_once_it_must_be_and_stays_cut(client, asked, assemble):
    chance, contexts = random.Random(0), []
    subjects = [chance.choice(["Refunds", "Baggage", "My dog", "Well", "Hm"]) for _ in range(150)]
    for messages in growing(chat(*subjects)):
        contexts.append(context := assemble(messages, **asked, max_tokens=1600))
        subject = messages[-1]["content"].lower()
        assert subject in context.prompts or subject not in ("refunds", "baggage")
        assert subject != "my dog" or context.cards[0] == "c2"
    is_cut = [len(context.kept) < len(context.decisions) for context in contexts]
    assert is_cut == sorted(is_cut)
    assert 1300 < contexts[is_cut.index(True) - 1].account.history < 1600
    for before, after in pairwise(contexts):
        assert after.messages[: after.unchanged_prefix] == before.messages[: after.unchanged_prefix]
    assert cuts_in(contexts) == 2


@pytest.mark.parametrize("is_always", [False, True])
def test_little_is_held_back_and_a_growing_collection_moves_no_cut(
    client, name, assemble, is_always
):
    client.library(name).put(POLICY[:1])
    # Under stable, no room is held back for a recalled block as well.
    arguments = {"library": name, "cards": name, "max_tokens": 8000, "strategy": "stable"}
    cards, messages, contexts = client.cards(name), turns(161, padding=PADDING * 4), []
    for number, history in enumerate(growing(messages)):
        always = is_always and number % 4 == 0
        cards.put([Card(f"c{number}", f"Has been to town {number}.", always=always)])
        contexts.append(assemble(history, **arguments))
    cut = [context for context in contexts if len(context.kept) < len(context.decisions)]
    assert fmean(context.tokens for context in cut) > 0.7 * 8000
    # As many as with the final collection throughout, but for one step in the always cards' room.
    settled = [client.assemble(history, **arguments) for history in growing(messages)]
    assert 0 < cuts_in(contexts) <= cuts_in(settled) + is_always


@pytest.mark.parametrize("max_tokens", [None, 100_000])
def test_unmatched_cards_are_sent_and_that_is_no_use(client, name, asked, assemble, max_tokens):
    for _ in range(2):  # the second time, a session's block is a held one
        context = assemble([user("Suggest a restaurant")], **asked, max_tokens=max_tokens)
        assert context.cards == ["c4", "c3", "c2", "c1", "c0"]
    assert [card.access_count for card in client.cards(name).list()] == [0] * 5


def test_an_embedder_leaves_no_card_out_and_is_asked_about_earlier_requests_once():
    def vector(text):
        return [float("Denver" in text or "restaurant" in text), float("efund" in text), 0.01]

    with (
        MockEndpoint(embeddings_by(vector)) as endpoint,
        Server(embedder_url=endpoint.url, embedder_model="small") as server,
        server.client() as client,
    ):
        client.library("rules").put(POLICY)
        client.cards("me").put([Card(f"c{number}", text) for number, text in enumerate(FACTS)])
        messages = chat("Refunds?", *[f"Hm {n}" for n in range(8)], "Suggest a restaurant")
        context = client.assemble(messages, library="rules", cards="me", match_request=True)
        assert (context.cards[0], len(context.cards), context.warnings) == ("c1", 5, [])
        assert "refunds" in context.prompts
        assert sum("Hm " in repr(request.json) for request in endpoint.requests) == 1


def test_filler_is_the_most_exposed_of_all_the_collections(client, name):
    mine, ours = client.cards(f"{name}/me"), client.cards(f"{name}/org")
    mine.put(
        [
            Card("match", "Has a dog."),
            Card("rare", "Plays chess.", access_count=1),
            Card("often", "Is a nurse.", access_count=9),
            Card("replaced", "Lives in Boston.", access_count=99, replaced_by="x"),
            Card("removed", "Smokes.", access_count=99),
            Card("always", "Allergic to peanuts.", always=True, access_count=99),
        ]
    )
    mine.remove("removed")
    ours.put([Card("some", "Holidays are in May.", access_count=5)])
    context = client.assemble([user("My dog")], cards=[mine.name, ours.name], max_cards=3)
    assert context.cards == ["always", "match", "often", "some"]


def test_the_most_exposed_are_found_in_a_large_collection(client, name):
    counts = np.random.default_rng(0).permutation(3000).tolist()
    client.cards(name).put([Card(f"c{count}", "A fact.", access_count=count) for count in counts])
    context = client.assemble([user("Hello.")], cards=name, max_cards=3)
    assert context.cards == ["c2999", "c2998", "c2997"]


def test_the_prompts_of_earlier_requests_stay_newest_first(asked, assemble):
    messages = chat("Upgrades?", "Baggage?", "Refunds?", "Yes")
    assert assemble(messages, **asked).prompts == ["refunds", "baggage", "upgrades"]
    messages += [reply("Done."), user("Yes")]
    assert assemble(messages, **asked, exclude=["baggage"]).prompts == ["refunds", "upgrades"]
    messages += [reply("Done."), *chat(*["Yes"] * 15)]
    assert assemble(messages, **asked).prompts == []


def test_spare_room_goes_to_matches_then_earlier_prompts_then_filler(client, asked):
    messages = chat("Baggage?", "Refunds for my dog?")

    def sent(**arguments):
        return client.assemble(messages, **asked, **arguments, read_only=True)

    for left_out in ({"max_cards": 1, "exclude": ["baggage"]}, {"max_cards": 1}, {"max_cards": 2}):
        expected = sent(**left_out)
        assert sent(max_tokens=expected.tokens).messages == expected.messages
    assert (expected.prompts, expected.cards) == (["refunds", "baggage"], ["c2", "c4"])


def test_a_long_prompt_still_has_the_whole_share_of_the_block(client, name, asked, assemble):
    client.library(name).put([Prompt("style", "rule " * 700, summary="Style")])
    for history in growing(turns(121, padding=PADDING)):
        assert "style" in assemble(history, **asked, tags=["style"], max_tokens=2000).prompts


def test_spare_room_is_not_stuffed(client, name):
    subjects = ["apples", "boats", "cheese", "drums"]
    client.library(name).put([Prompt(each, "rule " * 3000, summary=each) for each in subjects])
    client.cards(name).put([Card(f"c{number}", "fact " * 1500) for number in range(16)])
    context = client.assemble(chat(*subjects, "Yes"), library=name, cards=name, match_request=True)
    assert (context.prompts, len(context.cards)) == (["drums"], 2)


def test_a_date_and_a_speaker_are_escaped_attributes():
    card = WrittenCard("c1", "Moved.", True)
    assert card.text == '<card id="c1">\nMoved.\n</card>\n'
    said = WrittenCard("c1", "Moved.", True, date="2025-03-10", speaker='Ann ">').text
    assert said.startswith('<card id="c1" date="2025-03-10" speaker="Ann &quot;&gt;">\n')
