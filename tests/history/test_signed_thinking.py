"""Anthropic's thinking is never sent behind a prefix that it was not signed over."""

import pytest

import ctxsvc
from tests import conversations
from tests.history.guarantee import STRATEGIES, checked, checked_or_least
from tests.history.sketches import says, text, thinking, tool_result, tool_use, window, words
from tests.validity import ThinkingSigner

ASKS = [{"strategy": strategy} for strategy in STRATEGIES]
ASKS.append({"strategy": "stable", "options": {"stable": {"summarize": True}}})


def warns(selection):
    return any("drop_block" in warning for warning in selection.warnings)


def open_round(messages):
    """The latest assistant message, if it calls tools."""
    for message in reversed(messages):
        if message["role"] == "assistant":
            return message if message["content"][-1]["type"] == "tool_use" else None
    return None


@pytest.mark.parametrize("ask", ASKS)
@pytest.mark.parametrize("budget", [1500, 5000])
def test_over_a_whole_run_only_an_open_round_goes_stale_and_that_is_said(ask, budget):
    sent_thinking = 0
    for seed in range(3):
        signer, history = ThinkingSigner(), []
        for message in conversations.generate("anthropic", seed, turns=12, thinking=0.8):
            if message["role"] == "assistant":
                selection = checked_or_least(history, format="anthropic", max_tokens=budget, **ask)
                sent, latest = selection.messages, open_round(history)
                # With no thinking to protect, a round that a new request follows may be dropped.
                is_protected = latest is not None and "signed-" in repr(latest)
                assert not is_protected or any(each is latest for each in sent)
                for row in signer.stale(sent):
                    assert sent[row] is latest
                    assert warns(selection)
                sent_thinking += "signed-" in repr(sent)
                message = signer.sign(sent, message)
            history = [*history, message]
    assert sent_thinking > 10


def test_stable_keeps_the_thinking_made_after_a_cut():
    reply = says("assistant", [thinking(), text()])
    messages = [says("user", words(200)), reply, says("user", words(100)), reply, says("user")]
    selection = checked(messages, format="anthropic", max_tokens=400)
    assert selection.messages == messages[2:]


def test_a_message_that_was_only_thinking_is_dropped():
    messages = [says("user"), says("assistant"), says("user"), says("assistant", [thinking()])]
    selection = checked([*messages, says("user")], format="anthropic", **window(3))
    assert selection.kept == [2, 4]
    assert selection.decisions[3].reason == "emptied"


def test_a_system_message_goes_when_the_reply_it_needs_was_only_thinking():
    messages = [says("user"), says("assistant"), says("user"), says("system")]
    messages += [says("assistant", [thinking()]), says("user")]
    selection = checked(messages, format="anthropic", **window(1))
    assert selection.kept == [2, 5]
    assert selection.warnings[0].startswith("messages[3]")


def test_a_system_message_stays_when_the_reply_goes_on_after_its_thinking():
    messages = [says("user"), says("assistant"), says("user"), says("system")]
    messages += [says("assistant", [thinking()]), says("assistant"), says("user")]
    assert checked(messages, format="anthropic", **window(1)).kept == [2, 3, 5, 6]


def test_an_open_round_saved_a_block_to_a_message_keeps_its_thinking():
    messages = [says("user"), says("assistant"), says("user"), says("assistant", [thinking()])]
    messages += [says("assistant", [tool_use("x")]), says("user", [tool_result("x")])]
    selection = checked(messages, format="anthropic", **window(1))
    assert selection.messages == messages[2:]
    assert warns(selection)


def test_removing_only_earlier_thinking_needs_no_warning():
    messages = [says("user"), says("assistant", [thinking(words(500)), text()]), says("user")]
    messages += [says("assistant", [thinking(), tool_use("x")]), says("user", [tool_result("x")])]
    selection = checked(messages, format="anthropic", max_tokens=300, **window(9))
    assert selection.kept == [0, 1, 2, 3, 4]
    assert not warns(selection)


def test_thinking_that_once_overran_the_budget_does_not_fail_later_calls():
    messages = [says("user"), says("assistant", [thinking(words(900)), tool_use("x")])]
    messages += [says("user", [tool_result("x")])]
    with pytest.raises(ctxsvc.BudgetTooSmall):
        ctxsvc.select(messages, max_tokens=300)
    later = checked(
        [*messages, says("assistant"), says("user")], format="anthropic", max_tokens=300
    )
    assert later.kept == [0, 1, 2, 3, 4]
