"""The format adapters, through `select`. Four bytes choose the settings and the rest is JSON.

Most changes to JSON text only break its syntax, so two more bytes replace one value in it.
"""

import json
from contextlib import suppress

import ctxsvc
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.base import jsontext
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.strategies import STRATEGIES

_FORMATS = None, *FORMATS
_ODD_VALUES = None, True, -1, 2**70, 0.5, "", "tool", "\ud800", [], {}, [None], [[]], [{}], {"": []}
_ASK = {"role": "user", "content": "Where is order 42? 北京"}
_RESULT = "It left Lisbon on Tuesday. " * 12
_IMAGE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
_IMAGE_URL = f"data:image/png;base64,{_IMAGE}"
_CONVERSATIONS = {
    "openai_chat": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": _IMAGE_URL}}]},
        {
            "role": "assistant",
            "tool_calls": [
                {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
            ],
        },
        {"role": "tool", "tool_call_id": "c", "content": _RESULT},
    ],
    "openai_responses": [
        {"role": "user", "content": [{"type": "input_image", "image_url": _IMAGE_URL}]},
        {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "abc"},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": _RESULT},
    ],
    "anthropic": [
        {
            "role": "user",
            "content": [{"type": "image", "source": {"type": "base64", "data": _IMAGE}}],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Look it up.", "signature": "abc"},
                {"type": "tool_use", "id": "c", "name": "f", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": _RESULT}],
        },
    ],
    "bedrock": [
        {"role": "user", "content": [{"image": {"source": {"bytes": _IMAGE}}}]},
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "abc"}}},
                {"toolUse": {"toolUseId": "x", "name": "f", "input": {}}},
            ],
        },
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "x", "content": [{"json": _ASK}]}}],
        },
    ],
    "ai_sdk": [
        {"role": "user", "content": [{"type": "image", "image": _IMAGE}]},
        {
            "role": "assistant",
            "content": [
                {"type": "tool-call", "toolCallId": "x", "toolName": "f", "input": {}},
                {"type": "tool-approval-request", "toolCallId": "x", "approvalId": "a"},
            ],
        },
        {
            "role": "tool",
            "content": [
                {"type": "tool-approval-response", "approvalId": "a", "approved": True},
                {"type": "tool-result", "toolCallId": "x", "output": {"value": _ASK}},
            ],
        },
    ],
    "gemini": [
        {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": _IMAGE}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "f"}, "thoughtSignature": "abc"}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"": _RESULT}}}]},
    ],
    "message": [
        _ASK | {"id": "m", "timestamp": 1e9, "importance": 0.5, "pinned": True},
        {"role": "assistant", "tool_calls": [{"id": "c", "name": "f", "arguments": "{}"}]},
        {"role": "tool", "content": _RESULT, "token_count": 90},
    ],
}
_OPTIONS = ctxsvc.Options(
    summary=ctxsvc.SummaryOptions(summary_threshold=4, keep_recent=1),
    stable=ctxsvc.StableOptions(summarize=True, old_result_tokens=20),
)


def seeds():
    for format, messages in _CONVERSATIONS.items():
        for strategy in range(len(STRATEGIES)):
            settings = bytes([_FORMATS.index(format), strategy, 30 * strategy, strategy, 255, 0])
            yield settings + json.dumps(messages * (1 + strategy % 3)).encode()


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def check(data):
    format, strategy, budget, query, place, odd = data[:6].ljust(6, b"\0")
    with suppress(ctxsvc.InvalidArgument, ctxsvc.BudgetTooSmall):
        texts = jsontext.split("messages", data[6:], DEFAULT_LIMITS)
        messages = list(map(jsontext.loads, texts))
        if place < len(places := list(_places(messages))):
            holder, key = places[place]
            holder[key] = _ODD_VALUES[odd % len(_ODD_VALUES)]
        selection = ctxsvc.select(
            messages,
            format=_FORMATS[format % len(_FORMATS)],
            strategy=STRATEGIES[strategy % len(STRATEGIES)],
            options=_OPTIONS,
            max_tokens=8 * budget or None,
            query="order from Lisbon" if query % 2 else None,
        )
        assert not budget or selection.tokens <= 8 * budget
        assert selection.kept == sorted(set(selection.kept))
        assert len(selection.decisions) == len(messages)
