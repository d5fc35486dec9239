"""Under stable, the start of the context changes only when it must, and by the arguments alone."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

import ctxsvc
from tests import conversations
from tests.history.guarantee import checked, checked_or_least, cold, product_name
from tests.history.sketches import calls, priced, result, says, words
from tests.validity import FORMATS, is_request, is_signed_thinking

SUMMARIZE = {"stable": {"summarize": True}}
every_format = pytest.mark.parametrize("format", FORMATS)


def outcome(messages, **asked):
    """All that a call gives, in a form that can be compared."""
    try:
        selection = ctxsvc.select(messages, **asked)
    except ctxsvc.BudgetTooSmall as error:
        return error.needed
    fields = ("messages", "kept", "tokens", "summary", "unchanged_prefix", "warnings")
    return [getattr(selection, name) for name in fields], list(selection.decisions)


def requests(format, messages):
    """Where the user interrupts, stable takes it that the results before were sent too."""
    ends = {len(history) for history in conversations.requests_sent(format, messages)}
    for end, (last, following) in enumerate(pairwise(messages), 1):
        holds_results = re.search("'tool'|'tool_result'|call_output|functionResponse", repr(last))
        if holds_results and is_request(format, following):
            ends.add(end)
    return [messages[:end] for end in sorted(ends)]


def run(format, seed, **asked):
    """Each request of a conversation, with its selection."""
    histories = requests(format, conversations.generate(format, seed, turns=14))
    return [(history, checked(history, format=format, **asked)) for history in histories]


def without_thinking(messages):
    def bare(message):
        if not (isinstance(message, dict) and isinstance(message.get("content"), list)):
            return message
        blocks = [block for block in message["content"] if not is_signed_thinking(block)]
        return message | {"content": blocks}

    return list(map(bare, messages))


@every_format
@pytest.mark.parametrize("make", [conversations.generate, conversations.broken])
@pytest.mark.parametrize("options", [None, SUMMARIZE])
def test_the_result_does_not_depend_on_earlier_calls(format, make, options):
    chance = random.Random(format)
    for budget in (200, 700, 2000):
        messages = make(format, chance.randrange(10**6), turns=6)
        asked = {"format": product_name(format), "max_tokens": budget, "options": options}
        for end in range(1, len(messages) + 1):
            grown = outcome(messages[:end], **asked)
            assert outcome(messages[:end], **asked) == grown
            if chance.random() < 0.3:
                assert outcome(messages[:end], **asked, **cold()) == grown


@every_format
@pytest.mark.parametrize("options", [None, SUMMARIZE])
def test_it_only_appends_until_a_request_would_overflow(format, options):
    cuts = 0
    for seed in range(3):
        steps = run(format, seed, max_tokens=3000, options=options)
        for (earlier, sent), (history, selection) in pairwise(steps):
            appended = sent.messages + history[len(earlier) :]
            if without_thinking(selection.messages) != without_thinking(appended):
                cuts += 1
                overflow = ctxsvc.count_tokens(appended, format=product_name(format)).tokens
                # A summary is charged at its allowance, which is at most a quarter of the room,
                # and a system message that went with an emptied reply is charged until a cut.
                slack = (750 if options else 0) + 60 * len(sent.warnings)
                assert overflow > 3000 - slack
    assert cuts >= 3


@every_format
@pytest.mark.parametrize("options", [None, SUMMARIZE])
def test_the_unchanged_prefix_is_what_was_sent_before(format, options):
    for seed in range(3):
        steps = run(format, seed, max_tokens=2000, options=options)
        assert steps[0][1].unchanged_prefix == 0
        for (earlier, sent), (history, selection) in pairwise(steps):
            same = [a == b for a, b in zip(sent.messages, selection.messages, strict=False)]
            shared = [*same, False].index(False)
            assert selection.unchanged_prefix <= shared
            # Only a reply proves that it was sent, and a new summary may read as the old one did.
            if conversations.is_reply(format, history[len(earlier)]) and not options:
                assert selection.unchanged_prefix == shared


def test_a_cut_leaves_six_tenths_of_the_free_room_in_use():
    messages = [priced("system", 90), *(priced(r, 10) for r in ["user", "assistant"] * 50)]
    selection = checked([*messages, priced("user", 10)], format="typed", max_tokens=1099)
    assert selection.tokens == 100 + 10 + 590  # what is required, the task, and the rest


def test_old_results_are_shortened_before_old_groups_are_dropped():
    messages = [says("user")]
    for id in "abc":
        messages += [calls(id), result(id, words(400))]
    selection = checked(messages, format="openai_chat", max_tokens=1200)
    assert [decision.fate for decision in selection.decisions][::2] == [
        *("kept", "shortened", "shortened", "kept")
    ]
    assert len(selection.kept) == 7


def test_an_oversized_required_result_leaves_four_tenths_of_its_room_free():
    messages = [says("user"), calls("x"), result("x", words(5000))]
    assert 570 < checked(messages, format="openai_chat", max_tokens=1000).tokens < 620


def test_a_request_that_was_too_big_does_not_spoil_later_ones():
    messages = [priced("user", 500), priced("assistant", 10), priced("user", 10)]
    assert checked(messages, format="typed", max_tokens=100).kept == [1, 2]


@every_format
def test_a_summary_is_held_between_cuts_and_may_be_fed_back(format):
    asked = {"format": format, "max_tokens": 2500, "options": SUMMARIZE}
    messages = conversations.generate(format, 7, turns=16)
    held, summaries = None, []
    for history in requests(format, messages):
        selection = checked_or_least(history, **asked, summary=held)
        if held and selection.summary and selection.summary != held:
            assert selection.summary.made_at == len(history) or selection.summary.covers == (
                held.covers
            )
        held = selection.summary
        summaries.append(held)
        assert checked_or_least(history, **asked, summary=held).messages == selection.messages
    assert 2 < len(set(summaries)) < len(summaries) / 2


@every_format
def test_threads_that_share_a_conversation_get_what_one_thread_does(format):
    messages = conversations.generate(format, 11, turns=12)
    jobs = [
        (history, {"max_tokens": 1500, "query": query, "format": product_name(format)})
        for history in conversations.requests_sent(format, messages)
        for query in (None, "Lisbon refund")
    ]
    alone, shared = cold(), cold()
    expected = [outcome(history, **asked, **alone) for history, asked in jobs]
    with ThreadPoolExecutor(6) as pool:
        got = list(pool.map(lambda job: outcome(job[0], **job[1], **shared), jobs * 2))
    assert got == expected * 2


@pytest.mark.parametrize("seed", range(8))
def test_the_unchanged_prefix_holds_when_no_request_came_between_results_and_a_user(seed):
    history = conversations.generate("gemini", seed, turns=7, steps=(0, 2), thinking=0.6)
    previous = []
    for given in conversations.requests_sent("gemini", history):
        try:
            selection = ctxsvc.select(given, max_tokens=1080)
        except ctxsvc.BudgetTooSmall:
            return
        unchanged = selection.unchanged_prefix
        assert selection.messages[:unchanged] == previous[:unchanged]
        previous = selection.messages
