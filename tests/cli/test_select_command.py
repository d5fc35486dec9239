"""`ctxsvc select`: its options, and what it prints."""

import json
import re

import pytest

import ctxsvc
from ctxsvc.cli.views.explanation import REASONS
from ctxsvc.history.decisions import Mark
from tests.cli.files import HOSTILE, LONG_RESULT, MESSAGES, write
from tests.history import sketches

TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
SUMMARIZING = "--strategy summary --option summary.summary_threshold=4"


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("", {}),
        ("--max-tokens 200 --reserve-tokens 50", {"max_tokens": 200, "reserve_tokens": 50}),
        ("--max-tokens 90 --query backups", {"max_tokens": 90, "query": "backups"}),
        ("--max-tokens 90 --pin 1 --pin 5", {"max_tokens": 90, "pin": [1, 5]}),
        ("--model gpt-4 --system Hello", {"model": "gpt-4", "system": "Hello"}),
        ("--tools tools.json", {"tools": TOOLS}),
        (
            "--strategy relevance --option relevance.top-k=3 --option preserve_system=False",
            {
                "strategy": "relevance",
                "options": {"relevance": {"top_k": 3}, "preserve_system": False},
            },
        ),
    ],
)
def test_options_reach_the_call_in_process_and_on_a_server(cli, server, words, arguments):
    write("tools.json", TOOLS)
    command = f"select {write('chat.json', MESSAGES)} --json {words}"
    printed, expected = cli(command).json, ctxsvc.select(MESSAGES, **arguments)
    for name in ("messages", "kept", "tokens", "strategy", "has_summary", "warnings"):
        assert printed[name] == getattr(expected, name)
    decisions = [(each["fate"], each["reason"], each["score"]) for each in printed["decisions"]]
    assert decisions == [(each.fate, each.reason, each.score) for each in expected.decisions]
    assert cli(f"{command} --server {server.address}").json == printed


def test_the_file_gives_defaults_and_options_win(cli):
    turns = [{"role": "user", "content": "Hello"}]
    write("request.json", {"input": turns, "instructions": "Be brief. " * 9})
    own = cli("select request.json --json").json
    assert own["format"] == "openai_responses"
    assert cli("select request.json --json --system Hi").json["tokens"] < own["tokens"] - 20
    assert cli("select request.json --json --format anthropic").json["format"] == "anthropic"
    write("chat.json", {"input": MESSAGES})
    assert cli("select chat.json --json").json["format"] == "openai_chat"


def test_a_table_of_models_is_used(cli):
    write("models.toml", '[[model]]\nnames = ["house-1"]\nlike = "gpt-4o"\n')
    command = f"select {write('chat.json', MESSAGES)} --json --model house-1"
    known = cli(command.replace("house-1", "gpt-4o")).json["tokens"]
    assert cli(command).json["tokens"] > known
    assert cli(f"{command} --models models.toml").json["tokens"] == known


def test_an_earlier_summary_is_reused(cli):
    command = f"select {write('chat.json', MESSAGES)} --json {SUMMARIZING}"
    earlier = cli(command).json
    earlier["summary"]["text"] = "A duplicate invoice was found."
    again = cli(command, "--summary", write("earlier.json", earlier)).json
    assert again["summary"] == earlier["summary"]


def test_the_table_shows_what_is_sent_in_order(cli):
    command = f"select {write('chat.json', MESSAGES)} {SUMMARIZING}"
    lines, result = cli(command).lines, cli(command, "--json").json
    assert [line.split()[0] for line in lines[2:-1]] == ["0", "summary", "7", "8", "9", "10", "11"]
    assert lines[-1] == f"Kept 6 of 12 messages in {result['tokens']} tokens: summary, openai_chat"


@pytest.mark.parametrize("words", ["", "--query backups", SUMMARIZING])
def test_explain_accounts_for_every_token_and_message(cli, words):
    write("chat.json", LONG_RESULT)
    command = f"select chat.json --max-tokens 3000 --reserve-tokens 1000 --explain {words}"
    printed, result = cli(command), cli(command, "--json").json
    assert len(printed.lines[1]) == 80
    legend = dict(re.findall(r"^\S ([a-z ]+?) +([\d,]+) +<?\d+%", printed.out, re.MULTILINE))
    sizes = {label: int(size.replace(",", "")) for label, size in legend.items()}
    assert sum(sizes.values()) == 3000
    assert sizes.get("free", 0) == 2000 - result["tokens"]
    assert sizes["outside the messages"] == ctxsvc.count_tokens(MESSAGES[:1]).tokens - 14
    for decision in result["decisions"]:
        start = f"{decision['index']} {decision['fate']} "
        [place] = [n for n, line in enumerate(printed.lines) if line.startswith(start)]
        assert printed.lines[place + 1].endswith(REASONS[decision["reason"]])
    assert re.search(r"2,4\d\d → [\d,]+ tokens", printed.out)
    assert ("= message" in printed.out) == ("--query" in words)


def test_the_call_behind_the_newest_result_counts_as_required(cli):
    write("chat.json", [sketches.says("user"), sketches.calls("x"), sketches.result("x")])
    window = "--strategy sliding_window --option sliding_window.window_size=1"
    printed = cli(f"select chat.json {window} --max-tokens 900 --explain").out
    assert REASONS["needed"] in printed
    assert re.findall(r"required|chosen", printed) == ["required"]


def test_every_reason_has_plain_words():
    assert REASONS.keys() == {mark.name.lower() for mark in Mark}


@pytest.mark.parametrize("words", ["", "--explain"])
def test_text_stays_text_in_the_terminal(cli, words):
    write("chat.json", [{"role": "user", "content": HOSTILE}])
    assert r"[bold]\x1b[2J\u202e é中" in cli(f"select chat.json {words}").out


def test_json_keeps_huge_and_endless_numbers(cli):
    write("chat.json", f'[{{"role": "user", "content": "\\ud800", "n": {10**30}, "x": 1e400}}]')
    printed = cli("select chat.json --json")
    assert '"x":1e400' in printed.out
    [message] = printed.json["messages"]
    assert message == {"role": "user", "content": "\ud800", "n": 10**30, "x": float("inf")}


def test_of_several_conversations_a_bad_one_fails_alone(cli):
    requests = [{"id": "a", "messages": MESSAGES}, {"id": "b", "messages": [{"role": "cat"}]}]
    write("many.jsonl", "\n".join(map(json.dumps, requests)))
    printed = cli("select many.jsonl --json", code=2)
    good, bad = printed.json
    assert (good["id"], good["messages"]) == ("a", MESSAGES)
    assert bad["error"]["reason"] == "INVALID_ARGUMENT"
    assert printed.err.startswith("error: many.jsonl, line 2: messages[0]")
    assert cli("select many.jsonl", code=2).lines[-1] == "2 failed b"
    assert "Kept 12 of 12" in cli("select many.jsonl --explain", code=2).out
    for which in ("a", "1"):
        assert cli("select many.jsonl --json --conversation", which).json["messages"] == MESSAGES
    assert "--conversation" in cli("select many.jsonl --html page.html", code=2).err


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("--max-tokens 5", "raise it to"),
        ("--max-tokens -1", "max_tokens: is -1"),
        ("--strategy best", "use one of auto"),
        ("--format xml", "use one of openai_chat"),
        ("--option top_k", "relevance.top_k=5"),
        ("--option relevance=1 --option relevance.top_k=2", "relevance.top_k=5"),
        ("--option relevance.top=2", "unknown key 'top'"),
        ("--option relevance.top_k=few", "top_k"),
        ("--pin 99", "pin"),
        ("--tools gone.json", "gone.json: does not exist"),
        ("--summary chat.json", "holds no summary"),
        ("--conversation 2", "from 1 to 1"),
        ("--embedder ./gone", "embedder"),
        ("--models m.toml --server 127.0.0.1:0", "cannot be used with --server"),
        ("--html chat.json", "is an input too"),
        ("--html .", "not an ordinary file"),
        ("--html gone/page.html", "cannot be written"),
    ],
)
def test_bad_input_is_one_line(cli, words, text):
    printed = cli(f"select {write('chat.json', MESSAGES)} {words}", code=2)
    [line] = printed.err.splitlines()
    assert text in line
    assert not printed.out
