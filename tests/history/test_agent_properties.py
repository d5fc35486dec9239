"""Whatever the history, agent is valid, fits, holds its prefix and can fetch what it cut."""

import json
import random
import re
import subprocess
import sys
from itertools import pairwise

import pytest

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from tests import conversations
from tests.history.agent_runs import HANDLE, MARKER, bulky, strings
from tests.history.guarantee import (
    NOTE_LABEL,
    RECALL_LABEL,
    added_text,
    checked_or_least,
    cold,
    product_name,
    without_agents_additions,
)
from tests.history.test_guarantee import random_ask
from tests.history.test_stable_prefix import outcome, requests, without_thinking
from tests.validity import FORMATS, is_request

every_format = pytest.mark.parametrize("format", FORMATS)
with_and_without_query = pytest.mark.parametrize("query", [None, "refund item_7 in Lisbon"])


def run(format, seed, **asked):
    histories = requests(format, bulky(format, seed, turns=9))
    return [(h, checked_or_least(h, format=format, strategy="agent", **asked)) for h in histories]


@every_format
@pytest.mark.parametrize("make", [conversations.generate, conversations.broken])
def test_it_meets_the_guarantee_with_any_options(format, make):
    chance, shortened = random.Random(format), 0
    for _ in range(2):
        messages = bulky(format, chance.randrange(10**6), make, turns=6)
        for history in conversations.requests_sent(format, messages):
            ask = random_ask(chance, len(history))
            shares = ("refill", "note_share", "recall_share")
            ask["options"]["agent"] = {name: chance.choice((None, None, 0, 1)) for name in shares}
            if chance.random() < 0.2:
                ask["summary"] = ctxsvc.Summary("They talked.", covers=len(history) // 2)
            selection = checked_or_least(history, format=format, strategy="agent", **ask)
            newest = max((r for r, m in enumerate(history) if is_request(format, m)), default=None)
            for row, sent in zip(selection.kept, without_agents_additions(selection), strict=False):
                if selection.summary is None and (row == newest or row in ask["pin"]):
                    holds_results = re.search("[rR]esult|Response", repr(history[row]))
                    assert holds_results or not is_request(format, sent) or sent is history[row]
            shortened += any(d.reason == "parts_cut" for d in selection.decisions)
    assert shortened


@every_format
@with_and_without_query
def test_the_result_does_not_depend_on_earlier_calls(format, query):
    chance = random.Random(format)
    for make in (conversations.generate, conversations.broken):
        messages = bulky(format, chance.randrange(10**6), make, turns=6)
        asked = {"format": product_name(format), "max_tokens": 3000, "query": query}
        for end in range(1, len(messages) + 1):
            grown = outcome(messages[:end], strategy="agent", **asked)
            if chance.random() < 0.25:
                assert outcome(messages[:end], strategy="agent", **asked, **cold()) == grown


def test_another_process_gives_the_same_messages_and_handles():
    messages = bulky("openai_chat", 3, turns=12)
    program = """
import ctxsvc, json, sys
s = ctxsvc.select(json.load(sys.stdin), strategy="agent", max_tokens=4000, query="item_7 Lisbon")
json.dump(s.messages, sys.stdout)
"""
    here = ctxsvc.select(messages, strategy="agent", max_tokens=4000, query="item_7 Lisbon")
    there = subprocess.run(
        [sys.executable, "-c", program], input=json.dumps(messages), capture_output=True, text=True
    )
    assert json.loads(there.stdout) == here.messages
    assert HANDLE.search(there.stdout)


@every_format
def test_it_only_appends_until_a_request_would_overflow(format):
    cuts = 0
    for (earlier, sent), (history, selection) in pairwise(run(format, 1, max_tokens=5000)):
        appended = sent.messages + history[len(earlier) :]
        if without_thinking(selection.messages) != without_thinking(appended):
            cuts += 1
            overflow = ctxsvc.count_tokens(appended, format=product_name(format)).tokens
            assert overflow > 5000 - 60 * len(sent.warnings)
    assert cuts >= 2


@every_format
@with_and_without_query
def test_the_unchanged_prefix_was_sent_before(format, query):
    held = 0
    for seed in range(2):
        for (_, sent), (_, selection) in pairwise(run(format, seed, max_tokens=6000, query=query)):
            unchanged = selection.unchanged_prefix
            assert selection.messages[:unchanged] == sent.messages[:unchanged]
            held += unchanged == len(sent.messages)
    assert held > 10


@every_format
def test_a_call_is_sent_as_it_was_written_unless_nothing_else_could_fit(format):
    name, long_calls = product_name(format), 0
    for seed, budget in ((1, 2000), (2, 3500), (3, 6000)):
        for history, selection in run(format, seed, max_tokens=budget):
            for row, sent in zip(selection.kept, without_agents_additions(selection), strict=True):
                arguments = calls_in(history[row], name)
                long_calls += any(len(each) > 500 for each in arguments)
                if any("cut:" in each for each in calls_in(sent, name)):
                    # Only a cut at which the whole of the required calls had no room may edit one.
                    assert any(
                        least_whole(history[:end], name) > budget
                        for end in range(row + 1, len(history) + 1)
                    )
    assert long_calls or format == "typed"


def calls_in(message, format):
    reader = Reader(builtin_models(), ByteCache(0), DEFAULT_LIMITS)
    [entry] = reader.entries(reader.format(format, None), [message])
    return [call.arguments for call in entry.calls]


def least_whole(history, format):
    """The least budget of stable, which never edits a call, with room for longer markers."""
    with pytest.raises(ctxsvc.BudgetTooSmall) as refused:
        ctxsvc.select(history, format=format, strategy="stable", max_tokens=0)
    return refused.value.needed + 64


def is_left_of(shown, original, handle):
    """Whether `shown` is the original with a marker for each stretch that is gone."""
    rest = original
    for place, part in enumerate(shown.split("[… ")):
        if place:
            marker = MARKER.match("[… " + part)
            assert marker[3] == handle
            gone, rest = rest[: int(marker[1])], rest[int(marker[1]) :]
            part = part[marker.end() - 3 :].removeprefix("\n" if gone.endswith("\n") else "")
        if not rest.startswith(part):
            return False
        rest = rest[len(part) :]
    return rest == ""


@every_format
@with_and_without_query
def test_every_handle_fetches_what_was_cut(format, query):
    name, fetched = product_name(format), 0
    for history, selection in run(format, 2, max_tokens=3500, query=query)[::2]:
        for row, sent in zip(selection.kept, without_agents_additions(selection), strict=True):
            given = list(strings(history[row]))
            for shown in (text for text in strings(sent) if text not in given):
                for handle in set(HANDLE.findall(shown)):
                    original, fetched = ctxsvc.fetch(history, handle, format=name), fetched + 1
                    if original.startswith(("{", "[")):
                        # Formats hold JSON either as text or as the value itself.
                        assert original in given or set(strings(json.loads(original))) <= {*given}
                    else:
                        assert original in given
                        assert is_left_of(shown, original, handle)
        for message in selection.messages:
            for handle in HANDLE.findall(added_text(message, RECALL_LABEL) or ""):
                assert ctxsvc.fetch(history, handle, format=name)
            for handle in HANDLE.findall(added_text(message, NOTE_LABEL) or ""):
                stretch = ctxsvc.fetch(history, handle, format=name).replace("\n> ", "\n")
                for decision in selection.decisions:
                    if decision.reason in ("cut", "recalled"):
                        marks = [t for t in strings(history[decision.index]) if t[:5] == "note_"]
                        is_thought = "thinking" in repr(history[decision.index])
                        is_thought |= "reasoning" in repr(history[decision.index])
                        assert is_thought or all(mark[:40] in stretch for mark in marks)
    assert fetched > 3
