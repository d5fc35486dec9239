"""Messages that need distant ones, and those that are required only while they are in force."""

import random

import pytest

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.conversation.conversation import Conversation
from tests.history import distant_runs as runs
from tests.history.guarantee import STRATEGIES, checked, checked_or_least, cold
from tests.history.sketches import says, text, tool_result, tool_use, window, words
from tests.history.test_repairs import columns
from tests.validity import faults

USER, REPLY = says("user"), says("assistant")
CHAT = [says("user", words(40)), says("assistant", words(40))] * 20
RESPONSES = "openai_responses"
STARTED = [USER, says("assistant", [tool_use("x")]), says("user", [runs.running("x")])]
ENDED = says("user", [tool_result("x")])
every_format = pytest.mark.parametrize("format", runs.RUNS)
every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def outcome(select, *messages, **asked):
    try:
        made = select(*messages, **asked)
    except ctxsvc.BudgetTooSmall as error:
        return error.needed
    return made.messages, made.tokens, made.unchanged_prefix, made.warnings


@every_format
def test_a_history_that_fits_is_unchanged_at_every_step(format):
    for seed in range(12):
        messages = runs.RUNS[format](seed)
        for end in range(1, len(messages) + 1):
            assert not faults(format, messages[:end])
            selection = ctxsvc.select(messages[:end], format=format)
            assert (selection.messages, selection.warnings) == (messages[:end], [])


@every_format
@every_strategy
def test_every_step_is_valid_under_a_budget(format, strategy):
    for seed in range(4):
        messages = runs.RUNS[format](seed)
        asked = {"format": format, "strategy": strategy, "max_tokens": (500, 900)[seed % 2]}
        for end in range(1, len(messages) + 1):
            if messages[end - 1].get("role") == "user" or "output" in messages[end - 1]:
                checked_or_least(messages[:end], **asked)


@every_format
@pytest.mark.parametrize("strategy", ["stable", "agent"])
def test_a_session_fed_one_message_at_a_time_selects_as_a_first_call_does(
    format, strategy, client, name
):
    asked = {"strategy": strategy, "max_tokens": 700}
    for seed in range(3):
        messages, session = runs.RUNS[format](seed), client.session(f"{name}-{seed}")
        for end, message in enumerate(messages, 1):
            session.append([message])
            if end > 8:  # by when the messages have shown their format
                expected = outcome(ctxsvc.select, messages[:end], **asked, **cold())
                assert outcome(session.select, **asked) == expected


@every_format
def test_a_damaged_history_links_alike_in_pieces_and_at_once(format):
    reader = Reader(builtin_models(), ByteCache(0), DEFAULT_LIMITS)
    bound, chance = reader.format(format, None), random.Random(format)

    def state(conversation):
        dependencies, end = conversation.dependencies, len(conversation)
        return columns(conversation), dependencies and (
            dependencies.needs,
            dependencies.systems(end),
            dependencies.settings(end),
        )

    for seed in range(25):
        messages = [m for m in runs.RUNS[format](seed, turns=8) if chance.random() > 0.15]
        messages.insert(chance.randrange(len(messages)), chance.choice(messages))
        entries, grown = reader.entries(bound, messages), Conversation(bound)
        for end, entry in enumerate(entries, 1):
            grown.extend([entry])
            whole = Conversation(bound)
            whole.extend(entries[:end])
            assert state(grown) == state(whole)


@every_strategy
def test_a_late_result_brings_back_a_call_that_was_cut(strategy):
    messages = [USER, REPLY, *STARTED, REPLY, *CHAT, ENDED]
    asked = {"format": "anthropic", "strategy": strategy, "max_tokens": 500}
    if strategy == "stable":
        assert 3 not in checked(messages[:-1], **asked).kept
    assert {3, 4, len(messages) - 1} <= {*checked(messages, **asked).kept}


@pytest.mark.parametrize(
    ("messages", "kept"),
    [
        ([*STARTED, REPLY, ENDED, REPLY, ENDED, USER], [0, 1, 2, 3, 4, 5, 7]),
        ([USER, STARTED[2], REPLY, ENDED, USER], [0, 2, 4]),
        (
            [*STARTED, REPLY, USER, says("assistant", [tool_use("y")]), ENDED, USER],
            [0, 1, 2, 3, 4, 7],
        ),
    ],
)
def test_a_late_result_with_no_open_call_or_no_place_is_repaired(messages, kept):
    assert checked(messages, format="anthropic").kept == kept


def test_a_server_call_goes_once_the_user_speaks_before_its_result():
    reply = says("assistant", [text(), runs.server_use("s"), tool_use("x")])
    messages = [USER, reply, ENDED]
    assert checked(messages, format="anthropic").messages == messages
    selection = checked([*messages, REPLY, USER], format="anthropic")
    assert selection.messages[1] == says("assistant", [text(), tool_use("x")])
    assert "has no result" in selection.warnings[0]
    alone = [USER, says("assistant", [runs.server_use("s")]), USER]
    assert checked(alone, format="anthropic").kept == [0, 2]


@every_strategy
def test_only_the_newest_compaction_and_reminder_take_room(strategy):
    messages = []
    for turn in range(6):
        summary = words(300, f"part{turn}") if turn < 5 else None  # the last one failed
        messages += [USER, says("assistant", [runs.compaction(summary), text()])]
    for turn in range(40):
        messages += [USER, runs.reminder(f"{turn} {words(40)}"), REPLY]
    selection = checked(messages[:-1], format="anthropic", strategy=strategy, max_tokens=1600)
    reasons = [decision.reason for decision in selection.decisions]
    assert [row for row, reason in enumerate(reasons) if reason == "pinned"] == [*range(10)]
    assert reasons.count("system") == 1


def test_a_reminder_that_changes_the_tools_is_required_for_good():
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "pay"}}
    messages = [USER, runs.reminder([text(), removal]), REPLY, *CHAT, USER]
    assert 1 in ctxsvc.select(messages, max_tokens=300).kept


def test_a_running_program_stays_with_all_of_its_calls():
    messages = [USER, runs.program("p")]
    messages += [item for id in "abc" for item in runs.child_round(id, "p")]
    selection = checked(messages, format=RESPONSES, **window(1))
    assert (selection.messages, selection.warnings) == (messages, [])


@every_strategy
def test_a_call_brings_back_the_search_that_loaded_its_tool(strategy):
    messages = [USER, REPLY, USER, *runs.tool_search("s", "refund"), REPLY, *CHAT]
    messages += [USER, runs.call("x", "refund"), runs.output("x")]
    assert {3, 4} <= {*checked(messages, format=RESPONSES, strategy=strategy, max_tokens=500).kept}


REFERENCE = {"type": "tool_reference", "tool_name": "refund"}
FOUND = {"type": "tool_search_tool_search_result", "tool_references": [REFERENCE]}
SEARCHED = {"type": "tool_search_tool_result", "tool_use_id": "s", "content": FOUND}
SEARCHES = {
    "ours": [says("assistant", [tool_use("s")]), says("user", [tool_result("s", [REFERENCE])])],
    "theirs": [says("assistant", [runs.server_use("s")]), says("assistant", [SEARCHED])],
}


@every_strategy
@pytest.mark.parametrize("search", SEARCHES)
def test_a_call_brings_back_the_reference_that_loaded_its_tool(strategy, search):
    calls = [text(), tool_use("x"), tool_use("y") | {"name": "refund"}]
    messages = [USER, REPLY, USER, *SEARCHES[search], REPLY, *CHAT, USER]
    asked = {"format": "anthropic", "strategy": strategy, "max_tokens": 900}
    if strategy == "stable":
        assert 4 not in checked(messages, **asked).kept
    messages += [says("assistant", calls), says("user", [tool_result("x"), tool_result("y")])]
    assert {3, 4} <= {*checked(messages, **asked).kept}


@every_strategy
def test_so_does_a_call_in_the_ai_sdk(strategy):
    def round_of(name, value):
        named = {"toolCallId": name, "toolName": name}
        result = {"type": "tool-result", **named, "output": {"type": "json", "value": value}}
        return [says("assistant", [{"type": "tool-call", **named}]), says("tool", [result])]

    search = round_of("search", [{"type": "tool_reference", "toolName": "refund"}])
    messages = [USER, REPLY, USER, *search, REPLY, *CHAT, USER, *round_of("refund", "Done.")]
    assert {3, 4} <= {*ctxsvc.select(messages, strategy=strategy, max_tokens=900).kept}


def test_only_the_updates_in_force_are_required():
    low, high = (runs.update(reasoning={"effort": effort}) for effort in ("low", "high"))
    plain = runs.update(text={"format": {"type": "text"}})
    messages = [low, USER, REPLY, plain, USER, REPLY, high, *CHAT, USER]
    assert checked(messages, format=RESPONSES, **window(1)).kept[:-1] == [2, 3, 5, 6]


def test_an_output_answers_a_call_that_is_given_by_reference():
    references = [{"type": "item_reference", "id": f"fc_{n}"} for n in range(2)]
    messages = [USER, *references, runs.output("x"), runs.output("y")]
    selection = ctxsvc.select(messages, **window(1))
    assert (selection.messages, selection.warnings) == (messages, [])
    assert ctxsvc.select([*messages, USER, runs.output("z")]).kept == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("format", "given", "lost"),
    [
        ("anthropic", [*STARTED, REPLY, ENDED], [1, 2]),
        ("anthropic", [*STARTED, REPLY, ENDED], [4]),
        ("anthropic", [USER, says("assistant", [runs.compaction("All.")]), USER], [1]),
        (
            "anthropic",
            [
                USER,
                *(says("assistant", [b]) for b in (runs.server_use("s"), runs.server_result("s"))),
                USER,
            ],
            [2],
        ),
        (RESPONSES, [USER, runs.program("p"), *runs.child_round("a", "p")], [1]),
        (RESPONSES, [USER, *runs.approved_call("a")], [1, 2]),
        (RESPONSES, [USER, *runs.tool_search("s", "pay"), runs.call("x", "pay")], [1, 2]),
        (RESPONSES, [runs.update(reasoning={"effort": "low"}), USER], [0]),
        (RESPONSES, [runs.update(), USER, runs.update(), USER], [1]),
    ],
)
def test_the_checkers_see_what_is_lost(format, given, lost):
    assert not faults(format, given, given=given)
    assert faults(format, [m for row, m in enumerate(given) if row not in lost], given=given)
