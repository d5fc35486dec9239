"""After what is required, room goes to the open turn, the task and other instructions."""

import json
import re

import pytest

import ctxsvc
from tests import conversations
from tests.history.guarantee import SUMMARY_LABEL, checked
from tests.history.sketches import calls, result, says, words
from tests.shared_data import needs_samples
from tests.validity import FORMATS, is_request

TASK = "Migrate billing. Never touch prod.env"
ASKS = [{}, {"strategy": "recall"}, {"query": "latest output"}, {"strategy": "agent"}]
every_ask = pytest.mark.parametrize("ask", ASKS)


def chat(messages, **asked):
    return checked(messages, format="openai_chat", **asked)


def rounds(count, size, first=0):
    ids = [f"c{number}" for number in range(first, first + count)]
    return [message for id in ids for message in (calls(id), result(id, words(size)))]


def lost(selection):
    return [int(n) for text in selection.warnings for n in re.findall(r"^messages\[(\d+)\]", text)]


@every_ask
def test_the_task_outlasts_a_go_ahead_and_a_long_run(ask):
    messages = [says("user", TASK), says("assistant"), says("user", "yes continue")]
    messages += rounds(64, 2000)
    for end in range(5, len(messages) + 1, 2):
        assert chat(messages[:end], max_tokens=30_000, **ask).kept[0] == 0


@every_ask
@pytest.mark.parametrize("format", FORMATS)
def test_the_task_stays_in_every_format(format, ask):
    messages = conversations.generate(format, 4, turns=14)
    task = next(row for row, message in enumerate(messages) if is_request(format, message))
    for history in conversations.requests_sent(format, messages):
        assert task in checked(history, format=format, max_tokens=2500, **ask).kept


@needs_samples
@every_ask
def test_tau_bench_keeps_its_opening_request(ask):
    for sample in conversations.transcripts("openai_chat/tau-bench"):
        assert 1 in ctxsvc.select(sample.messages, max_tokens=4000, **ask).kept, sample.source


@every_ask
def test_a_large_newest_result_gives_way_to_the_task(ask):
    messages = [says("user", words(1500)), says("assistant"), says("user", "Go on.")]
    for size in (8000, 9000, 50_000):
        selection = chat([*messages, *rounds(1, size)], max_tokens=10_000, **ask)
        assert selection.kept[0] == 0
        assert selection.decisions[-1].fate == ("kept" if size == 8000 else "shortened")


@every_ask
@pytest.mark.parametrize(
    "turn",
    [
        [says("user", "Draft the memo"), says("assistant", words(700)), says("user", "Shorter!")],
        [says("user", words(700, "clause")), says("user", "Please check it")],
    ],
)
def test_the_open_turn_may_use_the_room_that_a_cut_would_leave_free(turn, ask):
    earlier = [says(role, words(60)) for role in ("user", "assistant") * 8]
    messages = [*earlier, *turn]
    budget = 1400 if ask.get("strategy") == "agent" and "query" in ask else 1000
    selection = chat(messages, max_tokens=budget, **ask)
    assert selection.messages[-2:] == turn[-2:]
    assert selection.warnings == []


@pytest.mark.parametrize("ask", ASKS[:3])
def test_what_could_not_be_kept_is_named(ask):
    pasted = [says("user", words(22_000)), says("assistant"), says("user")]
    assert lost(chat(pasted, max_tokens=16_000, **ask)) == [0]
    draft = [says("user"), says("assistant", words(22_000)), says("user")]
    assert lost(chat(draft, max_tokens=16_000, **ask)) == [1]
    both = [says("user", words(22_000)), says("user")]
    assert lost(chat(both, max_tokens=16_000, **ask)) == [0]


def test_a_warning_about_the_open_turn_ends_with_that_turn():
    messages = [says("user"), says("assistant", words(2000)), says("user")]
    assert chat([*messages, says("assistant"), says("user")], max_tokens=1000).warnings == []


@every_ask
@pytest.mark.parametrize(
    "filler",
    [
        lambda number: says("user", "yes, go on"),
        lambda number: says("user", f"Step {number}: your reply had no command. {words(60)}"),
        lambda number: says(
            "user",
            [
                {"type": "text", "text": f"Here is the screen after {words(number + 5, 'it')}"},
                {"type": "image_url", "image_url": {"url": "https://x.test/s", "detail": "low"}},
            ],
        ),
    ],
)
def test_a_later_instruction_outlasts_go_aheads_nudges_and_screenshots(filler, ask):
    messages = [says("user", "Hello."), says("assistant"), says("user", TASK), says("assistant")]
    for number in range(70):
        messages += [filler(number), *rounds(1, 300, number)]
    assert 2 in chat(messages, max_tokens=4000, **ask).kept


def test_old_questions_of_a_chat_are_not_taken_for_instructions():
    messages = [says("user"), *rounds(1, 10)]
    for number in range(40):
        question = f"What do you think of {words(number + 3, 'this')}?"
        messages += [says("assistant", words(100)), says("user", question)]
    kept = chat(messages, max_tokens=1500).kept
    assert kept[1:] == list(range(kept[1], len(messages)))


@pytest.mark.parametrize("shape", [str, lambda lines: json.dumps(lines.splitlines())])
def test_recall_keeps_the_matching_part_of_a_result_that_is_too_big(shape):
    lines = [f"row {number}: {words(15)}" for number in range(1100)]
    lines[613] = "row 613: the vault code is 8841"
    messages = [says("user"), calls("x"), result("x", shape("\n".join(lines)))]
    messages += [says("assistant"), says("user", "Remind me.")]
    selection = chat(messages, max_tokens=16_000, query="vault code")
    shown = selection.messages[2]["content"]
    assert lines[613] in shown
    assert selection.tokens < 1000
    assert shape is str or isinstance(json.loads(shown), list)


def test_recall_shortens_a_result_that_does_not_match_before_it_drops_the_round():
    messages = [says("user"), *rounds(1, 22_000), says("assistant"), says("user")]
    selection = chat(messages, max_tokens=16_000, query="zebra")
    assert [d.fate for d in selection.decisions] == ["kept", "kept", "shortened", "kept", "kept"]


@pytest.mark.parametrize("budget", range(600, 1600, 37))
def test_recall_keeps_whole_exchanges_and_spare_room_takes_the_newest(budget):
    messages = []
    for number in range(30):
        topic = "zebra" if number == 8 else "horse"
        answer = words(20 + 90 * (number % 3))
        messages += [says("user", f"Tell me about the {topic}"), says("assistant", answer)]
    kept = chat([*messages, says("user")], max_tokens=budget, query="zebra").kept
    assert {16, 17} <= {*kept}
    assert all(row + 1 in kept for row in kept[1:-1] if row % 2 == 0)
    spare = [row for row in kept if row > 22]
    assert spare == list(range(spare[0], 61))


@every_ask
@pytest.mark.parametrize("before", [[says("assistant")], rounds(1, 5, 99)])
def test_a_request_that_begins_with_our_label_is_still_the_users(before, ask):
    request = says("user", f"{SUMMARY_LABEL}We chose Postgres. Now write the schema.")
    messages = [says("user", words(90)), *before, request, *rounds(6, 200)]
    assert request in chat(messages, max_tokens=300, **ask).messages


def test_a_refusal_says_which_part_takes_how_much():
    tools = [
        {"type": "function", "function": {"name": f"tool{n}", "description": words(120)}}
        for n in range(150)
    ]
    messages = [says("system", words(300)), says("user", words(40)), *rounds(1, 5000)]
    with pytest.raises(ctxsvc.BudgetTooSmall) as raised:
        ctxsvc.select(messages, tools=tools, max_tokens=16_000, reserve_tokens=1000)
    found = re.findall(r"([\d,]+) for the (\w+)", str(raised.value))
    parts = [(name, int(size.replace(",", ""))) for size, name in found]
    with_tools, without = (ctxsvc.count_tokens(messages, tools=t).tokens for t in (tools, None))
    assert parts[:4] == [
        ("tools", with_tools - without),
        ("reply", 1000),
        ("system", 304),
        ("newest", 44),
    ]
    assert sum(size for _, size in parts) == raised.value.needed
