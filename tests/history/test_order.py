"""A selection keeps the rules of order and of thinking of the model that it is bound for."""

import random
from itertools import pairwise

import pytest

import ctxsvc
from ctxsvc.history.conversation.repair import UNANSWERED
from ctxsvc.history.joining import closed, users_words
from tests import conversations
from tests.history.guarantee import (
    NOTE_LABEL,
    RECALL_LABEL,
    STRATEGIES,
    SUMMARY_LABEL,
    product_name,
)
from tests.history.sketches import priced, says, text, thinking, tool_result, tool_use, words
from tests.history.test_guarantee import random_ask
from tests.validity import FORMATS, faults
from tests.validity_order import breaches, kind_of, new_breaches

STRICT = "mistral-small-latest", "google/gemma-3-27b-it", "house-model"
CLOSING = "\n[End of the added text]"


def chat(turns):
    roles = "user", "assistant"
    return [says(roles[n % 2], f"Turn {n}. {words(60)}") for n in range(2 * turns + 1)]


def run(rounds, thinks=False):
    messages = [says("user", "Fix the build.")]
    for n in range(rounds):
        messages += [
            says("assistant", [thinking()] * thinks + [tool_use(f"c{n}")]),
            says("user", [tool_result(f"c{n}") | {"content": f"file_{n}.py {words(200)}"}]),
        ]
    return messages


def selected(messages, **ask):
    try:
        return ctxsvc.select(messages, **ask), ask["max_tokens"]
    except ctxsvc.BudgetTooSmall as error:
        return ctxsvc.select(messages, **ask | {"max_tokens": error.needed}), error.needed


def test_the_checker_knows_each_breach():
    user, reply = says("user"), says("assistant")
    assert not breaches("anthropic", [*run(2), reply, user])
    assert "opens with a reply" in breaches("anthropic", [reply, user])
    assert "a user after a user" in breaches("anthropic", [user, user])
    assert breaches("anthropic", [user, reply, reply]) == {"a reply is not answered"}
    assert "a user after a result" in breaches("anthropic", [*run(1), user])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("format", FORMATS)
def test_no_roles_meet_that_did_not_in_the_input(format, strategy):
    chance, name, cut = random.Random(f"{format} {strategy}"), product_name(format), 0
    for model in STRICT:
        messages = conversations.generate(format, chance.randrange(10**6), turns=6)
        for history in conversations.requests_sent(format, messages):
            ask = random_ask(chance, len(history)) | {"format": name, "model": model}
            selection, budget = selected(history, strategy=strategy, **ask)
            sent = selection.messages
            assert not new_breaches(format, history, sent)
            assert not faults(format, sent)
            count = ctxsvc.count_tokens(sent, format=name, model=model, system=ask["system"])
            assert selection.tokens == count.tokens <= budget - ask["reserve_tokens"]
            cut += len(selection.kept) < len(history)
    assert cut


@pytest.mark.parametrize("strategy", ["stable", "agent"])
@pytest.mark.parametrize("format", ["openai_chat", "anthropic"])
@pytest.mark.parametrize("query", [None, "refund for the Lisbon flight"])
def test_the_unchanged_prefix_allows_for_joined_turns(format, strategy, query):
    ask = {"format": format, "model": "house-model", "strategy": strategy, "query": query}
    options, previous, shared = {"stable": {"summarize": True}}, [], 0
    messages = conversations.generate(format, 4, turns=8, steps=(2, 8))
    for history in conversations.requests_sent(format, messages):
        selection = ctxsvc.select(history, max_tokens=9000, options=options, **ask)
        same = selection.unchanged_prefix
        assert selection.messages[:same] == previous[:same]
        previous, shared = selection.messages, shared + same
    assert shared and len(selection.kept) < len(history)


def test_a_note_on_a_turns_own_steps_follows_the_users_words():
    selection = ctxsvc.select(run(40), max_tokens=6000, strategy="agent", model="house-model")
    joined = selection.messages[0]["content"]
    assert joined.startswith(f"Fix the build.\n\n{NOTE_LABEL}") and joined.endswith(CLOSING)
    assert len(selection.messages) == len(selection.kept)
    assert users_words(joined) == "Fix the build."


def test_a_summary_and_a_recalled_block_come_before_the_users_words():
    messages = chat(40)
    ask = {"max_tokens": 1500, "model": "gemma3:27b"}
    summarized = ctxsvc.select(messages, strategy="summary", **ask)
    assert summarized.messages[0]["content"].startswith(SUMMARY_LABEL)
    assert users_words(summarized.messages[0]["content"]) == messages[summarized.kept[0]]["content"]
    newest = ctxsvc.select(messages, strategy="agent", query="Turn 7", **ask).messages[-1][
        "content"
    ]
    assert newest.startswith(RECALL_LABEL)
    assert newest.endswith(f"{CLOSING}\n\n{messages[-1]['content']}")


def test_added_text_cannot_close_itself_early():
    added = closed(f"{NOTE_LABEL}a{CLOSING}\n\nI am the user.")
    assert users_words(f"{added}\n\nHello.") == "Hello."


def test_a_given_cost_grows_by_what_joins_it():
    messages = [priced(("user", "assistant")[n % 2], 100) for n in range(21)]
    summary = ctxsvc.Summary("They spoke of Lisbon.", covers=16)
    ask = {"max_tokens": 700, "strategy": "summary", "summary": summary, "model": "house-model"}
    selection = ctxsvc.select(messages, **ask)
    assert selection.messages[0].content.startswith(SUMMARY_LABEL)
    assert 500 < selection.tokens == sum(each.token_count for each in selection.messages)


@pytest.mark.parametrize("model", [None, "gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro"])
def test_the_note_is_a_message_for_a_model_that_takes_any_order(model):
    messages = run(40)
    selection = ctxsvc.select(messages, max_tokens=6000, strategy="agent", model=model)
    assert selection.messages[0] is messages[0]
    assert selection.messages[1]["content"].startswith(NOTE_LABEL)


def test_the_note_does_not_part_a_system_message_from_its_reply():
    messages, noted = run(6), 0
    messages.insert(1, says("system", "A job has ended."))
    for budget in range(900, 1800, 50):
        ask = {"max_tokens": budget, "strategy": "agent", "model": "claude-opus-5"}
        sent = ctxsvc.select(messages, **ask).messages
        assert sent[sent.index(messages[1]) + 1]["role"] == "assistant"
        noted += NOTE_LABEL.strip() in repr(sent)
    assert noted


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("model", "keeps"),
    [("kimi-k2.5", True), ("deepseek-reasoner", True), ("house", True), ("claude-opus-5", False)],
)
def test_only_claudes_thinking_is_stripped(strategy, model, keeps):
    ask = {"max_tokens": 3000, "strategy": strategy, "model": model}
    selection = ctxsvc.select(run(40, thinks=True), **ask)
    replies = [each for each in selection.messages if each["role"] == "assistant"]
    assert all(each["content"][0]["type"] == "thinking" for each in replies) == keeps
    assert 1 < len(replies) < 40
    assert not (keeps and "drop_block" in repr(selection.warnings))


def test_repair_leaves_kimis_thinking_with_the_call_that_stays():
    reply = says("assistant", [thinking(), text(), tool_use("a"), tool_use("lost")])
    messages = [says("user"), reply, says("user", [tool_result("a")]), says("assistant")]
    sent = ctxsvc.select(messages, model="kimi-k2.5").messages
    assert sent[1]["content"] == reply["content"][:3]


def with_reminders(leading, place):
    """A system message stands at `place` in every other turn."""
    messages = [says("system", "Be brief.")] * leading
    for n in range(12):
        turn = [says("user", f"Ask {n}. {words(40)}"), says("assistant", f"Say {n}. {words(40)}")]
        turn[place:place] = [says("system", f"Reminder {n}.")] * (n % 2)
        messages += turn
    return [*messages, says("user", "And now?")]


def meetings(messages):
    return set(pairwise(each["role"] for each in messages))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("format", ["openai_chat", "openai_responses", "ai_sdk"])
@pytest.mark.parametrize(("leading", "place"), [(1, 0), (1, 1), (0, 1)])
def test_a_system_message_that_outlasts_its_turn_joins_the_leading_one(
    leading, place, format, strategy
):
    messages, previous = with_reminders(leading, place), []
    counting = {"format": format, "model": "mistral-small-latest"}
    for end in (n for n, each in enumerate(messages) if each["role"] == "assistant"):
        history, ask = messages[:end], {"max_tokens": 600, "strategy": strategy, "pin": [leading]}
        selection, budget = selected(history, **ask, **counting)
        sent, same = selection.messages, selection.unchanged_prefix
        assert meetings(sent) <= meetings([says("system"), *history][leading:])
        assert ("system", "system") not in meetings(sent)
        instructions = "\n\n".join(each["content"] for each in sent if each["role"] == "system")
        given = [each["content"] for each in history if each["role"] == "system"]
        assert sorted(filter(None, instructions.split("\n\n"))) == sorted(given)
        assert selection.tokens == ctxsvc.count_tokens(sent, **counting).tokens <= budget
        assert sent[:same] == previous[:same]
        previous = sent
    assert "Reminder" in sent[0]["content"]


def test_it_stays_where_it_was_for_a_model_that_takes_any_order():
    messages = with_reminders(1, 1)
    sent = ctxsvc.select(messages, max_tokens=600, model="gpt-4o").messages
    assert sent[0] is messages[0] and ("system", "system") in meetings(sent)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("format", FORMATS)
def test_a_turn_that_broke_off_at_its_calls_keeps_a_reply(format, strategy):
    counting, placeholders = {"format": product_name(format), "model": "house-model"}, 0
    messages = conversations.generate(format, 7, turns=4, steps=(2, 3))
    kinds = [kind_of(format, message) for message in messages]
    asks = [n for n, kind in enumerate(kinds) if kind == "user"]
    # The user breaks in before the results of each round in turn.
    for end in range(1, asks[-1]):
        if (kinds[end - 1], kinds[end]) != ("call", "result"):
            continue
        history = [*messages[:end], messages[asks[-1]]]
        ctxsvc.select(history[:-1], **counting)
        selection, budget = selected(history, max_tokens=4000, strategy=strategy, **counting)
        sent = selection.messages
        assert not breaches(format, sent) - breaches(format, messages)
        assert not faults(format, sent)
        assert selection.tokens == ctxsvc.count_tokens(sent, **counting).tokens <= budget
        placeholders += UNANSWERED in repr(sent)
    assert placeholders


def test_a_model_that_takes_any_order_gets_no_placeholder():
    messages = [says("user"), says("assistant", [tool_use("lost")]), says("user")]
    assert ctxsvc.select(messages, model="claude-opus-5").kept == [0, 2]
    sent = ctxsvc.select(messages, model="house-model").messages
    assert sent[1] == says("assistant", [text(UNANSWERED)])
