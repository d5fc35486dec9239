import copy

import pytest

from ctxsvc.adapters.providers import FORMATS, format_of_body
from ctxsvc.adapters.providers.bodies import RequestParts
from ctxsvc.errors import InvalidArgument

USER = {"role": "user", "content": "Hi"}
CONTENT = {"role": "user", "parts": [{"text": "Hi"}]}
SCHEMA = {"type": "object"}


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ({"messages": [USER]}, "openai_chat"),
        ({"input": "Hi"}, "openai_responses"),
        ({"previous_response_id": "resp_1"}, "openai_responses"),
        ({"contents": "Hi"}, "gemini"),
        ({"messages": [USER], "anthropic_version": "vertex-2023-10-16"}, "anthropic"),
        ({"messages": [USER], "system": "Be brief."}, "anthropic"),
        ({"messages": [USER], "tools": [{"name": "f", "input_schema": SCHEMA}]}, "anthropic"),
        ({"messages": [USER], "model": "claude-opus-5"}, "anthropic"),
        ({"messages": [USER], "model": "claude-opus-5", "response_format": {}}, "openai_chat"),
        ({"messages": [{"role": "system", "content": "Hi"}], "model": "claude-3"}, "openai_chat"),
        ({"messages": [{"role": "tool", "content": "1"}], "model": "claude-3"}, "openai_chat"),
        ({"messages": [USER], "model": "gemini-3-pro"}, "openai_chat"),
    ],
)
def test_a_body_shows_its_format(body, name):
    assert format_of_body(body) == name


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ([USER], "body: is a list"),
        ({"prompt": "Once upon"}, "has prompt, but no messages"),
        ({"messages": [USER], "input": "Hi"}, "has both messages and input"),
        ({"messages": "Hi"}, "give a list of messages"),
        ({"messages": [CONTENT]}, "this request is in gemini"),
        ({"messages": [USER], "max_tokens": "many"}, "max_tokens"),
    ],
)
def test_a_body_that_no_format_knows_is_refused(body, said):
    with pytest.raises(InvalidArgument, match=said):
        format_of_body(body)


@pytest.mark.parametrize(
    ("body", "parts"),
    [
        (
            {"messages": [USER], "model": "m", "max_completion_tokens": 9, "tool_choice": "none"},
            RequestParts([USER], extras={"tool_choice": "none"}, model="m", output_cap=9),
        ),
        (
            {"input": "Hi", "instructions": "S", "max_output_tokens": 9, "conversation": "c"},
            RequestParts([USER], "S", output_cap=9, continues=True),
        ),
        (
            {"messages": [USER], "system": "S", "max_tokens": 9, "thread": {"type": "continue"}},
            RequestParts([USER], "S", output_cap=9, continues=True),
        ),
        ({"messages": [USER], "thread": {"type": "create"}}, RequestParts([USER])),
        (
            {
                "contents": [CONTENT],
                "systemInstruction": CONTENT,
                "generationConfig": {"maxOutputTokens": 9, "responseSchema": SCHEMA},
            },
            RequestParts([CONTENT], CONTENT, extras={"responseSchema": SCHEMA}, output_cap=9),
        ),
        (
            {
                "contents": "Hi",
                "model": "m",
                "config": {"system_instruction": "S", "tools": [{}], "cached_content": "c"},
            },
            RequestParts([CONTENT], "S", [{}], model="m", continues=True),
        ),
        ({"contents": CONTENT}, RequestParts([CONTENT])),
        ({"contents": ["Hi", CONTENT, {"text": "Hi"}]}, RequestParts([CONTENT] * 3)),
    ],
)
def test_a_body_is_split_and_joined_without_being_changed(body, parts):
    before, format = copy.deepcopy(body), FORMATS[format_of_body(body)]
    assert format.split(body) == parts
    same = format.join(body, list(parts.messages))
    assert same == body
    assert same is not body
    assert format.join(body, []) == {**body, format.list_key: []}
    assert body == before
