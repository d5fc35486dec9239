"""Each measure against values worked out by hand, and replay against `select` itself."""

import json
import random

import pytest

import ctxsvc
from ctxsvc.history.strategies import STRATEGIES
from ctxsvc.replay.mentions import Mentions
from ctxsvc.replay.needs import Needs, names_of
from ctxsvc.replay.run import Recording, Tally
from tests.conversations import broken, generate
from tests.replay.logs import EDIT, LINE, RUN, SOURCE
from tests.validity import FORMATS

NOTHING = Needs([], [])


def recording(messages=RUN, **more):
    return Recording(messages, {"format": "message"}, **more)


def sending(rows_by_count):
    def choose(count, budget):
        return [RUN[row] for row in rows_by_count.get(count, range(count))]

    return choose


def test_what_counts_as_a_name():
    text = "See src/a.py, setup.cfg and self.max_size; parseDate uses sha256. Plain a_b 3.14 1/2"
    assert names_of(text) == {"src/a.py", "setup.cfg", "max_size", "parseDate", "sha256"}


def test_a_reply_needs_only_what_came_earlier_outside_the_system_text_and_the_task():
    assert recording().needs == {
        2: NOTHING,
        4: NOTHING,
        6: Needs(["LOCAL_ZONE", "src/dates.py", "zone_table"], [LINE]),
        8: Needs(["src/dates.py"], []),
    }


def test_a_line_that_the_user_gave_first_is_not_needed():
    told = [RUN[0], RUN[1] | {"content": f"Fix {LINE}"}, *RUN[2:]]
    assert recording(told).needs[6].lines == []


def test_every_measure():
    # The third request lacks the task and the first call. The fourth has the task back.
    outcome = recording().replay(sending({6: [0, 4, 5], 8: [0, 1, 2, 3, 6, 7, 4]}), 85)
    assert [(step.tokens, step.cached) for step in outcome.steps] == [
        (20, 0),
        (70, 20),
        (60, 10),
        (100, 10),
    ]
    assert outcome.steps[2].lost == Needs(["LOCAL_ZONE", "src/dates.py"], [LINE])
    assert outcome.tally == Tally(
        steps=2,
        over_budget=1,
        tokens=160,
        cached=20,
        bill=0.1 * 20 + 1.25 * 140,
        bill_of_everything=0.1 * (70 + 120) + 1.25 * (50 + 20),
        with_task=1,
        whole=1,
        names=4,
        names_kept=2,
        lines=1,
        lines_kept=0,
    )
    assert outcome.tally.shares() == pytest.approx(
        {"cached": 1 / 8, "bill": 177 / 106.5, "task": 0.5, "names": 0.5, "lines": 0, "whole": 0.5}
    )


def test_sending_everything_is_worked_out_as_a_replay_would_find_it():
    run = recording()
    assert run.everything(100) == run.replay(sending({}), 100)
    assert run.everything(100).tally.over_budget == 2


@pytest.mark.parametrize(("budget", "reserve", "steps"), [(140, 0, 0), (139, 0, 1), (140, 21, 2)])
def test_a_request_overflows_past_the_budget_less_the_reserve(budget, reserve, steps):
    run = recording(reserve_tokens=reserve)
    outcome = run.replay(run.sliding_window(), budget)
    assert outcome.tally.steps == steps
    assert max(step.tokens for step in outcome.steps) <= budget - reserve


def test_a_refused_request_counts_in_no_measure():
    run = recording()
    tally = run.replay(run.strategy("stable"), 15).tally
    assert tally == Tally(steps=4, refused=4)
    assert set(tally.shares().values()) == {None}


def test_a_task_that_is_yet_to_come_is_not_lost():
    run = recording([RUN[0], RUN[8], RUN[1], RUN[8]])
    assert run.replay(lambda count, budget: [RUN[0]], 5).tally.with_task == 1


def _round(format, id, arguments, result):
    text = json.dumps(arguments)
    return {
        "openai_chat": [
            {
                "role": "assistant",
                "tool_calls": [
                    {"id": id, "type": "function", "function": {"name": "run", "arguments": text}}
                ],
            },
            {"role": "tool", "tool_call_id": id, "content": result},
        ],
        "openai_responses": [
            {"type": "function_call", "call_id": id, "name": "run", "arguments": text},
            {"type": "function_call_output", "call_id": id, "output": result},
        ],
        "anthropic": [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": id, "name": "run", "input": arguments}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": id, "content": result}],
            },
        ],
        "gemini": [
            {"role": "model", "parts": [{"functionCall": {"name": "run", "args": arguments}}]},
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "run", "response": {"output": result}}}],
            },
        ],
    }[format]


@pytest.mark.parametrize("format", ["openai_chat", "openai_responses", "anthropic", "gemini"])
def test_every_format_shows_the_same_needs(format):
    quoted = 'raise ValueError("no zone")'
    task = {"parts": [{"text": "Fix it."}]} if format == "gemini" else {"content": "Fix it."}
    messages = [
        {"role": "user", **task},
        *_round(format, "a", {"path": "src/dates.py"}, f"{SOURCE}{quoted}\nzone_table"),
        *_round(format, "b", EDIT | {"also": f"{quoted}\nzone_table"}, "ok"),
    ]
    run = Recording(messages, {})
    assert run.format == format
    names = ["LOCAL_ZONE", "ValueError", "src/dates.py", "zone_table"]
    assert run.needs == {1: NOTHING, 3: Needs(names, [quoted, LINE])}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("make", [generate, broken])
def test_a_replay_sends_and_counts_what_select_does(make, format, strategy):
    messages = make(format, 3)
    settings = {"format": "message" if format == "typed" else format, "system": "Be brief."}
    run = Recording(messages, settings, reserve_tokens=50)
    choose = run.strategy(strategy)
    for budget in (run.everything(0).steps[-1].tokens // share for share in (2, 3)):
        expected = {}
        for count in run.needs:
            try:
                expected[count] = ctxsvc.select(
                    messages[:count],
                    max_tokens=budget,
                    reserve_tokens=50,
                    strategy=strategy,
                    **settings,
                )
            except ctxsvc.BudgetTooSmall:
                continue
            assert choose(count, budget) == expected[count].messages
        outcome = run.replay(choose, budget)
        sent = {step.messages: step.tokens for step in outcome.steps if step.tokens is not None}
        assert sent == {count: selection.tokens for count, selection in expected.items()}
        assert outcome.tally.steps > outcome.tally.refused


def test_the_first_mention_is_the_one_that_a_plain_search_finds():
    chance = random.Random(0)
    letters = "abcdefghij_/ é中\ud800"
    texts = ["".join(chance.choices(letters, k=chance.choice((0, 3, 900)))) for _ in range(600)]
    joined, mentions = "".join(texts), Mentions(texts)
    for _ in range(400):
        start = chance.randrange(len(joined))
        sought = joined[start : start + chance.choice((4, 5, 30, 400))]
        holders = (row for row, text in enumerate(texts) if sought in text)
        assert mentions.first(sought) == next(holders, len(texts))
