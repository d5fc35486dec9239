"""Formats are told from their shape, dialects are read, and every part of a request is charged."""

import base64
import json
import struct
from types import MappingProxyType

import pydantic
import pytest

import ctxsvc
from tests import conversations
from tests.history.guarantee import checked, product_name
from tests.history.sketches import calls, gemini, result, says, text, tool_result, window, words
from tests.shared_data import needs_samples
from tests.validity import FORMATS

USER = says("user")


def png(width, height, padding=0):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return base64.b64encode(header + bytes(9 + padding)).decode()


def anthropic_image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def tokens(*messages, **settings):
    return ctxsvc.count_tokens(messages, **settings).tokens


@pytest.mark.parametrize("format", FORMATS)
def test_the_format_is_told_from_the_shape(format):
    for seed in range(10):
        messages = conversations.generate(format, seed, steps=(1, 2))
        assert ctxsvc.select(messages).format == product_name(format)


@needs_samples
def test_real_requests_are_told_from_their_shape():
    for sample in conversations.transcripts("*/pydantic-ai"):
        assert ctxsvc.select(sample.messages).format == sample.format, sample.source


@pytest.mark.parametrize(
    ("messages", "asked", "format"),
    [
        ([USER], {}, "openai_chat"),
        ([USER], {"model": "claude-opus-4-8"}, "anthropic"),
        ([USER], {"model": "gemini-2.5-pro"}, "openai_chat"),
        ([USER], {"tools": [{"name": "search", "input_schema": {}}]}, "anthropic"),
        ([USER], {"model": "claude-opus-4-8", "format": "openai_responses"}, "openai_responses"),
        ([says("system"), USER], {"model": "claude-opus-4-8"}, "openai_chat"),
        ([USER, calls("x")], {"model": "claude-opus-4-8"}, "openai_chat"),
    ],
)
def test_a_named_format_wins_then_the_shape_then_the_model(messages, asked, format):
    assert ctxsvc.select(messages, **asked).format == format


def test_a_list_that_shows_its_format_only_as_it_grows_is_read_anew():
    assert ctxsvc.select([USER]).format == "openai_chat"
    grown = conversations.generate("anthropic", 0, steps=(1, 1))
    assert ctxsvc.select([USER, *grown]).format == "anthropic"


@pytest.mark.parametrize(
    "group",
    [
        [{key: value for key, value in calls("x").items() if key != "content"}, result("x")],
        [calls("x", content=""), result("x", [text()])],
        [calls("x", "y"), {"role": "tool", "tool_call_ids": ["x", "y"], "content": "done"}],
        [calls("x", "x"), result("x"), result("x")],
        [calls("x") | {"reasoning_content": "Hm.", "agent": "main"}, result("x", {"ok": True})],
    ],
)
def test_dialects_of_a_tool_round_stay_together(group):
    selection = checked([USER, *group], format="openai_chat", **window(1))
    assert (selection.messages, selection.warnings) == ([USER, *group], [])


def test_legacy_function_calls_and_snake_case_gemini_stay_together():
    legacy = [
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "done"},
    ]
    snake_case = [
        gemini("model", {"function_call": {"name": "f"}, "text": None}),
        gemini("user", {"function_response": {"name": "f", "response": {}}, "text": None}),
    ]
    for messages in ([USER, *legacy], [gemini("user", "Hello."), *snake_case]):
        selection = ctxsvc.select(messages, **window(1))
        assert (selection.messages, selection.warnings) == (messages, [])


class Block(pydantic.BaseModel):
    type: str
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: dict | None = None


class Reply(pydantic.BaseModel):
    role: str = "assistant"
    content: list[Block]


def test_sdk_objects_count_as_their_json_and_come_back_as_they_were():
    blocks = [
        Block(type="text", text="Looking."),
        Block(type="tool_use", id="x", name="f", input={}),
    ]
    answer = says("user", [tool_result("x")])
    plain = Reply(content=blocks).model_dump(exclude_none=True)
    for reply in (Reply(content=blocks), says("assistant", blocks), MappingProxyType(plain)):
        selection = ctxsvc.select([USER, reply, answer], **window(1))
        assert selection.format == "anthropic"
        assert selection.messages[1] is reply
        assert selection.tokens == tokens(USER, plain, answer)
        repaired = ctxsvc.select([USER, reply, USER]).messages[1]
        assert json.dumps(repaired) == json.dumps(says("assistant", [text("Looking.")]))


def openai_image(url):
    return says("user", [{"type": "image_url", "image_url": {"url": url}}])


@pytest.mark.parametrize(
    ("model", "cost", "message_with"),
    [
        ("gpt-4o", 765, lambda data: openai_image(f"data:image/png;base64,{data}")),
        ("claude-sonnet-4-5", 37 * 37, lambda data: says("user", [anthropic_image(data)])),
        (
            "gpt-4o",
            765,
            lambda data: says(
                "user", [{"type": "input_image", "image_url": f"data:image/png;base64,{data}"}]
            ),
        ),
        (
            "gemini-3-pro",
            1120,
            lambda data: gemini("user", {"inlineData": {"mimeType": "image/png", "data": data}}),
        ),
        (
            "claude-sonnet-4-5",
            37 * 37,
            lambda data: says(
                "user",
                [
                    {
                        "type": "document",
                        "source": {"type": "content", "content": [anthropic_image(data)]},
                    }
                ],
            ),
        ),
    ],
)
def test_an_image_is_charged_by_its_pixels_and_not_its_bytes(model, cost, message_with):
    small, padded = (tokens(message_with(png(1024, 1024, n)), model=model) for n in (0, 90_000))
    assert small == padded
    assert cost < small < cost + 50


def test_an_image_behind_a_link_is_charged_the_most_it_could_cost():
    counted = ctxsvc.count_tokens([openai_image("https://example.com/a.png")], model="gpt-4o")
    assert counted.estimated
    assert counted.tokens >= 85 + 8 * 170


def test_a_document_of_unknown_size_is_charged_a_guess_with_a_warning():
    selection = ctxsvc.select([says("user", [{"type": "file", "file": {"file_id": "file-1"}}])])
    assert selection.tokens > 1000
    assert selection.warnings[0].startswith("messages[0] refers to a document of unknown size")


@pytest.mark.parametrize("key", ["data", "title", "context"])
def test_all_the_text_of_a_document_is_charged(key):
    fields = {"data": "Short.", key: words(500)}
    source = {"type": "text", "media_type": "text/plain", "data": fields.pop("data")}
    assert tokens(says("user", [{"type": "document", "source": source, **fields}])) > 500


@pytest.mark.parametrize(
    "message",
    [
        calls("x") | {"reasoning_content": words(500)},
        says("assistant", None) | {"tool_calls": [{"function": {"arguments": words(500)}}]},
        says("assistant", [{"type": "thinking", "thinking": "", "signature": "AbCd" * 500}]),
        says("assistant", [{"type": "tool_use", "id": "x", "input": {"q": words(500)}}]),
        {"type": "reasoning", "summary": [], "encrypted_content": "AbCd" * 700},
        {"type": "custom_tool_call", "call_id": "x", "name": "f", "input": words(500)},
        gemini("model", {"functionCall": {"name": "f", "args": {"q": words(500)}}}),
        gemini("model", {"executableCode": {"code": words(500)}}),
    ],
)
def test_arguments_and_thinking_are_charged(message):
    assert tokens(message) > 500


@pytest.mark.parametrize(
    ("format", "tool"),
    [
        ("openai_chat", {"type": "function", "function": {"name": "f", "description": words(500)}}),
        ("openai_responses", {"type": "function", "parameters": {"$defs": {"a": words(500)}}}),
        ("anthropic", {"name": "f", "input_schema": {"description": words(500)}}),
        ("gemini", {"functionDeclarations": [{"name": "f", "description": words(500)}]}),
    ],
)
def test_tools_and_system_text_are_charged(format, tool):
    assert tokens(format=format, tools=[tool]) > 500
    assert tokens(format=format, system=words(500)) > 500


def test_counts_are_marked_as_estimates_unless_the_tokenizer_is_known():
    assert not ctxsvc.select([USER], model="gpt-4o").estimated
    assert ctxsvc.select([USER], model="claude-opus-4-8").estimated
    unknown = ctxsvc.select([USER], model="unheard-of")
    assert unknown.estimated
    assert "unknown" in unknown.warnings[0]


def test_a_given_token_count_is_the_whole_cost():
    assert tokens(ctxsvc.Message("user", words(500), name="Ann", token_count=7)) == 7
