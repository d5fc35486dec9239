"""Where nearly every request is a cut, the guarantee holds and the replay's work stays linear."""

import json
from itertools import pairwise

import pytest

import ctxsvc
from ctxsvc._core import cut_steps
from ctxsvc._core import cuts as kernel
from ctxsvc.history import shorten
from tests import conversations
from tests.history.guarantee import checked_or_least, cold, product_name
from tests.history.sketches import calls, result, says, words
from tests.history.test_stable_prefix import outcome, requests
from tests.validity import FORMATS

STRATEGIES = pytest.mark.parametrize("strategy", ["stable", "agent"])


def chat(size):
    return [says(("user", "assistant")[n % 2], f"{n} {words(3 + n % 5)}") for n in range(size + 1)]


def many_pins(size, strategy):
    messages, pins = chat(4 * size), range(0, 2 * size, 2)
    cost = ctxsvc.count_tokens(messages[: 2 * size : 2]).tokens
    return messages, {"pin": pins, "max_tokens": cost + 60}


def many_system_messages(size, strategy):
    rules = [says("system", f"Rule {n}.") for n in range(size)]
    return rules + chat(2 * size), {"max_tokens": ctxsvc.count_tokens(rules).tokens + 60}


def full_refill(size, strategy):
    return chat(3 * size), {"max_tokens": 14 * size, "options": {strategy: {"refill": 1}}}


@STRATEGIES
@pytest.mark.parametrize("make", [many_pins, many_system_messages, full_refill])
def test_the_messages_that_cuts_handle_grow_as_the_history_does(monkeypatch, make, strategy):
    handled, replay = [], kernel.Replay

    def counting(conversation, request, rooms, cutter, **rest):
        def thin(overflow):
            thinned = cutter.thin(overflow)
            handled[-1] += len(overflow.budget.required) + len(thinned.taken)
            return thinned

        return replay(conversation, request, rooms, cutter._replace(thin=thin), **rest)

    monkeypatch.setattr(f"ctxsvc.history.strategies.{strategy}.Replay", counting)
    for size in (300, 1200):
        handled.append(0)
        messages, asked = make(size, strategy)
        selection = ctxsvc.select(messages, strategy=strategy, **asked, **cold())
        assert selection.tokens <= asked["max_tokens"]
    assert 0 < handled[1] < 7 * handled[0]  # quadratic growth would give 16


@STRATEGIES
def test_a_pinned_result_is_not_parsed_again_for_every_cut(monkeypatch, strategy):
    parsed, real = [], shorten.Shortener
    monkeypatch.setattr(shorten, "Shortener", lambda *given: parsed.append(1) or real(*given))
    rows = json.dumps([{"id": n, "name": words(3)} for n in range(1000)])
    messages = [says("user"), calls("x"), result("x", rows), *chat(400)[1:]]
    selection = ctxsvc.select(messages, strategy=strategy, pin=[2], max_tokens=800, **cold())
    assert selection.decisions[2].fate == "shortened"
    assert 0 < len(parsed) <= 3


def test_a_crowd_of_system_messages_is_still_an_unchanged_prefix():
    messages, asked = many_system_messages(300, "stable")
    for end in range(501, 541, 2):
        assert ctxsvc.select(messages[:end], **asked).unchanged_prefix >= 300


@STRATEGIES
@pytest.mark.parametrize("format", FORMATS)
def test_skipped_cuts_keep_the_guarantee_and_depend_on_no_earlier_call(
    monkeypatch, format, strategy
):
    monkeypatch.setattr(cut_steps, "CROWD", 4)
    monkeypatch.setattr(cut_steps, "CROWDED_SHARE", 0.5)
    monkeypatch.setattr(cut_steps, "KEPT_FOR_EACH_SKIPPED", 1)
    asked = {"max_tokens": 1511, "strategy": strategy, "options": {strategy: {"refill": 1}}}
    sent = []
    for history in requests(format, conversations.generate(format, 5, turns=12)):
        sent.append(checked_or_least(history, format=format, **asked))
        named = {"format": product_name(format), **asked}
        assert outcome(history, **named) == outcome(history, **named, **cold())
    for earlier, selection in pairwise(sent):
        unchanged = selection.unchanged_prefix
        assert selection.messages[:unchanged] == earlier.messages[:unchanged]
