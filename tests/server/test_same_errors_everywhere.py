"""Slips that a caller can make get the same clear answer in process and through a client."""

import asyncio
import pickle
from datetime import date

import pytest
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

import ctxsvc
from ctxsvc import Message, Prompt, ToolCall

CHAT = [{"role": "user", "content": f"Message number {n} is about Topic{n}."} for n in range(42)]


@pytest.fixture(params=["in process", "client"])
def door(request, client):
    return client if request.param == "client" else ctxsvc


def test_naming_a_format_never_hides_a_typed_messages_fields(door):
    messages = [Message("user", "Keep me.", pinned=True, token_count=50)]
    messages += [Message(**fields) for fields in CHAT]
    selection = door.select(messages, max_tokens=100, format="openai_chat")
    assert (selection.kept[0], selection.format) == (0, "message")
    with pytest.raises(ctxsvc.InvalidArgument, match="the messages are typed"):
        door.select(messages, format="anthropic")


@pytest.mark.parametrize("extra", [{"token_count": 1}, {"importance": "high"}, {"type": "text"}])
def test_a_callers_own_keys_change_neither_the_format_nor_lower_the_count(door, extra):
    marked = [message | extra for message in CHAT]
    counted = door.count_tokens(marked, model="gpt-4o")
    assert counted.format == "openai_chat"
    assert counted.tokens >= door.count_tokens(CHAT, model="gpt-4o").tokens
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "f"}]}
    assert door.select([marked[0], call]).format == "anthropic"


@pytest.mark.parametrize(
    "fields",
    [
        {"id": 5},
        {"timestamp": date(2024, 1, 2)},
        {"timestamp": "soon"},
        {"content": [{"type": "text", "text": "Hello."}]},
        {"tool_calls": [ToolCall("c", "f", {"a": 1})]},
    ],
)
def test_a_field_of_the_wrong_type_is_named(door, fields):
    with pytest.raises(ctxsvc.InvalidArgument, match=rf"^messages\[0\]\.{next(iter(fields))}"):
        door.select([Message(**{"role": "assistant"} | fields)])


def test_a_match_adds_and_pickles_as_its_lists_do(door):
    match = door.match_prompts(["a"], [Prompt("x", "text", summary="a"), Prompt("y", "text")])
    assert [entry.name for entry in match.full_content + match.remaining] == ["x", "y"]
    assert pickle.loads(pickle.dumps(match)) == match


@pytest.mark.parametrize("max_tokens", range(90, 130, 5))
def test_a_tiny_summary_ends_on_a_whole_word(max_tokens):
    summary = ctxsvc.select(CHAT, max_tokens=max_tokens, strategy="summary").summary
    words = {word for message in CHAT for word in message["content"].split()}
    assert set(summary.text.removesuffix("…").split() if summary else ()) <= words | {"user:"}


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        ({"pin": ["m1"]}, "call pin"),
        ({"max_token": 5}, "use max_tokens"),
        ({"options": {"sliding_window": {"window_size": 4}}}, "give strategy too"),
    ],
)
def test_what_a_sessions_selection_cannot_use_is_refused(client, name, arguments, mend):
    with pytest.raises(ctxsvc.InvalidArgument, match=mend):
        client.session(name).select(**arguments)


def test_an_async_client_serves_one_loop_after_another(server):
    client = ctxsvc.AsyncClient(server.address)
    assert [asyncio.run(client.should_compress(count)) for count in (3, 40)] == [False, True]


@pytest.mark.parametrize(("method", "is_found"), [("Select", True), ("Absent", False)])
def test_reflection_finds_a_method_by_its_full_name(channel, method, is_found):
    asked = ServerReflectionRequest(file_containing_symbol=f"ctxsvc.v1.HistoryService.{method}")
    [reply] = ServerReflectionStub(channel).ServerReflectionInfo(iter([asked]), timeout=30)
    assert reply.HasField("file_descriptor_response") == is_found
