"""`ctxsvc replay` with no path takes the newest session of the current folder."""

import hashlib
import os
import re
from pathlib import Path

import pytest

from tests.replay.tool_logs import LOGS, claude, save


@pytest.fixture(autouse=True)
def _made_up_home(_own_surroundings, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for variable in "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME":
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "my_app [2]").mkdir()
    monkeypatch.chdir(tmp_path / "my_app [2]")


def logged(tool, name, seconds, project=None, lines=None):
    project, home, lines = str(project or Path.cwd()), Path.home(), lines or LOGS[tool]()
    if tool == "claude":
        path = home / ".claude/projects" / re.sub(r"[^a-zA-Z0-9]", "-", project) / f"{name}.jsonl"
    elif tool == "codex":
        path = home / f".codex/sessions/2026/03/01/rollout-{name}.jsonl"
        lines[0]["payload"] |= {"cwd": project, "session_id": name.split("-")[0]}
    else:
        path = home / f".gemini/tmp/app/chats/session-{name}.jsonl"
        lines[0] |= {"sessionId": name, "projectHash": hashlib.sha256(project.encode()).hexdigest()}
    save(path, lines)
    os.utime(path, (seconds, seconds))
    return str(path)


def sources(printed):
    return [each["source"] for each in printed.json["saving"]["conversations"]]


@pytest.mark.parametrize("tool", LOGS)
def test_the_newest_of_any_tool_in_this_folder_is_replayed_and_named(cli, tool):
    for other in LOGS:
        logged(other, "older", 1000)
        logged(other, "elsewhere", 3000, project=Path.cwd().parent)
    log = logged(tool, "newest", 2000)
    printed = cli("replay --json")
    assert sources(printed) == [log] and log in printed.err


def test_sub_agents_come_with_their_session(cli):
    main, other = logged("codex", "one", 1000), logged("codex", "one-audit", 900)
    assert sorted(sources(cli("replay --json"))) == sorted([main, other])
    main = logged("claude", "two", 2000, lines=claude()[:4])
    other = save(Path(main).with_suffix("") / "subagents/agent-a.jsonl", claude())
    assert sources(cli("replay --json")) == [main, other]


def test_a_session_with_no_reply_and_a_broken_file_are_passed_over(cli):
    log = logged("claude", "worked", 1000)
    logged("claude", "opened", 2000, lines=claude()[:2])
    logged("claude", "torn", 3000, lines=["{oops"])
    save(Path.home() / ".codex/sessions/rollout-torn.jsonl", ["{oops"])
    assert sources(cli("replay --json")) == [log]


def test_a_tools_own_variable_moves_its_logs(cli, monkeypatch):
    logged("codex", "one", 1000)
    monkeypatch.setenv("CODEX_HOME", str((Path.home() / ".codex").rename(Path.home() / "moved")))
    [source] = sources(cli("replay --json"))
    assert "/moved/sessions/" in source


def test_with_no_log_the_error_says_what_to_give(cli):
    said = " ".join(cli("replay", code=2).err.split())
    assert "have no log of a session in" in said and "give a folder of logs" in said
