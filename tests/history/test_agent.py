"""What the agent strategy keeps at a cut, what it adds, and what can be fetched."""

import json
import re

import pytest

import ctxsvc
from tests.history.agent_runs import HANDLE, MARKER
from tests.history.guarantee import NOTE_LABEL, RECALL_LABEL, added_text, checked
from tests.history.sketches import gemini, result, says, text, thinking, tool_result, words
from tests.validity import ThinkingSigner

TASK = says("user", "Fix the failing test.")


def agent(messages, format="openai_chat", **asked):
    return checked(messages, format=format, strategy="agent", **asked)


def call(id, content=None, **arguments):
    function = {"name": "run", "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "content": content,
        "tool_calls": [{"id": id, "type": "function", "function": function}],
    }


def source(name, lines=100):
    """About 20 tokens a line."""
    return "".join(f"    {name}_value_{n} = compute({n}) + {words(8)}\n" for n in range(lines))


def added(selection, label):
    [found] = filter(None, (added_text(message, label) for message in selection.messages))
    return found


def filler(count, first=0):
    ids = [f"f{number}" for number in range(first, first + count)]
    return [m for id in ids for m in (call(id, command="ls"), result(id, source(id, 25)))]


def test_recent_reads_outlast_old_writes():
    messages = [TASK]
    for number in range(60):
        id, body = f"c{number}", source(f"file{number}")
        is_write = number % 5 == 0
        messages += [call(id, path=id, **({"text": body} if is_write else {}))]
        messages += [result(id, "ok" if is_write else body)]
        sent = agent(messages, max_tokens=30_000).messages
        shown = json.dumps([each for each in sent if each["role"] != "user"])  # not the note
        whole = [n for n in range(number + 1) if f"file{n}_value_50 " in shown]
        reads = [n for n in range(number + 1) if n % 5]
        assert set(reads[-3:]) <= set(whole)
        assert not [n for n in whole if n % 5 == 0 and n < number - 20]


@pytest.mark.parametrize(
    ("format", "round", "arguments"),
    [
        (
            "openai_chat",
            lambda made: [call("x", **made), result("x", "ok")],
            lambda sent: json.loads(sent["tool_calls"][0]["function"]["arguments"]),
        ),
        (
            "anthropic",
            lambda made: [
                says(
                    "assistant",
                    [thinking(), {"type": "tool_use", "id": "x", "name": "run", "input": made}],
                ),
                says("user", [tool_result("x", "ok")]),
            ],
            lambda sent: sent["content"][0] == thinking() and sent["content"][1]["input"],
        ),
        (
            "openai_responses",
            lambda made: [
                {
                    "type": "function_call",
                    "call_id": "x",
                    "name": "run",
                    "arguments": json.dumps(made),
                },
                {"type": "function_call_output", "call_id": "x", "output": "ok"},
            ],
            lambda sent: json.loads(sent["arguments"]),
        ),
    ],
)
def test_huge_arguments_fit_and_stay_json(format, round, arguments):
    made = {"path": "big.py", "text": source("big", 1100)}
    messages = [TASK, *round(made)]
    with pytest.raises(ctxsvc.BudgetTooSmall):
        ctxsvc.select(messages, max_tokens=16_000, format=format)
    shown = arguments(agent(messages, format, max_tokens=16_000).messages[-2])
    assert shown["path"] == "big.py"
    assert json.loads(ctxsvc.fetch(messages, HANDLE.search(shown["text"])[0])) == made


def test_a_call_that_carries_a_signature_is_never_edited():
    part = {"functionCall": {"name": "run", "args": {"text": source("big")}}}
    answer = gemini("user", {"functionResponse": {"name": "run", "response": {"ok": True}}})
    unsigned = [gemini("user", "Go."), gemini("model", part), answer]
    assert agent(unsigned, "gemini", max_tokens=800).decisions[1].reason == "parts_cut"
    signed = [unsigned[0], gemini("model", part | {"thoughtSignature": "c2ln"}), answer]
    with pytest.raises(ctxsvc.BudgetTooSmall):
        ctxsvc.select(signed, strategy="agent", max_tokens=800)


def test_a_pasted_file_keeps_its_ends_and_the_parts_that_are_talked_about():
    pasted = f"Review this.\n{source('pasted', 1100)}Mind the rounding."
    messages = [says("user", pasted), says("assistant", "pasted_value_700 is odd."), says("user")]
    selection = agent(messages, max_tokens=16_000)
    shown = selection.messages[-3]["content"]
    assert shown.startswith("Review this.")
    assert shown.endswith("Mind the rounding.")
    assert "pasted_value_700 " in shown
    assert selection.tokens > 8000
    assert ctxsvc.fetch(messages, HANDLE.search(shown)[0]) == pasted


def test_the_newest_request_and_pins_are_never_cut():
    pasted = says("user", source("pasted"))
    for messages, pin in (([pasted], []), ([pasted, says("assistant"), says("user")], [0])):
        with pytest.raises(ctxsvc.BudgetTooSmall):
            ctxsvc.select(messages, strategy="agent", max_tokens=1000, pin=pin)


def test_the_piece_whose_names_the_agent_uses_stays():
    messages = [TASK, call("a", command="cat"), result("a", source("old"))]
    for number in range(8):
        messages += [call(f"u{number}", "I suspect old_value_61."), result(f"u{number}")]
        messages += filler(1, number)
    shown = json.dumps(agent(messages, max_tokens=5000).messages)
    assert "old_value_61 = compute(61)" in shown
    assert "old_value_20 = compute(20)" not in shown


def test_of_two_copies_the_newer_stays():
    read = source("twice", 40)
    numbered = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(read.splitlines()))
    messages = [TASK, call("o", command="cat"), result("o", source("other", 20))]
    messages += [call("a", command="cat"), result("a", read)]
    messages += [call("b", command="cat -n"), result("b", numbered), *filler(4)]
    by_id = {
        m.get("tool_call_id"): m["content"]
        for m in agent(messages, max_tokens=4000, options={"agent": {"refill": 0.9}}).messages
    }
    assert by_id["b"] == numbered
    assert "twice_value_20" not in by_id.get("a", "")
    assert "other_value_3 " in by_id["o"]


def test_the_note_says_what_went_and_lists_the_most_used_names_first():
    messages = [TASK]
    for number in range(3):
        thought = f"Look at src/billing.py{' and rarely_used' * (number == 2)}. {words(900)}"
        messages += [call(f"t{number}", thought), result(f"t{number}")]
    messages += [m for n in range(9) for m in (call(f"w{n}", words(500)), result(f"w{n}"))]
    selection = agent(messages, max_tokens=3000)
    note = added(selection, NOTE_LABEL)
    assert selection.messages[1]["content"] == note
    assert f"{len(messages) - len(selection.kept)} earlier messages were left out" in note
    assert note.endswith(": src/billing.py rarely_used")
    assert ctxsvc.fetch(messages, HANDLE.search(note)[0]).startswith("assistant: Look at src/")


def test_the_note_takes_its_share_of_the_budget():
    selection = agent([TASK, *filler(60)], max_tokens=10_000)
    note = says("user", added(selection, NOTE_LABEL))
    assert 380 < ctxsvc.count_tokens([note]).per_message[0] <= 400


def test_what_fits_is_sent_as_it_is_even_with_a_query():
    messages = [TASK, *filler(5)]
    whole = ctxsvc.count_tokens(messages).tokens
    assert agent(messages, max_tokens=whole, query="f1_value_3").messages == messages


def long_chat():
    messages = [
        says(role, f"Turn {n}. {words(40)}") for n in range(80) for role in ("user", "assistant")
    ]
    messages[11] = says("assistant", "The locker code is 8841.")
    messages[31] = says("assistant", "The train leaves at noon.")
    return messages


def test_recalled_messages_stand_before_the_request_and_give_way_to_the_next():
    first = [*long_chat(), says("user", "Which locker code?")]
    one = agent(first, max_tokens=3000, query="locker code")
    assert "assistant: The locker code is 8841." in added_text(one.messages[-2], RECALL_LABEL)
    assert one.decisions[11].reason == "recalled"

    working = [*first, call("x", command="open"), result("x")]
    during = agent(working, max_tokens=3000, query="locker code")
    assert during.messages[:-2] == one.messages
    assert during.unchanged_prefix == len(one.messages)

    second = [*working, says("assistant"), says("user", "And the train?")]
    two = agent(second, max_tokens=3000, query="train")
    assert "noon" in added(two, RECALL_LABEL)
    assert "8841" not in repr(two.messages)
    assert two.unchanged_prefix == len(one.messages) - 2
    assert two.messages[: two.unchanged_prefix] == one.messages[:-2]


def test_the_block_quotes_the_matching_part_of_a_long_result():
    messages = [
        TASK,
        call("a", command="cat"),
        result("a", source("old", 900).replace("compute(450)", "zebra()")),
        *filler(30),
    ]
    block = added(agent([*messages, says("user")], max_tokens=4000, query="zebra"), RECALL_LABEL)
    assert "old_value_450 = zebra()" in block
    assert ctxsvc.fetch(messages, HANDLE.search(block)[0]) == messages[2]["content"]


def test_thinking_that_saw_an_earlier_block_is_taken_out():
    signer, history, stale, thought = ThinkingSigner(), [], [], 0
    for turn in range(40):
        history = [*history, says("user", f"Question {turn} on topic{turn % 7}. {words(50)}")]
        sent = agent(history, "anthropic", max_tokens=1500, query=f"topic{turn % 7}").messages
        stale += signer.stale(sent)
        thought += "signed-" in repr(sent)
        history = [*history, signer.sign(sent, says("assistant", [thinking(), text()]))]
    assert thought
    assert stale == []


@pytest.fixture(scope="module")
def cut():
    """A history, the text that was cut from it, and a marker for that."""
    original = source("log", 400)
    messages = [TASK, call("a", "See log_value_300."), result("a", original), *filler(1)]
    shown = agent(messages, max_tokens=3000).messages
    return messages, original, list(MARKER.finditer(json.dumps(shown, ensure_ascii=False)))


def test_pages_add_up_to_the_text(cut):
    messages, original, markers = cut
    handle = markers[0][3]
    count = int(re.search(r"\[page 1 of (\d+)\]$", ctxsvc.fetch(messages, handle, 1))[1])
    pages = [ctxsvc.fetch(messages, handle, page) for page in range(1, count + 1)]
    assert "".join(page.rpartition("\n[page")[0] for page in pages) == original
    with pytest.raises(ctxsvc.InvalidArgument, match=f"from 1 to {count}"):
        ctxsvc.fetch(messages, handle, count + 1)


def test_a_marker_names_a_page_only_for_a_model_that_can_fetch_it(cut):
    messages, _, markers = cut
    assert not any(marker[4] for marker in markers)
    selection = agent(messages, max_tokens=2000, tools=[ctxsvc.fetch_tool()])
    assert "fetch_cut_text" in added(selection, NOTE_LABEL)
    assert "fetch" not in json.dumps(agent(messages, max_tokens=2000).messages)
    markers = [m for sent in selection.messages for m in MARKER.finditer(sent["content"] or "")]
    [last] = [marker for marker in markers if marker[4]][-1:]
    kept_before = int(re.findall(r"log_value_(\d+)", last.string[: last.start()])[-1])
    assert f"log_value_{kept_before + 1} " in ctxsvc.fetch(messages, last[3], int(last[4]))


def test_text_that_was_edited_or_removed_cannot_be_fetched(cut):
    messages, original, markers = cut
    for changed in (messages[:2], [*messages[:2], result("a", original + "!")]):
        with pytest.raises(ctxsvc.NotFound, match="stands for nothing"):
            ctxsvc.fetch(changed, markers[0][3])
    history = long_chat()
    handle = HANDLE.search(added(agent(history, max_tokens=2000), NOTE_LABEL))[0]
    assert "8841" in ctxsvc.fetch([says("system"), *history, says("user")], handle)
    with pytest.raises(ctxsvc.NotFound):
        ctxsvc.fetch([*history[:11], says("assistant"), *history[12:]], handle)


@pytest.mark.parametrize("handle", ["cut:0123456789", "", "cut:", "the log", "cut:" + "a" * 999])
def test_an_unknown_handle_is_not_found(cut, handle):
    with pytest.raises(ctxsvc.NotFound):
        ctxsvc.fetch(cut[0], handle)


@pytest.mark.parametrize(
    ("format", "path"),
    [
        ("openai_chat", ["function", "parameters"]),
        ("openai_responses", ["parameters"]),
        ("anthropic", ["input_schema"]),
        ("gemini", ["functionDeclarations", 0, "parameters"]),
    ],
)
def test_the_tool_always_asks_for_a_page(cut, format, path):
    schema = ctxsvc.fetch_tool(format)
    for key in path:
        schema = schema[key]
    assert schema["required"] == ["handle", "page"]
    arguments = {"handle": cut[2][0][3], "page": 1}
    assert len(ctxsvc.fetch(cut[0], **arguments)) < 6100
