"""`save` loses nothing at first, and cuts only when and what it says."""

import json
import random
import subprocess
import sys
from itertools import count

import pytest

import ctxsvc
from ctxsvc.base.inline import TooLargeForLoop
from ctxsvc.history.saving import rewritten
from tests.history.guarantee import cold
from tests.history.rebuilding import POINTER, says_the_same
from tests.history.tool_runs import FORMATS, Run, holds, rules, source
from tests.validity import faults

every_format = pytest.mark.parametrize("format", FORMATS)
every_level = pytest.mark.parametrize("save", ["lossless", "careful", "bold"])
KEYS = {"openai_responses": "input", "gemini": "contents"}
MODELS = {
    "anthropic": "claude-sonnet-4-5",
    "gemini": "gemini-2.5-pro",
    "bedrock": "claude-sonnet-4-5",
}


def fit(format, messages, save="lossless", fields=(), **asked):
    key = KEYS.get(format, "messages")
    asked = {"model": MODELS.get(format, "gpt-5"), "cache_breakpoints": False} | asked
    fitted = ctxsvc.fit({key: messages, **dict(fields)}, format=format, save=save, **asked)
    assert not faults(format, fitted.body[key])
    return fitted.body[key]


def numbered(lines, start=1, form="{:6}→{}"):
    return "\n".join(form.format(n, line) for n, line in enumerate(lines, start))


def coding_run(format, seed, steps=40):
    """It reads, searches and changes a few files, which have lines in common."""
    chance, run = random.Random(seed), Run(format)
    common = [
        "",
        "}",
        "    return nil",
        "    if err != nil {",
        "// naïve 北京 🙂",
        "\r",
        "12:30 lunch",
    ]
    files = {
        f"internal/service/part{n}.go": [
            chance.choice(common) if chance.random() < 0.4 else line
            for line in source(f"part{n % 3}", 90).splitlines()
        ]
        for n in range(5)
    }
    for step in range(steps):
        path, lines = chance.choice(list(files.items()))
        start, kind = chance.choice((0, 0, chance.randrange(60))), chance.randrange(7)
        span = lines[start : start + chance.choice((8, 40, 90))]
        if kind < 3:
            form = chance.choice(("{:6}→{}", "{:6}\t{}", "{:05}|{}"))
            run.call("Read", {"file_path": path, "at": step}, numbered(span, start + 1, form))
        elif kind == 3:
            run.call("Bash", {"command": f"cat {path}"}, "\n".join(span))
        elif kind == 4:
            hits = [f"{path}{chance.choice(':-')}{n}" for n in range(1, len(span) + 1)]
            found = [hit + hit[len(path)] + line for hit, line in zip(hits, span, strict=True)]
            run.call("Grep", {"pattern": "x"}, "\n".join([*found[:5], "--", *found[5:]]))
        elif kind == 5:
            rows = [{"id": n, "price": 1.5, "tags": [{"k": step}] * 3} for n in range(12)]
            run.call("list_orders", {}, json.dumps({"orders": rows}, indent=2))
        else:
            lines[chance.randrange(90)] = f"    changed_at_step_{step}(with, some, arguments)"
            run.call("Edit", {"file_path": path}, "Done.")
    return run


def result_in(message):
    """Every run here has one result in a message."""
    if "parts" in message:
        answer = message["parts"][0].get("functionResponse")
        return answer and answer["response"]["output"]
    if message.get("role") == "tool" or "output" in message:
        return message.get("output") or message["content"]
    block = message["content"][0] if isinstance(message.get("content"), list) else {}
    if "toolResult" in block:
        return block["toolResult"]["content"][0]["text"]
    return block["content"] if block.get("type") == "tool_result" else None


def check_rebuilds(given, sent):
    """Every result with no cut in it. Gives how many pointers there were."""
    originals, shown, pointers = list(filter(None, map(result_in, given))), [], 0
    for text in filter(None, map(result_in, sent)):
        if "cut:" not in text and " cut …]" not in text:
            while not says_the_same_or_differs(text, originals.pop(0), shown):
                assert len(sent) != len(given) or any("cut" in each for each in shown)
        pointers += len(POINTER.findall(text))
        shown.append(text)
    return pointers


def says_the_same_or_differs(text, original, shown):
    try:
        return says_the_same(text, original, shown)
    except json.JSONDecodeError:
        return False


def requests_of(run):
    return [run.messages[:end] for end in range(3, len(run.messages) + 1, 2)]


@every_format
@pytest.mark.parametrize("seed", range(4))
def test_every_result_can_be_rebuilt(format, seed):
    given = coding_run(format, seed).messages
    sent = fit(format, given)
    assert len(sent) == len(given) and check_rebuilds(given, sent) > 5
    assert len(json.dumps(sent)) < 0.8 * len(json.dumps(given))


@every_format
@pytest.mark.parametrize(
    "asked",
    [
        {"max_tokens": 6000},
        {"max_tokens": 6000, "strategy": "stable"},
        {"max_tokens": 6000, "strategy": "recall"},
        {"save": "bold", "cold_at": [31, 61]},
    ],
    ids=str,
)
def test_and_so_after_cuts(format, asked):
    pointers = 0
    for given in requests_of(coding_run(format, 7)):
        pointers += check_rebuilds(given, sent := fit(format, given, **asked))
    assert pointers and (len(sent) < len(given) or "cut" in json.dumps(sent))


@every_format
@every_level
def test_a_request_only_grows_between_cuts(format, save):
    cold_at, before, changed_at = [41, 61], [], []
    for given in requests_of(coding_run(format, 1)):
        sent = fit(format, given, save, cold_at=[at for at in cold_at if at <= len(given)])
        changed_at += [len(given)] * (sent[: len(before)] != before)
        before = sent
    assert set(changed_at) <= set(cold_at) and bool(changed_at) == (save != "lossless")


@every_format
@every_level
def test_the_body_does_not_depend_on_earlier_calls(format, save):
    chance, messages = random.Random(format), coding_run(format, 2).messages
    asked = {"cold_at": [20, 41, 61], "max_tokens": chance.choice((None, 9000, 14_000))}
    for end in range(1, len(messages) + 1):
        grown = fit(format, messages[:end], save, **asked) if end % 2 else None
        if grown and chance.random() < 0.3:
            assert fit(format, messages[:end], save, **asked, **cold()) == grown


def test_another_process_gives_the_same_body():
    body = {"model": "gpt-5", "messages": coding_run("openai_chat", 3).messages}
    program = """
import ctxsvc, json, sys
json.dump(ctxsvc.fit(json.load(sys.stdin), save="bold", cold_at=[41, 61]).body, sys.stdout)
"""
    there = subprocess.run(
        [sys.executable, "-c", program], input=json.dumps(body), capture_output=True, text=True
    )
    assert json.loads(there.stdout) == ctxsvc.fit(body, save="bold", cold_at=[41, 61]).body
    assert "cut:" in there.stdout


def one_result(tool, arguments, output):
    return result_in(
        fit("openai_chat", Run("openai_chat").call(tool, arguments, output).messages)[-1]
    )


ROWS = json.dumps([{"id": n, "name": f"order {n}"} for n in range(9)], indent=2)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("get", {"path": "a"}), ("get", {"name": "orders.json"}), ("bash", {"line": "make"})],
)
def test_json_that_may_be_a_file_is_left_as_it_is(tool, arguments):
    assert one_result(tool, arguments, ROWS) == ROWS
    assert one_result("get", {}, ROWS).startswith('{"columns":["id","name"],"rows":[[0,"order 0"],')


def test_json_keeps_its_numbers_and_repeated_keys():
    numbers = "1e400, 0.10, 12345678901234567890123, NaN"
    spaces = " " * 100
    assert one_result("get", {}, f"[{numbers}{spaces}]") == f"[{numbers.replace(' ', '')}]"
    assert one_result("get", {}, twice := f'{{"a": 1, "a": 2{spaces}}}') == twice


def test_indentation_that_looks_like_numbering_stays():
    yaml = "ports:\n" + "".join(f"    {n}: open to the network\n" for n in range(20))
    assert one_result("Bash", {"command": "cat ports.yaml"}, yaml) == yaml


def read_twice(format="anthropic"):
    return Run(format).reads([1, 2, 1]).messages


@pytest.mark.parametrize(
    ("format", "fields", "may_point"),
    [
        (
            "anthropic",
            {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}},
            False,
        ),
        (
            "anthropic",
            {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}},
            True,
        ),
        ("openai_responses", {"truncation": "auto"}, False),
        ("openai_responses", {"truncation": "disabled"}, True),
    ],
)
def test_no_pointer_where_the_provider_may_drop_history(format, fields, may_point):
    sent = fit(format, read_twice(format), fields=fields)
    assert bool(POINTER.search(result_in(sent[-1]))) == may_point


def test_no_pointer_back_across_a_compaction():
    messages = read_twice()
    messages[3]["content"].insert(0, {"type": "compaction", "content": "We read a file."})
    assert fit("anthropic", messages) == messages


def test_no_pointer_into_a_block_that_will_be_replaced():
    label = "[Reference material for the next request; not written by the user]\n"
    run = Run("openai_chat", label + source("file1")).say("user", "Read it.").reads([1])
    assert fit("openai_chat", run.messages) == run.messages
    assert (
        fit("openai_chat", Run("openai_chat", source("file1")).reads([1]).messages) != run.messages
    )


def test_what_fits_once_rewritten_is_not_cut():
    given = Run("openai_chat").reads([1] * 20).messages
    assert len(fit("openai_chat", given, "off", max_tokens=4000)) < len(given)
    assert len(sent := fit("openai_chat", given, max_tokens=4000)) == len(given)
    assert "cut:" not in json.dumps(sent)


@every_format
def test_a_cut_keeps_calls_instructions_and_the_newest_rounds(format):
    run = Run(format).call("skill", {"name": "a"}, rules("a")).call("policy", {}, rules("b"))
    run.call("Write", {"content": source("new")}, "Done.").reads(range(30))
    options = ctxsvc.AgentOptions(keep_tools=["policy"])
    sent = fit(format, run.messages, "bold", cold_at=[len(run.messages)], options=options)
    assert len(sent) == len(run.messages) and not holds(sent, source("file0"))
    kept = rules("a"), rules("b"), source("new"), *(source(f"file{n}") for n in (27, 28, 29))
    assert all(holds(sent, text) for text in kept)


def test_a_result_that_was_cut_can_be_fetched_and_comes_back_when_pointed_at():
    run = Run("openai_chat").reads(range(30))
    asked = {"save": "bold", "cold_at": [len(run.messages)]}
    handle = "cut:" + result_in(fit("openai_chat", run.messages, **asked)[2]).split("cut:")[1][:10]
    assert ctxsvc.fetch(run.messages, handle) == source("file0")
    run.call("Read", {"file_path": "src/file0.py"}, "File unchanged since last read.")
    assert holds(fit("openai_chat", run.messages, **asked), source("file0"))


@pytest.mark.parametrize(
    ("model", "is_cut"), [("gpt-5", False), ("house-1", False), ("gpt-4-turbo", True)]
)
def test_with_nothing_saved_yet_only_a_model_with_no_cache_is_cut(model, is_cut):
    given = Run("openai_chat").reads(range(60)).messages
    assert (fit("openai_chat", given, "bold", model=model) != given) == is_cut


def test_a_warm_cache_is_cut_once_the_savings_cover_it():
    given = Run("openai_chat").reads([1] * 30).reads(range(2, 70)).messages
    assert "cut:" in json.dumps(fit("openai_chat", given, "bold"))
    assert "cut:" not in json.dumps(fit("openai_chat", given, "bold", model="house-1"))


def test_a_result_does_not_point_at_itself_after_an_abandoned_call(monkeypatch):
    reads = [("Read", {"file_path": name}, source(name)) for name in "abc"]
    given, asked = Run("openai_chat").calls(reads).messages, {"save": "lossless", **cold()}
    reached = count()

    def stop_after_the_first_result():
        if next(reached) == 3:
            raise TooLargeForLoop

    monkeypatch.setattr(rewritten, "checkpoint", stop_after_the_first_result)
    with pytest.raises(TooLargeForLoop):
        ctxsvc.select(given, **asked)
    assert ctxsvc.select(given, **asked).messages == given
