"""What a provider bills corrects the count, and moves no cut that was already made."""

import random
from itertools import pairwise
from types import SimpleNamespace

import pydantic
import pytest

import ctxsvc
from tests.history.guarantee import cold
from tests.history.sketches import says, words

CHAT = [says(("user", "assistant")[n % 2], f"Turn {n}. {words(60 + n % 50)}") for n in range(301)]
MODEL = {"model": "claude-sonnet-4-5"}


def bill(messages, ratio):
    return int(ratio * ctxsvc.count_tokens(messages, **MODEL).tokens)


def run(ratios, **asked):
    """Each request's selection and bill, learning from every reply."""
    calibration, steps = ctxsvc.Calibration(), []
    for end in range(1, len(CHAT) + 1, 2):
        asked |= {"max_tokens": 6000, "reserve_tokens": 500, "calibration": calibration, **MODEL}
        selection = ctxsvc.select(CHAT[:end], **asked)
        if end % 30 == 1:
            assert ctxsvc.select(CHAT[:end], **asked, **cold()) == selection
        steps.append((selection, bill(selection.messages, ratios(end))))
        calibration = calibration.after(*steps[-1])
    return steps, calibration


@pytest.mark.parametrize("strategy", ["stable", "agent", "recall", "combined"])
@pytest.mark.parametrize("ratio", [0.7, 1.3])
def test_the_bill_comes_to_fit_and_to_match(ratio, strategy):
    steps, _ = run(lambda _: ratio, strategy=strategy)
    for selection, billed in steps[40:]:
        assert selection.tokens <= 5500
        assert billed * 0.93 <= selection.tokens <= billed * 1.2
    if strategy != "combined":
        assert 5000 < max(billed for _, billed in steps) <= 5500


@pytest.mark.parametrize(
    "ask", [{}, {"strategy": "agent"}, {"strategy": "agent", "query": "zebra"}]
)
def test_a_prefix_moves_only_when_a_request_would_overflow(ask):
    chance = random.Random(1)
    steps, calibration = run(lambda _: chance.uniform(0.8, 1.25), **ask)
    assert len(calibration.steps) > 30
    cuts = 0
    for (earlier, _), (selection, _) in pairwise(steps):
        unchanged = selection.unchanged_prefix
        assert selection.messages[:unchanged] == earlier.messages[:unchanged]
        cuts += selection.messages[:-2] != earlier.messages
    assert 3 < cuts < 25


def test_a_steady_bill_adds_few_steps_and_an_exact_count_adds_none():
    assert len(run(lambda _: 0.8)[1].steps) < 8
    selection = ctxsvc.select(CHAT, max_tokens=5000)
    assert ctxsvc.Calibration().after(selection, selection.tokens) == ctxsvc.Calibration()


def test_needed_is_the_least_budget_after_correction():
    asked = {"calibration": ctxsvc.Calibration([(0, 1337)]), "reserve_tokens": 9}
    with pytest.raises(ctxsvc.BudgetTooSmall) as raised:
        ctxsvc.select(CHAT[:1], max_tokens=20, **asked)
    needed = raised.value.needed
    assert ctxsvc.select(CHAT[:1], max_tokens=needed, **asked).tokens == needed - 9
    with pytest.raises(ctxsvc.BudgetTooSmall):
        ctxsvc.select(CHAT[:1], max_tokens=needed - 1, **asked)


class SdkUsage(pydantic.BaseModel):
    input_tokens: int = 100
    cache_read_input_tokens: int | None = 5900
    cache_creation_input_tokens: int | None = None


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 6000, "prompt_tokens_details": {"cached_tokens": 5000}},
        {"input_tokens": 6000, "input_tokens_details": {"cached_tokens": 5000}},
        {"input_tokens": 10, "cache_read_input_tokens": 5000, "cache_creation_input_tokens": 990},
        {"promptTokenCount": 6000, "cachedContentTokenCount": 5000},
        {"inputTokens": 10, "cacheReadInputTokens": 5990},
        {"input_tokens": 6000, "cache_read_input_tokens": 5000},  # from a gateway
        SdkUsage(),
    ],
)
def test_each_providers_usage_counts_its_cached_input_once(usage):
    selection, start = ctxsvc.select(CHAT[:51]), ctxsvc.Calibration()
    assert start.after(selection, usage) == start.after(selection, 6000) != start


@pytest.mark.parametrize("usage", [None, 0, True, "6000", {"output_tokens": 5}, SimpleNamespace()])
def test_usage_that_holds_no_input_is_refused(usage):
    with pytest.raises(ctxsvc.InvalidArgument):
        ctxsvc.Calibration().after(ctxsvc.select(CHAT[:1]), usage)


@pytest.mark.parametrize("steps", [[(5, 100)], [(5, 1000), (5, 1100)], [5], [(-1, 1000)], "no"])
def test_bad_steps_are_refused(steps):
    with pytest.raises(ctxsvc.InvalidArgument, match="steps"):
        ctxsvc.Calibration(steps)


def test_a_session_learns_as_a_caller_does(client, name):
    session, calibration = client.session(name), ctxsvc.Calibration()
    settings = {"max_tokens": 4000, **MODEL}
    session.create(**settings)
    session.append(CHAT[0])
    for end in range(1, 121, 2):
        selection = session.select()
        assert selection == ctxsvc.select(CHAT[:end], calibration=calibration, **settings)
        assert selection == client.select(CHAT[:end], calibration=calibration, **settings)
        usage = {"input_tokens": bill(selection.messages, 1.2)}
        session.report_usage(selection, usage)
        calibration = calibration.after(selection, usage)
        session.append(CHAT[end : end + 2])
    assert session.info().settings["calibration"] == calibration != ctxsvc.Calibration()

    other = {"max_tokens": 4000, "model": "gpt-4o"}
    assert session.select(**other) == ctxsvc.select(CHAT[:121], **other)
    session.rewind(session.records()[4].id)
    assert session.info().settings["calibration"].steps[-1] == (5, calibration.steps[-1][1])
    session.update(model="gpt-4o")
    assert "calibration" not in session.info().settings


def test_an_assembled_context_fits_adds_up_and_holds_its_prefix(client, name):
    session, chance, earlier = client.session(name), random.Random(2), None
    client.cards(name).put([ctxsvc.Card("c", "Nothing that is asked about.")])
    session.create(max_tokens=5000, **MODEL)
    session.append(CHAT[0])
    for end in range(1, 121, 2):
        context = client.assemble(session=name, cards=name)
        account = context.account
        assert sum(getattr(account, part) for part in account.__slots__) == context.tokens <= 5000
        unchanged = context.unchanged_prefix
        assert earlier is None or context.messages[:unchanged] == earlier.messages[:unchanged]
        session.report_usage(context, bill(context.messages, chance.uniform(0.8, 1.25)))
        session.append(CHAT[end : end + 2])
        earlier = context
