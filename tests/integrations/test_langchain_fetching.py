"""The agent strategy on LangChain's messages, and fetching what it cut."""

import copy
import json
import re

import pytest
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    FunctionMessage,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langchain_core.utils.function_calling import convert_to_openai_tool

import ctxsvc
from ctxsvc.integrations.langchain import fetch, fetch_tool, trim_messages
from tests.agent_runs import FACT, NOTE, QUERY, RECALLED, handles_in, listing, places_of, run
from tests.integrations.replies import REPLIES, unpaired
from tests.integrations.test_langchain_agent import THREAD, Scripted, agent_of

LONG = listing("written", 300)
ARGUMENTS = {"path": "a.py", "text": LONG}
LATER = [AIMessage("Done."), HumanMessage("Thanks."), AIMessage("Bye."), HumanMessage("Wait.")]


def trim(messages, max_tokens=1000, **settings):
    return trim_messages(
        messages, max_tokens=max_tokens, model="gpt-4o", strategy="agent", **settings
    )


def streamed(ids, arguments):
    text = json.dumps(arguments)
    block = {"type": "tool_use", "id": ids[0], "name": "track", "input": {}, "partial_json": text}
    chunk = {"name": "track", "args": text, "id": ids[0], "index": 0}
    return AIMessageChunk([block], tool_call_chunks=[chunk])


def invalid(ids, arguments):
    call = {"name": "track", "args": json.dumps(arguments)[:-1], "id": ids[0], "error": "Bad."}
    return AIMessage("", invalid_tool_calls=[call])


def custom(ids, arguments):
    block = {"type": "custom_tool_call", "call_id": ids[0], "name": "run", "input": LONG}
    call = {"name": "run", "args": {"__arg1": LONG}, "id": ids[0]}
    wrapped = {"type": "non_standard", "value": block}
    return AIMessage([wrapped], tool_calls=[call], additional_kwargs={"tool_outputs": [block]})


def legacy(ids, arguments):
    call = {"name": "track", "arguments": json.dumps(arguments)}
    return AIMessage("", additional_kwargs={"function_call": call})


def gemini_unsigned(ids, arguments):
    reply = REPLIES["gemini"](ids, arguments)
    del reply.additional_kwargs["__gemini_function_call_thought_signatures__"]
    return reply


CUTTABLE = {name: reply for name, reply in REPLIES.items() if "gemini" not in name}
CUTTABLE |= {each.__name__: each for each in (streamed, invalid, custom, legacy, gemini_unsigned)}


def with_call(reply):
    call = reply(["c1"], ARGUMENTS).model_copy(update={"id": "the-call"})
    old_style = FunctionMessage("ok", name="track")
    result = old_style if reply is legacy else ToolMessage("ok", tool_call_id="c1")
    return [HumanMessage("Write it."), call, result, *LATER]


def layout(value):
    """What a value is made of, with JSON text counted as its own kind."""
    if isinstance(value, dict):
        return {key: layout(item) for key, item in value.items()}
    if isinstance(value, list):
        return [layout(item) for item in value if "signature" not in repr(item)]
    if isinstance(value, str) and value.startswith("{") and value.endswith("}"):
        return "json", layout(json.loads(value))
    return type(value)


@pytest.mark.parametrize("kind", CUTTABLE)
def test_arguments_are_shortened_wherever_a_copy_is_held(kind, client):
    messages = with_call(CUTTABLE[kind])
    before = copy.deepcopy(messages)
    trimmed = trim(messages)
    [sent] = [message for message in trimmed if message.id == "the-call"]
    given, cut = messages[1].model_dump(), sent.model_dump()
    assert len(repr(cut)) < len(repr(given)) / 3
    [handle] = handles_in(cut)
    copies = repr(given).count("written_step_0(")
    assert repr(cut).count("written_step_0(") == copies
    assert repr(cut).count(handle) % copies == 0
    assert "written_step_150(" in fetch(messages, handle)
    if "anthropic" not in kind:  # whose thinking goes with the cut
        assert layout(cut) == layout(given)
    assert "signature" not in repr(cut["content"])
    assert messages == before
    assert trim(messages, client=client) == trimmed


@pytest.mark.parametrize("kind", ["gemini", "gemini_v1"])
def test_a_signed_call_is_whole_or_gone(kind):
    messages = with_call(REPLIES[kind])
    assert not [message for message in trim(messages) if message.id == "the-call"]
    messages[2:3] = [ToolMessage(listing("result", 600), tool_call_id="c1")]
    [sent] = [message for message in trim(messages, 9000, pin=[1]) if message.id == "the-call"]
    assert sent == messages[1]


def test_only_the_call_that_was_cut_changes():
    reply = gemini_unsigned(["c1"], ARGUMENTS)
    reply.tool_calls.append({"name": "track", "args": {"order": 7}, "id": "c2"})
    reply.additional_kwargs["function_call"] = {"name": "track", "arguments": '{"order": 7}'}
    results = [ToolMessage("ok", tool_call_id=call_id) for call_id in ("c1", "c2")]
    trimmed = trim([HumanMessage("Write it."), reply, *results, *LATER])
    [sent] = [message for message in trimmed if getattr(message, "tool_calls", None)]
    assert handles_in(sent.tool_calls[0]) and sent.tool_calls[1] == reply.tool_calls[1]
    assert sent.additional_kwargs == reply.additional_kwargs


@pytest.mark.parametrize(
    "content",
    [
        LONG,
        ["See this:", LONG],
        [{"type": "text", "text": LONG, "cache_control": {"type": "ephemeral"}}, {"type": "x"}],
    ],
    ids=["text", "strings", "blocks"],
)
def test_pasted_text_is_shortened_in_a_copy(content):
    messages = [HumanMessage(content, id="pasted", name="ada"), *LATER]
    [sent] = [message for message in trim(messages) if message.id == "pasted"]
    assert layout(sent.model_dump()) == layout(messages[0].model_dump())
    [handle] = handles_in(sent)
    assert fetch(messages, handle) == LONG and messages[0].content == content
    assert len(repr(sent)) < len(LONG) / 3


def test_text_beside_a_result_is_shortened_with_it():
    result = {"type": "tool_result", "tool_use_id": "c1", "content": listing("result", 300)}
    both = HumanMessage([result, {"type": "text", "text": LONG}], id="both")
    messages = [HumanMessage("Go."), REPLIES["chat"](["c1"], {}), both, *LATER]
    [sent] = [message for message in trim(messages) if message.id == "both"]
    assert [fetch(messages, handles_in(part)[0]) for part in sent.content] == [
        result["content"],
        LONG,
    ]


@pytest.mark.parametrize("budget", [1500, 4000, 9000])
def test_the_note_and_the_block_are_human_messages_and_the_request_fits(budget):
    messages = trim_messages(run())
    trimmed = trim(messages, budget, query=QUERY)
    [note], [block] = places_of(NOTE, trimmed), places_of(RECALLED, trimmed)
    assert {type(trimmed[note]), type(trimmed[block])} == {HumanMessage}
    assert FACT in trimmed[block].content and trimmed[block + 1 :] == messages[-1:]
    assert trimmed[0] is messages[0] and not unpaired(trimmed)
    assert ctxsvc.count_tokens(convert_to_openai_messages(trimmed)).tokens <= budget
    assert all(fetch(messages, handle) for handle in handles_in(trimmed))
    with pytest.raises(ctxsvc.NotFound):
        fetch(messages, "cut:0123456789")


def test_the_model_is_shown_the_usual_tool():
    shown, usual = (convert_to_openai_tool(each) for each in (fetch_tool(), ctxsvc.fetch_tool()))
    assert shown == usual


def track(order: int) -> str:
    """Says where an order has been."""
    return "".join(f"scan {row} was at depot {row * order % 997}\n" for row in range(2000))


class Fetching(Scripted):
    """Wants scan 800, which is cut. It makes two mistakes, and then reads page after page."""

    def reply(self, messages):
        step = len(self.seen)
        if step == 1:
            return REPLIES["chat"](["tracking"], {"order": 7})
        if found := re.search(r"scan 800 was at (depot \d+)", repr(messages)):
            return AIMessage(f"At {found[1]}.")
        [handle] = handles_in(self.seen[1][-1])
        mistakes = {2: ("cut:0123456789", 1), 3: (handle, 99)}
        handle, page = mistakes.get(step, (handle, step - 3))
        call = {"name": "fetch_cut_text", "args": {"handle": handle, "page": page}}
        return AIMessage("", tool_calls=[call | {"id": f"fetch_{step}"}])


@pytest.mark.parametrize("is_async", [False, True])
async def test_an_agent_fetches_what_was_cut(is_async):
    agent = agent_of(model := Fetching(), [track, fetch_tool()], max_tokens=6000)
    question = {"messages": [HumanMessage("Where was scan 800 of order 7?")]}
    state = await agent.ainvoke(question, THREAD) if is_async else agent.invoke(question, THREAD)
    _, _, tracked, *later, answer = state["messages"]
    assert (tracked.content, answer.content) == (track(7), "At depot 615.")
    wrong_handle, wrong_page, *pages = later[1::2]
    assert (wrong_handle.status, wrong_page.status) == ("error", "error")
    assert "Copy it exactly" in wrong_handle.content and "from 1 to 9" in wrong_page.content
    assert "".join(page.content.rpartition("\n")[0] for page in pages) == track(7)[:24_000]
    assert not any(map(unpaired, model.seen))
