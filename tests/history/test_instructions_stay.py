"""A cut keeps what tells the model how to work, however that arrived."""

import json

import pytest

import ctxsvc
from tests.history.guarantee import NOTE_LABEL, added_text, checked
from tests.history.tool_runs import FORMATS, Run, holds, rules, source

every_format = pytest.mark.parametrize("format", FORMATS)
RULES = rules("the release")
REFUSAL = "The user doesn't want to proceed with this tool use. " + RULES


def select(run, strategy="agent", max_tokens=20_000, **asked):
    return checked(
        run.messages, format=run.format, strategy=strategy, max_tokens=max_tokens, **asked
    )


@every_format
@pytest.mark.parametrize("strategy", ["agent", "stable", "recall"])
@pytest.mark.parametrize(
    ("tool", "arguments", "output"),
    [
        ("activate_skill", {"name": "release"}, RULES),
        ("mcp__docs__load_skill", {"name": "release"}, RULES),
        ("Read", {"file_path": "skills/release/SKILL.md"}, RULES),
        ("exec_command", {"cmd": "sed -n '1,200p' AGENTS.md"}, RULES),
        ("AskUserQuestion", {"question": "Which?"}, RULES),
        ("Bash", {"command": "git push"}, REFUSAL),
        ("Agent", {"prompt": "Look around."}, RULES),
        ("TodoWrite", {"todos": RULES}, "Done."),
    ],
    ids=lambda value: value[:14] if isinstance(value, str) else "",
)
def test_it_outlasts_sixty_reads(format, strategy, tool, arguments, output):
    selection = select(Run(format).call(tool, arguments, output).reads(range(60)), strategy)
    assert holds(selection.messages, RULES)
    assert not selection.warnings


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("Grep", {"pattern": "SKILL.md"}), ("view", {"file_path": "SKILL.md.bak"}), ("policy", {})],
)
def test_other_results_do_not(tool, arguments):
    run = Run("openai_chat").call(tool, arguments, RULES).reads(range(60))
    assert not holds(select(run).messages, RULES)
    options = {"agent": {"keep_tools": [tool]}}
    assert holds(select(run, options=options).messages, RULES)


@pytest.mark.parametrize("keep_tools", ["Read", [1], 7])
def test_keep_tools_is_a_list_of_names(keep_tools):
    with pytest.raises(ctxsvc.InvalidArgument, match="keep_tools"):
        ctxsvc.AgentOptions(keep_tools=keep_tools)


def test_a_skill_that_follows_its_result_as_the_users_text_stays():
    run = Run("anthropic").call("Skill", {"skill": "release"}, "Launching skill: release")
    text = "Base directory for this skill: skills/release\n" + rules("the release", 200)
    run.messages[-1]["content"].append({"type": "text", "text": text})
    run.reads(range(5)).say("assistant", "Done.").say("user", "Now the docs, please.")
    assert holds(select(run.reads(range(5, 60))).messages, text)


@every_format
def test_only_the_newest_list_of_tasks_is_an_instruction(format):
    run = Run(format).call("TodoWrite", {"todos": rules("old")}, "Done.").reads(range(5))
    sent = select(run.call("TodoWrite", {"todos": RULES}, "Done.").reads(range(5, 60))).messages
    assert holds(sent, RULES) and not holds(sent, rules("old"))


@every_format
def test_a_skill_does_not_bring_the_large_results_of_its_round(format):
    large = source("large", 900)
    run = Run(format).calls([("Read", {"file_path": "a"}, large), ("skill", {"name": "a"}, RULES)])
    selection = select(run.reads(range(60)))
    assert holds(selection.messages, RULES) and not selection.warnings
    assert not holds(selection.messages, large)


def test_a_large_newest_result_gives_way_to_an_instruction():
    run = Run("openai_chat").call("skill", {"name": "a"}, RULES).reads(range(9))
    run.call("Read", {"file_path": "large"}, source("large", 1120))
    assert ctxsvc.count_tokens(run.messages[-1:]).tokens in range(18_000, 19_900)
    assert holds(select(run).messages, RULES)


def test_one_that_is_too_large_gets_a_third_of_the_room_and_a_warning():
    run = Run("openai_chat").call("skill", {"name": "a"}, rules("it", 800)).reads(range(60))
    selection = select(run)
    [kept] = [m for m in selection.messages if "Rule 0 of it" in (m["content"] or "")]
    assert 5500 < ctxsvc.count_tokens([kept]).tokens < 8000
    [warning] = selection.warnings
    assert warning.startswith("messages[2] holds a skill or a rule file")


@every_format
@pytest.mark.parametrize("strategy", ["agent", "stable"])
def test_a_result_comes_back_when_a_later_one_points_at_it(format, strategy):
    run = Run(format).reads(range(60))
    assert not holds(select(run, strategy).messages, source("file3"))
    pointer = "File unchanged since last read. Refer to the earlier result."
    run.call("Read", {"file_path": "src/file3.py"}, pointer)
    assert holds(select(run, strategy).messages, source("file3"))


@pytest.mark.parametrize("strategy", ["agent", "stable"])
def test_the_rounds_beside_a_system_message_can_be_shortened(strategy):
    def cuts(has_notices):
        run, count, before = Run("anthropic"), 0, []
        for number in range(80):
            sent = select(run.reads([number]), strategy, 40_000).messages
            count, before = count + (sent[: len(before)] != before), sent
            if has_notices and number % 8 == 3:
                run.say("system", f"Background job {number} has ended.")
        return count, sent

    count, sent = cuts(has_notices=True)
    assert count <= cuts(has_notices=False)[0] + 2
    assert holds(sent, "Background job 3 has ended.") and not holds(sent, source("file3"))


@pytest.mark.parametrize("strategy", ["agent", "stable"])
def test_files_that_no_tool_can_read_again_are_the_last_to_be_cut(strategy):
    files = "Here are the files:\n" + "".join(f"```\n{source(f'f{n}', 130)}```\n" for n in range(8))
    run = Run("openai_chat", "Change the greeting.").say("assistant", source("example", 30))
    run.say("user", "Follow these conventions.\n" + RULES).say("assistant", "Ok, I will.")
    for n in range(12):
        run.say("user", f"Make change {n}.").say("assistant", source(f"edit{n}", 50))
    run.say("user", files).say("assistant", "Ok, any changes will be to those files.")
    run.say("user", "Make the last change.").say("assistant", source("last", 20))
    selection = select(run.say("user", "Go on."), strategy, 24_000)
    assert len(selection.kept) < len(run.messages)
    assert holds(selection.messages, files) and holds(selection.messages, RULES)


def test_a_large_task_gets_half_of_the_room_and_a_warning():
    run = Run("openai_chat", rules("the task", 570)).say("assistant", "Shall I?").say("user", "Go.")
    selection = select(run.reads(range(20)), max_tokens=12_000)
    assert 5000 < ctxsvc.count_tokens(selection.messages[1:2]).tokens < 6600
    assert "messages[0] opens the conversation, but was shortened" in selection.warnings[0]


@every_format
def test_a_long_call_is_whole_or_in_the_note(format):
    run = Run(format)
    for n in range(30):
        run.call("Write", {"content": source(f"code{n}"), "file_path": f"src/new{n}.py"}, "Done.")
    sent = select(run, max_tokens=12_000).messages
    [note] = filter(None, [added_text(message, NOTE_LABEL) for message in sent])
    whole = [n for n in range(30) if holds(sent, source(f"code{n}"))]
    assert 2 < len(whole) < 30 and "chars in cut:" not in json.dumps(sent, ensure_ascii=False)
    assert "Write " in note
    assert all(f'"src/new{n}.py"' in note for n in range(30) if n not in whole)


def test_the_newest_call_is_edited_only_when_nothing_else_can_fit():
    code = source("code", 100)
    run = Run("openai_chat").call("Write", {"content": code}, source("echo", 400))
    assert holds(select(run, max_tokens=2200).messages, code)
    assert (
        "chars in cut:"
        in select(run, max_tokens=1000).messages[-2]["tool_calls"][0]["function"]["arguments"]
    )


def as_text(call, *blocks):
    return [
        {"role": "user", "content": "<task>Find the slow step.</task>"},
        {"role": "assistant", "content": call},
        {"role": "user", "content": [{"type": "text", "text": text} for text in blocks]},
    ]


OUTPUT, HEADING = source("log", 1000), "[read_file for 'build.log'] Result:"
READ = "<read_file>\n<path>build.log</path>\n</read_file>"


@pytest.mark.parametrize(
    "messages",
    [
        as_text(READ, HEADING, OUTPUT, RULES),
        as_text(READ, f"{HEADING}\n{OUTPUT}", RULES),
        as_text("<tool_call>{}</tool_call>", f"<tool_response>{OUTPUT}</tool_response>", RULES),
    ],
)
def test_the_output_of_a_call_written_as_text_is_shortened(messages):
    selection = ctxsvc.select(messages, strategy="agent", max_tokens=8000)
    assert selection.tokens <= 8000 and holds(selection.messages, RULES)
    assert "holds a tool's output" in selection.warnings[0]


@pytest.mark.parametrize(
    "messages",
    [
        as_text(READ, OUTPUT),
        as_text("Paste it, please.", HEADING, OUTPUT),
        as_text(READ, HEADING, f"<feedback>{OUTPUT}</feedback>"),
        as_text("Paste it, please.", f"<tool_response>{OUTPUT}</tool_response>"),
    ],
)
def test_the_users_own_newest_words_are_not(messages):
    with pytest.raises(ctxsvc.BudgetTooSmall):
        ctxsvc.select(messages, strategy="agent", max_tokens=8000)


def test_what_codex_sends_in_its_own_shapes_stays():
    plan, report = rules("the plan"), "Message Type: FINAL_ANSWER\n" + RULES
    run = Run("openai_responses")
    run.messages += [
        {
            "type": "custom_tool_call",
            "call_id": "a",
            "name": "exec",
            "input": f"tools.update_plan({plan})",
        },
        {"type": "custom_tool_call_output", "call_id": "a", "output": "{}"},
        {
            "type": "agent_message",
            "author": "audit",
            "content": [{"type": "input_text", "text": report}],
        },
    ]
    sent = ctxsvc.select(
        run.reads(range(60)).messages, strategy="agent", max_tokens=20_000
    ).messages
    assert holds(sent, plan) and holds(sent, report)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"command": "cat > a.py <<EOF\n" + source("a")}, 'run "cat > a.py <<EOF"'),
        (
            {"patch": "*** Begin Patch\n*** Add File: a.py\n" + source("a")},
            'run "*** Add File: a.py"',
        ),
    ],
    ids=["shell", "patch"],
)
def test_the_note_gives_the_first_line_of_a_call_that_names_no_file(arguments, said):
    sent = select(Run("openai_chat").call("run", arguments, "Done.").reads(range(60))).messages
    assert said in sent[1]["content"]
