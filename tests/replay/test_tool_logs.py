"""Reading the logs of Claude Code, Codex and Gemini CLI."""

import copy
import json
import random
from pathlib import Path

import pytest

import ctxsvc
from ctxsvc.adapters.files.conversations import read_conversations
from ctxsvc.adapters.files.logs.reading import files_in, read_saved
from tests.replay import tool_logs as logs
from tests.replay.logs import RUN
from tests.replay.tool_logs import LOGS, SIZES, claude_line, claude_reply, said, save


@pytest.fixture
def read(tmp_path):
    return lambda lines, end="\n": read_saved(save(tmp_path / "log.jsonl", lines, end))


def places(saved):
    return [[request.at for request in each.requests] for each in saved.conversations]


@pytest.mark.parametrize("tool", LOGS)
def test_each_request_has_its_history_time_and_usage(read, tool):
    saved = read(LOGS[tool]())
    [found] = saved.conversations
    assert (found.tool, places(saved), saved.damage, saved.unknown) == (tool, [[1, 3, 5]], None, {})
    assert [each.usage[:2] for each in found.requests] == list(
        zip(SIZES, (0, *SIZES), strict=False)
    )
    assert [each.seconds - found.requests[0].seconds for each in found.requests] == [0, 10, 20]
    assert ctxsvc.select(found.messages, format=found.format).messages == found.messages
    assert json.dumps(found.messages).count("total_59") == 2


@pytest.mark.parametrize("tool", LOGS)
def test_unknown_lines_are_counted_and_damaged_ones_named(read, tool):
    first, *rest = LOGS[tool]()
    saved = read(['{"torn', first, {"type": "novel"}, "[1]", *rest, '{"type": "us'], end="")
    assert (places(saved), saved.unknown, saved.is_unfinished) == ([[1, 3, 5]], {"novel": 1}, True)
    assert "log.jsonl, line 1: is damaged, as are 1 more" in str(saved.damage)


@pytest.mark.parametrize("tool", LOGS)
def test_no_odd_value_crashes_a_reader(read, tool):
    chance = random.Random(0)
    for _ in range(200):
        lines = holder = LOGS[tool]()
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = copy.deepcopy(chance.choice([None, -1, "x", [], {}, [[]], [{}], True]))
        for found in read(lines).conversations:
            assert all(0 < each.at <= len(found.messages) for each in found.requests)


def test_claude_joins_a_reply_whose_lines_have_results_between_them(read):
    reminder = {"type": "attachment", "rendered": [{"content": "Hurry."}], "renderedRole": "system"}
    lines = [
        claude_line("user", "u", None, "Go."),
        claude_reply("a", "u", "m", logs.call("c0")),
        claude_line("user", "r0", "a", [logs.result("c0")]),
        reminder,
        claude_reply("b", "a", "m", logs.call("c1")),
        claude_line("user", "r1", "b", [logs.result("c1")]),
        claude_line("assistant", "e", "r1", "Overloaded", message={"model": "<synthetic>"}),
        claude_reply("z", "e", "n", said("Done.")),
    ]
    [found] = read(lines).conversations
    assert found.messages[1:] == [
        {"role": "assistant", "content": [logs.call("c0"), logs.call("c1")]},
        {"role": "user", "content": [logs.result("c0"), logs.result("c1")]},
        {"role": "system", "content": [said("Hurry.")]},
        {"role": "assistant", "content": [said("Done.")]},
    ]
    assert [each.at for each in found.requests] == [1, 4]


def test_claude_starts_afresh_at_a_compaction_with_what_it_preserved(read):
    preserved = {"preservedMessages": {"anchorUuid": "s", "uuids": ["a1", "u2"]}}
    boundary = {"type": "system", "subtype": "compact_boundary", "compactMetadata": preserved}
    *before, last = logs.claude()
    saved = read([*before, boundary, claude_line("user", "s", None, "Summary."), last])
    assert places(saved) == [[1, 3], [3]]
    contents = [each["content"] for each in saved.conversations[1].messages[:3]]
    assert contents == [[said("Summary.")], [logs.call("c1")], [logs.result("c1")]]


def test_claude_keeps_sub_agents_and_rewound_turns_apart(read):
    lines = [
        *logs.claude(),
        claude_line("user", "p", "a2", "Delete it."),
        claude_line("user", "s0", None, "Audit.", isSidechain=True),
        claude_reply("s1", "s0", "sub", said("Fine."), isSidechain=True),
        claude_reply("q", "p", "m3", said("Deleted.")),
        claude_line("user", "again", "a2", "Keep it."),
        claude_reply("r", "again", "m4", said("Kept.")),
    ]
    saved = read(lines)
    assert places(saved) == [[1, 3, 5, 7], [7], [1]]
    assert saved.conversations[1].messages[6]["content"] == [said("Keep it.")]


def test_codex_goes_on_from_the_history_that_a_compaction_gives(read):
    history = [logs.codex_message("user", "Summary.")]
    lines = logs.codex()
    lines.insert(-3, logs.codex_line("compacted", {"replacement_history": history}))
    saved = read(lines)
    assert places(saved) == [[1, 3], [1]]
    later = saved.conversations[1]
    assert (later.messages[:1], later.system) == (history, "Be brief.")
    assert later.requests[0].usage.input_tokens == SIZES[2]


@pytest.mark.parametrize(
    ("change", "expected", "copies"),
    [
        ({"$patch": {"updates": [{"id": "r0", "content": logs.gemini_result(0)}]}}, [[1, 3, 5]], 2),
        (
            {"$patch": {"updates": [{"id": "r0", "content": logs.gemini_result(0, "Gone")}]}},
            [[1, 3], [5]],
            1,
        ),
        ({"$patch": {"removeIds": ["g0", "r0"]}}, [[1, 3], [3]], 1),
        ({"$rewindTo": "g0"}, [[1, 3], [1]], 0),
    ],
)
def test_gemini_starts_afresh_when_its_history_changes(read, change, expected, copies):
    *before, last = logs.gemini()
    saved = read([*before, change, last])
    assert places(saved) == expected
    assert json.dumps(saved.conversations[0].messages).count("total_59") == 2
    assert json.dumps(saved.conversations[-1].messages).count("total_59") == copies


def test_geminis_older_file_is_one_object_with_results_beside_calls(read):
    header, *lines = logs.gemini()
    records = {each["id"]: each for each in lines if each.get("id", "r")[0] != "r"}
    older = read([json.dumps(header | {"messages": [*records.values()]}, indent=2)])
    assert older.conversations == read(logs.gemini()).conversations


def test_a_tools_folder_gives_its_logs_and_what_may_be_damaged_ones(tmp_path):
    save(tmp_path / "settings.json", ["not even JSON"])
    save(tmp_path / "history.jsonl", [{"display": "Check the totals."}])
    expected = [save(tmp_path / "a/b.jsonl", logs.claude()), save(tmp_path / "c.jsonl", ["{oops"])]
    assert files_in(str(tmp_path)) == expected


def test_any_other_folder_gives_its_json(tmp_path):
    with pytest.raises(ctxsvc.InvalidArgument, match=r"has no \.json or \.jsonl file"):
        files_in(str(tmp_path))
    save(tmp_path / "notes.txt", ["Hello"])
    expected = [save(tmp_path / "run.json", [RUN])]
    assert files_in(str(tmp_path)) == expected


@pytest.mark.parametrize(
    ("second", "problem"),
    [({"at": 99}, '"at" is 99'), ({"at": 1}, '"at" is 1'), ({"at": 4, "t": "noon"}, '"t" is')],
)
def test_a_faulty_listed_request_is_named(tmp_path, second, problem):
    file = save(tmp_path / "run.json", [{"messages": RUN, "requests": [{"at": 2}, second]}])
    with pytest.raises(ctxsvc.InvalidArgument, match=f"request 2: {problem}"):
        read_conversations(Path(file))
