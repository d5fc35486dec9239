"""What stands before a provider's own summary is not read, and costs nothing."""

import pytest

import ctxsvc
from tests.history import distant_runs as runs
from tests.history.guarantee import NOTE_LABEL, STRATEGIES, checked, cold
from tests.history.sketches import says, thinking, tool_result, tool_use, words

ASKED = {"format": "anthropic", "model": "claude-opus-4-6", "max_tokens": 4000}


def rounds(name, count, size=200, opening=()):
    messages = []
    for id in (f"{name}{number}" for number in range(count)):
        messages.append(says("assistant", [*opening, tool_use(id)]))
        messages.append(says("user", [tool_result(id, words(size, id))]))
    return messages


IGNORED = [says("user", "Mend it."), *rounds("old", 40, opening=[thinking()])]


def compacted(count, size=200):
    return [*IGNORED, *rounds("sum", 1, size, [runs.compaction("So far.")]), *rounds("new", count)]


def test_what_the_provider_ignores_is_free():
    messages, asked = compacted(2), {"model": ASKED["model"]}
    live = ctxsvc.count_tokens(messages[len(IGNORED) :], **asked)
    assert ctxsvc.count_tokens(messages, **asked).tokens == live.tokens
    fitted = ctxsvc.fit({"messages": messages, **asked}, live.tokens, cache_breakpoints=False)
    assert (fitted.body["messages"], fitted.tokens) == (messages, live.tokens)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_cut_leaves_it_alone(strategy):
    messages = compacted(30)
    selection = checked(messages, strategy=strategy, **ASKED)
    assert selection.messages[: len(IGNORED) + 1] == messages[: len(IGNORED) + 1]
    assert selection.messages != messages


@pytest.mark.parametrize(("count", "size"), [(60, 200), (0, 9000)])
def test_the_note_goes_after_the_block(count, size):
    sent = checked(compacted(count, size), strategy="agent", **ASKED).messages
    [place] = [row for row, message in enumerate(sent) if NOTE_LABEL.strip() in str(message)]
    assert place >= len(IGNORED) + 2


def test_so_does_the_block_of_prompts_and_cards(client, name):
    chat, cards = client.session(name), client.cards(name)
    chat.create(**ASKED)
    chat.append(compacted(2))
    cards.put([ctxsvc.Card("rule", "Never restart the database.", always=True)])
    sent = client.assemble(session=name, cards=name).messages
    assert [row for row, each in enumerate(sent) if "Never restart" in str(each)] == [
        len(IGNORED) + 2
    ]


@pytest.mark.parametrize("strategy", ["stable", "agent"])
def test_a_history_that_grew_past_the_block_is_cut_as_one_read_at_once(strategy):
    messages = compacted(20)
    for end in range(len(IGNORED) - 4, len(messages) + 1, 2):
        grown = checked(messages[:end], strategy=strategy, **ASKED)
        anew = ctxsvc.select(messages[:end], strategy=strategy, **ASKED, **cold())
        assert grown.messages == anew.messages


def test_a_compaction_that_failed_frees_nothing():
    messages = [*IGNORED, *rounds("sum", 1, opening=[runs.compaction(None)])]
    assert all(ctxsvc.count_tokens(messages).per_message)


def test_before_openais_item_only_the_users_messages_are_charged():
    def calls(name):
        ids = [f"{name}{number}" for number in range(40)]
        return [item for id in ids for item in (runs.call(id), runs.output(id, words(200, id)))]

    before = [says("user", "Mend it."), *calls("old")]
    items = [*before, {"type": "compaction", "encrypted_content": "sealed"}, *calls("new")]
    first, *ignored = ctxsvc.count_tokens(items).per_message[: len(before)]
    assert first and not any(ignored)
    sent = checked(items, format="openai_responses", strategy="agent", max_tokens=2000).messages
    assert sent[: len(before) + 1] == items[: len(before) + 1]
    assert NOTE_LABEL.strip() in str(sent[len(before) + 1 :])
