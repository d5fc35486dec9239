"""`ctxsvc replay`, on a run whose figures are worked out by hand.

At 100 tokens the window sends 70 and then 90, of which 20 and then 70 are cached. The first of
those lacks two of its three names, and its one line.
"""

import base64
import hashlib
import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cli.files import COMMAND, HOSTILE, MESSAGES, write
from tests.cli.test_selection_page import Page
from tests.replay.logs import LINE, RUN

AT_100 = "--max-tokens 100 --strategy sliding_window"


def write_lines(name, conversations):
    return write(name, "\n".join(json.dumps({"messages": each}) for each in conversations))


def test_the_table_has_each_figure_the_losses_and_the_caveat(cli):
    printed = cli(f"replay {AT_100}", write("run.json", RUN))
    assert "2 requests overflowed, in 1 conversation. The figures are for those." in printed.lines
    assert "Strategy Tokens Cached Bill Task Names Lines Whole" in printed.lines
    assert "everything 130 73.1% 100.0% 100.0% 100.0% 100.0% 100.0%" in printed.lines
    assert "window 80 56.2% 90.6% 100.0% 50.0% 0.0% 50.0%" in printed.lines
    at = printed.lines.index(f"1x line {LINE}")
    assert printed.lines[at + 1] == "first in run.json, turn 3"
    assert "not whether the task would have succeeded" in " ".join(printed.lines)
    assert "partly by construction" in " ".join(printed.lines)
    assert printed.err == ""


def test_json_sums_over_files_and_puts_the_most_lost_first(cli):
    other = [*RUN[:3], RUN[3] | {"content": "nothing"}, *RUN[4:]]
    found = cli(f"replay {AT_100} --json", write("a.json", other), write("b.json", RUN)).json
    assert "by construction" in found["note"]
    window = found["results"][1]
    assert (window["strategy"], window["overflowed"], found["requests"]) == ("window", 4, 8)
    assert window["shares"] == pytest.approx(
        {"cached": 9 / 16, "bill": 193 / 213, "task": 1, "names": 4 / 7, "lines": 0, "whole": 0.5}
    )
    assert window["most_lost"]["names"] == [
        {"text": "src/dates.py", "source": "a.json", "turn": 3, "message": 6, "times": 2},
        {"text": "LOCAL_ZONE", "source": "b.json", "turn": 3, "message": 6, "times": 1},
    ]
    assert found["conversations"][1]["results"][1]["turns"][2] == {
        "turn": 3,
        "messages": 6,
        "overflows": True,
        "tokens": 70,
        "cached": 20,
        "has_task": True,
        "lost": {"names": ["LOCAL_ZONE", "src/dates.py"], "lines": [LINE]},
    }


def test_the_defaults(cli):
    results = cli("replay --json", write("run.json", RUN)).json["results"]
    assert [(each["max_tokens"], each["strategy"]) for each in results] == [
        (32_000, name) for name in ("everything", "window", "stable", "agent")
    ]


def test_it_says_at_which_budgets_nothing_overflowed(cli):
    lines = cli(f"replay {AT_100} --max-tokens 140", write("run.json", RUN)).lines
    said = " ".join(lines[lines.index("At 140 tokens") :])
    assert "Nothing overflowed, so nothing had to be cut. The largest request has 140" in said
    assert sum(line.startswith("Strategy") for line in lines) == 1


@pytest.mark.parametrize("messages", [[], RUN[:2]])
@pytest.mark.parametrize("options", ["", AT_100])
def test_a_conversation_with_no_reply_has_nothing_to_replay(cli, messages, options):
    printed = cli(f"replay {options} --html page.html", write("run.json", {"messages": messages}))
    assert "no reply of a model" in printed.out
    assert "no reply of a model" in Path("page.html").read_text()


def test_a_budget_that_holds_no_request_is_called_too_small(cli):
    said = " ".join(cli("replay --max-tokens 5", write("run.json", RUN)).lines)
    assert "4 requests overflowed, and none could be cut to fit" in said
    assert "give a larger --max-tokens" in said


def test_refused_requests_get_a_column(cli):
    lines = cli("replay --max-tokens 15 --html page.html", write("run.json", RUN)).lines
    assert "stable - - - - - - - 4" in lines
    assert "everything 88 60.0% 100.0% 100.0% 100.0% 100.0% 100.0% 0" in lines


def test_the_options_of_select_reach_the_replay(cli):
    def sizes(*more):
        results = cli("replay --json", *more).json["conversations"][0]["results"]
        return [[turn["tokens"] for turn in each["turns"]] for each in results]

    write_lines("both.jsonl", [MESSAGES, RUN])
    narrow = "--conversation 2 --strategy sliding_window --option sliding_window.window_size=2"
    reserved = sizes("both.jsonl", *narrow.split(), "--max-tokens", 150, "--reserve-tokens", 50)
    assert reserved == [[20, 70, 120, 140], [20, 70, 70, 90], [20, 70, 70, 40]]

    write("tools.json", [{"type": "function", "function": {"name": "look_up"}}])
    settings = (
        "--model gpt-4 --system Hello --tools tools.json --format openai_chat --encoding cp1251"
    )
    chat = [{"role": "user", "content": "Привет"}, {"role": "assistant", "content": "Да"}]
    Path("chat.json").write_bytes(json.dumps(chat, ensure_ascii=False).encode("cp1251"))
    selected = cli(f"select --json {settings}", write("request.json", chat[:1])).json
    assert sizes("chat.json", *settings.split())[0] == [selected["tokens"]]


def test_a_bad_conversation_or_file_fails_alone(cli):
    write_lines("runs.jsonl", [[{"role": "nobody", "content": "?"}], RUN])
    printed = cli(f"replay {AT_100} --json --html page.html runs.jsonl absent.json", code=2)
    assert [each["source"] for each in printed.json["conversations"]] == ["runs.jsonl, line 2"]
    failed = ["absent.json", "runs.jsonl, line 1"]
    assert [each["source"] for each in printed.json["failures"]] == failed
    assert [line.split(": ")[1] for line in printed.err.splitlines()] == failed
    assert Path("page.html").read_text().count("Left out: ") == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--strategy best", "'best' is unknown"),
        ("--format xml", "xml"),
        ("--max-tokens -1", "max_tokens"),
        ("--max-tokens 50 --reserve-tokens 50", "leaves no room"),
        ("--html runs.jsonl", "is an input too"),
    ],
)
def test_a_bad_option_is_named_once(cli, options, said):
    printed = cli(f"replay {options}", write_lines("runs.jsonl", [RUN, RUN]), code=2)
    [line] = printed.err.splitlines()
    assert said in line
    assert printed.out == ""


def test_an_unknown_model_is_one_warning(cli):
    printed = cli(
        "replay --max-tokens 32000 --model mystery", write_lines("chats.jsonl", [MESSAGES] * 3)
    )
    assert "with estimated tokens" in printed.lines[0]
    assert printed.err.startswith("warning: 3 conversations: model 'mystery' is unknown")
    assert printed.err.count("\n") == 1


def page_with(cli, text):
    call = {"id": "c", "name": "run", "arguments": json.dumps({"old": text})}
    run = [*RUN[:3], RUN[3] | {"content": text}, *RUN[4:6], RUN[6] | {"tool_calls": [call]}]
    file = write(text.replace("/", ""), [{"id": text, "messages": run}] * 2)
    printed = cli(f"replay {AT_100} --html page.html", file, "--model", text)
    assert "\x1b" not in printed.out + printed.err
    return Page("page.html")


def test_text_adds_no_element_or_attribute_to_the_page(cli):
    hostile, harmless = page_with(cli, HOSTILE), page_with(cli, "a harmless line of words")
    assert [(tag, list(named)) for tag, named in hostile.elements] == [
        (tag, list(named)) for tag, named in harmless.elements
    ]
    assert ("td", r'</p><script>alert("x")</script>[bold]\x1b[2J\u202e é中') in hostile.texts


def test_the_page_has_the_policy_of_selects_for_its_own_style_sheet(cli):
    def policy(page):
        [found] = [each["content"] for each in page.all("meta") if "http-equiv" in each]
        style = next(text for tag, text in page.texts if tag == "style")
        digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
        return found.replace(digest, "its own")

    page = page_with(cli, "a harmless line of words")
    cli("select --html select.html", write("run.json", RUN))
    assert policy(page) == policy(Page("select.html"))
    assert not page.all("script")
    assert not any({"style", "src", "href"} & named.keys() for _, named in page.elements)


def test_the_chart_draws_each_request_to_scale_and_marks_the_loss(cli):
    cli(f"replay {AT_100} --html page.html", write("run.json", RUN))
    paths = {each["class"]: each["d"] for each in Page("page.html").all("path")}
    points = [tuple(map(int, pair)) for pair in re.findall(r"(\d+) (\d+)", paths["line1"])]
    budget, zero = int(re.search(r" (\d+)", paths["limit"])[1]), 190
    heights = [100 * (zero - y) / (zero - budget) for _, y in points]
    assert heights == pytest.approx([20, 70, 70, 90], abs=1)
    assert re.findall(r"M(\d+)", paths["line1 marks"]) == [str(points[2][0])]


def test_hundreds_of_conversations_make_a_small_page(cli):
    write_lines("runs.jsonl", [RUN[:5]] * 290 + [RUN] * 10)
    page = cli(f"replay {AT_100} --html - runs.jsonl").out
    assert re.findall(r"<bdi>runs.jsonl, line (\d+)", page) == list(map(str, range(291, 299)))
    assert "Of 300 conversations, the 8 that overflowed most often." in page
    assert "<td>runs.jsonl, line 290</td>" in page
    assert len(page) < 100_000


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_json():
    screen, terminal = pty.openpty()
    command = [*COMMAND, "replay", write("run.json", RUN), "--json"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as job:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        os.close(screen)
        assert json.loads(job.stdout.read())["requests"] == 4
    assert b"Replaying" in shown
