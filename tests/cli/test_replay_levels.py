"""`ctxsvc replay` with no budget: the levels of `save`, in money and misses."""

import json
from pathlib import Path

import pytest

import ctxsvc
from tests.cli.files import HOSTILE, write
from tests.cli.test_selection_page import Page
from tests.replay.logs import RUN
from tests.replay.tool_logs import LOGS, claude, save


def agent_run(rounds=40):
    messages = [{"role": "user", "content": "Survey the modules."}]
    for n in range(rounds):
        call = {"id": f"c{n}", "type": "function", "function": {"name": "run", "arguments": "{}"}}
        output = "\n".join(f"job {n}.{row} ok" for row in range(100))
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": output},
        ]
    return [*messages, {"role": "assistant", "content": "Done."}]


@pytest.mark.parametrize("tool", LOGS)
def test_a_log_gets_each_level_and_ends_with_the_command(cli, tool):
    save("logs/a/log.jsonl", LOGS[tool]())
    printed = cli("replay logs")
    assert printed.lines[0] == "Replayed 3 requests of 1 conversation"
    rows = {line.split()[0]: line.split() for line in printed.lines if "(0.0%)" in line}
    assert list(rows) == ["off", "lossless", "careful", "bold"]
    assert float(rows["lossless"][1][1:]) < float(rows["off"][1][1:])
    assert "Task success is not measured." in " ".join(printed.lines)
    assert (printed.lines[-1], printed.err) == (f"ctxsvc launch {tool}", "")


def test_off_costs_what_the_log_says_and_a_copied_session_counts_once(cli):
    save("logs/first.jsonl", claude())
    save("logs/resumed.jsonl", claude())
    found = cli("replay logs --json").json
    assert (found["saving"]["requests"], found["requests"]) == (3, 3)
    assert found["saving"]["unit"] == "USD"
    assert found["saving"]["levels"][0]["cost"] == pytest.approx(
        (14_000 * 3.75 + 22_000 * 0.3) / 1e6
    )


def test_one_level_can_be_asked_for(cli):
    file = save("log.jsonl", claude())
    found = cli("replay --save bold --json", file).json["saving"]
    assert [each["level"] for each in found["levels"]] == ["off", "bold"]
    assert found["commands"] == ["ctxsvc launch --save bold claude"]
    assert "'best' is unknown" in cli("replay --save best", file, code=2).err


def test_with_a_budget_the_strategies_run_at_that_level(cli):
    def last_size(options):
        found = cli(f"replay --max-tokens 50000 --strategy agent --json {options}", file).json
        return found["conversations"][0]["results"][-1]["turns"][-1]["tokens"]

    file = save("log.jsonl", claude())
    assert last_size("--save lossless") < 0.7 * last_size("")


def test_a_logged_pause_lets_a_level_cut(cli):
    def last_size(pause):
        times = {at: at + pause * (at >= cold_at) for at in range(1, len(messages), 2)}
        requests = [{"at": at, "t": t, "model": "claude-opus-4-5"} for at, t in times.items()]
        file = write("run.json", {"messages": messages, "requests": requests})
        levels = cli("replay --save bold --json", file).json["saving"]["conversations"][0]["levels"]
        return levels[1]["turns"][-1]["tokens"]

    messages, cold_at = agent_run(), 79
    body = {"model": "claude-opus-4-5", "messages": messages[:-1]}
    fitted = ctxsvc.fit(body, save="bold", cold_at=[cold_at], cache_breakpoints=False)
    assert last_size(pause=4000) == fitted.tokens < 0.8 * last_size(pause=0)


def test_a_plain_transcript_gets_shares_and_what_was_assumed(cli):
    printed = cli("replay", write("run.json", RUN))
    assert "off 100.0% 0 (0.0%)" in printed.lines
    said = " ".join(printed.lines)
    assert all(gap in said for gap in ("No price is known", "no usage", "no times"))
    assert "$" not in said
    assert printed.lines[-2:] == ["ctxsvc proxy --upstream URL", "ctxsvc launch TOOL"]


def test_tokens_are_not_added_to_dollars(cli):
    def cost(*files):
        return cli("replay --save off --json", *files).json["saving"]["levels"][0]["cost"]

    log = save("log.jsonl", claude())
    assert cost(log, write("run.json", RUN)) == cost(log)


def test_damage_is_named_and_the_rest_is_replayed(cli):
    save("logs/good.jsonl", [*claude(), {"type": HOSTILE}, {"type": HOSTILE}])
    save("logs/torn.jsonl", ["{oops", *LOGS["codex"]()])
    printed = cli("replay logs --html page.html", code=2)
    assert printed.lines[0] == "Replayed 6 requests of 2 conversations"
    assert "skipped 2 lines of an unknown kind" in printed.err
    assert "logs/torn.jsonl, line 1: is damaged" in printed.err
    assert "\x1b" not in printed.err
    assert not Page("page.html").all("script")
    assert cli("replay logs --json", code=2).json["unknown_lines"] == {HOSTILE: 2}


def test_the_page_does_not_replace_a_log_in_the_folder(cli):
    log = save("logs/log.jsonl", claude())
    assert "is an input too" in cli("replay logs --html", log, code=2).err
    assert json.loads(Path(log).read_text().splitlines()[0]) == claude()[0]


def test_the_page_opens_with_the_answer_and_the_chart(cli):
    printed = cli("replay --html page.html", save("log.jsonl", claude()))
    page = Page("page.html")
    [answer] = [text for tag, text in page.texts if tag == "h1" and text.strip()]
    assert answer.startswith("lossless would have saved $")
    assert answer in " ".join(printed.lines)
    opening = [tag for tag, _ in page.elements if tag in ("h1", "pre", "figure", "table")]
    assert opening == ["h1", "pre", "figure", "table"]
    ends = {each["class"]: each["d"].split()[-1] for each in page.all("path")}
    assert int(ends["line0"]) < int(ends["line1"])  # higher on the page
