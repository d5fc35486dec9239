"""`make clients` is only as good as its provider and its measures, so these need no tool."""

import json

import pytest

from clients.measures import Step, is_cut, written_twice
from clients.provider.anthropic import Anthropic
from clients.provider.api import Refused, Reply, Usage
from clients.provider.cache import PromptCache
from clients.provider.gemini import Gemini
from clients.provider.openai_responses import OpenAIResponses
from clients.restoring import Restorer

PAGE = "word " * 1000


def claude(*texts, marked=(-1,), **more):
    """Turns that alternate, with a breakpoint on those that `marked` lists."""
    messages = [
        {"role": ("user", "assistant")[row % 2], "content": [{"type": "text", "text": text}]}
        for row, text in enumerate(texts)
    ]
    for row in marked:
        messages[row]["content"][0]["cache_control"] = {"type": "ephemeral"}
    return {"model": "claude", "messages": messages, **more}


def prompt(body):
    return Anthropic().prompt("/v1/messages", body)


@pytest.mark.parametrize(
    ("later", "marked", "is_read"), [(2, [-1], True), (22, [-1], False), (2, [], False)]
)
def test_claude_reads_an_entry_only_from_a_breakpoint_within_twenty_blocks(later, marked, is_read):
    cache = PromptCache(1024)
    first = cache.serve(prompt(claude(PAGE)))
    assert first == Usage(first.tokens, 0, first.tokens, 0)
    second = cache.serve(prompt(claude(PAGE, *["more"] * later, marked=marked)))
    assert second.read == (first.tokens if is_read else 0)


def test_a_shared_prefix_is_read_by_gemini_but_not_by_claude():
    cache = PromptCache(1024)
    cache.serve(prompt(claude(PAGE, "a", "b")))
    assert cache.serve(prompt(claude(PAGE, "a", "c"))).read == 0
    for last in "bc":
        body = {"contents": [{"role": "user", "parts": [{"text": PAGE * 2}, {"text": last}]}]}
        asked = Gemini().prompt("/models/gemini:generateContent", body)
        usage = cache.serve(asked)
    assert usage.read == asked.sizes[-2]


def with_signed_reply(api, body):
    events = api.events(body, Reply("Yes"), Usage(1, 0, 0, 0), 1)
    thought = {"type": "thinking"}
    for delta in (event["delta"] for event in events if "index" in event and "delta" in event):
        thought |= {key: delta[key] for key in ("thinking", "signature") if key in delta}
    reply = {"role": "assistant", "content": [thought, {"type": "text", "text": "Yes"}]}
    return body | {"messages": [*body["messages"], reply, {"role": "user", "content": "Go on"}]}


@pytest.mark.parametrize("word", ["Hello", "Be brief"])
def test_thinking_is_bound_to_the_messages_and_the_system_text(word):
    api = Anthropic()
    body = with_signed_reply(api, claude("Hello", system="Be brief", thinking={"type": "adaptive"}))
    assert api.admit(body) == body
    changed = json.loads(json.dumps(body).replace(word, "Other"))
    with pytest.raises(Refused, match=r"messages\.1\.content\.0: Invalid `signature`"):
        api.admit(changed)
    changed["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    assert api.admit(changed)["messages"][1]["content"] == [{"type": "text", "text": "Yes"}]


def test_a_response_item_needs_the_reasoning_that_came_with_it():
    api, asked = OpenAIResponses(), {"role": "user", "content": "Hello"}
    events = api.events({"model": "gpt"}, Reply("Yes"), Usage(1, 0, 0, 0), 1)
    reasoning, message = events[-1]["response"]["output"]
    api.admit({"input": [asked, reasoning, message, asked]})
    with pytest.raises(Refused, match="reasoning"):
        api.admit({"input": [asked, message, asked]})


@pytest.mark.parametrize("is_marked_early", [True, False])
def test_history_is_written_twice_unless_a_breakpoint_precedes_what_changes(is_marked_early):
    whole = [PAGE, "a", "b", "c", "d", "e", "f"]
    at_cut = claude(PAGE + "cut", "c", "d", marked=[0, -1] if is_marked_early else [-1])
    thought = {"type": "thinking", "thinking": "Hm", "signature": "s"}
    at_cut["messages"][1]["content"].insert(0, thought)
    shown = map(prompt, [claude(*whole[:3]), at_cut, claude(PAGE + "cut", *whole[3:])])
    cache = PromptCache(1024)
    steps = [
        Step(prompt(claude(*whole[:length])), each, cache.serve(each), each)
        for length, each in zip((3, 5, 7), shown, strict=True)
    ]
    assert [is_cut(*steps[:2]), is_cut(*steps[1:])] == [True, False]
    assert written_twice(steps) == (0 if is_marked_early else steps[1].shown.sizes[0])


LINES = [f"line {number}" for number in range(8)]
POINTER = f"{LINES[0]}\n[… 6 lines, as between these two in an earlier result …]\n{LINES[-1]}"


@pytest.mark.parametrize(
    ("shown", "is_whole"),
    [
        (["\n".join(LINES), "a", POINTER], True),
        (["cut", "a", POINTER], False),
        (["\n".join(LINES), "a", POINTER.replace("6", "5")], False),
        (["\n".join(LINES), "a", "\n".join(LINES[:-1])], False),
    ],
)
def test_a_rewritten_block_counts_as_sent_only_if_it_can_be_rebuilt(shown, is_whole):
    sent = prompt(claude("\n".join(LINES), "a", "\n".join(LINES)))
    restored = Restorer().restored(sent, prompt(claude(*shown)))
    assert (restored.blocks[-1] == sent.blocks[-1]) == is_whole
