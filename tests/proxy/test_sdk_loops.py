"""The official SDKs, with nothing changed but their base URL."""

import json
import os

import anthropic
import openai
import pytest
from aiohttp import web
from google import genai
from google.genai import types

from tests.proxy.histories import BUDGET, PARAMETERS, SYSTEM, TASK, chat, page

STEPS = 60
TOOL = {"name": "read_log", "description": "Reads a page of the log."}


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "AZURE_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def openai_client(proxy, key):
    return openai.OpenAI(base_url=f"{proxy.url}/v1", api_key=key, max_retries=0)


def chat_loop(proxy, key, is_streamed):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    tools = [{"type": "function", "function": TOOL | {"parameters": PARAMETERS}}]
    asked = {"model": "gpt-4o", "messages": messages, "tools": tools}
    with openai_client(proxy, key) as client:
        for _ in range(STEPS):
            if is_streamed:
                usage = {"include_usage": True}
                chunks = client.chat.completions.create(**asked, stream=True, stream_options=usage)
                said = [choice.delta for chunk in chunks for choice in chunk.choices][0]  # noqa: RUF015
            else:
                said = client.chat.completions.create(**asked).choices[0].message
            [call] = said.tool_calls
            text = page(json.loads(call.function.arguments)["page"])
            messages += [said, {"role": "tool", "tool_call_id": call.id, "content": text}]


def responses_loop(proxy, key, is_streamed):
    items = [{"role": "user", "content": TASK}]
    tools = [TOOL | {"type": "function", "parameters": PARAMETERS}]
    asked = {"model": "gpt-5", "instructions": SYSTEM, "input": items, "tools": tools}
    with openai_client(proxy, key) as client:
        for _ in range(STEPS):
            reply = client.responses.create(**asked, stream=is_streamed)
            output = (list(reply)[-1].response if is_streamed else reply).output
            text = page(json.loads(output[-1].arguments)["page"])
            result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": text}
            items += [*output, result]


def anthropic_loop(proxy, key, is_streamed, model="claude-sonnet-4-6", **more):
    messages = [{"role": "user", "content": TASK}]
    tools = [TOOL | {"input_schema": PARAMETERS}]
    asked = {"model": model, "max_tokens": 500, "system": SYSTEM, "tools": tools}
    with anthropic.Anthropic(base_url=proxy.url, api_key=key, max_retries=0) as client:
        for _ in range(STEPS):
            if is_streamed:
                with client.messages.stream(**asked, **more, messages=messages) as stream:
                    blocks = stream.get_final_message().content
            else:
                blocks = client.messages.create(**asked, **more, messages=messages).content
            call = blocks[-1]
            text = page(call.input["page"])
            result = {"type": "tool_result", "tool_use_id": call.id, "content": text}
            messages.append({"role": "assistant", "content": blocks})
            messages.append({"role": "user", "content": [result]})


def gemini_loop(proxy, key, is_streamed):
    contents = [types.Content(role="user", parts=[types.Part(text=TASK)])]
    config = types.GenerateContentConfig(
        system_instruction=SYSTEM,
        tools=[{"function_declarations": [TOOL | {"parameters_json_schema": PARAMETERS}]}],
        automatic_function_calling={"disable": True},
    )
    asked = {"model": "gemini-2.5-flash", "contents": contents, "config": config}
    options = types.HttpOptions(base_url=proxy.url, retry_options={"attempts": 1})
    with genai.Client(vertexai=False, api_key=key, http_options=options) as client:
        for _ in range(STEPS):
            if is_streamed:
                reply, _ = client.models.generate_content_stream(**asked)
            else:
                reply = client.models.generate_content(**asked)
            output = {"output": page(reply.function_calls[0].args["page"])}
            result = types.Part.from_function_response(name="read_log", response=output)
            contents += [reply.candidates[0].content, types.Content(role="user", parts=[result])]


def check_run(account):
    sent = [json.dumps(each.messages, ensure_ascii=False) for each in account.served]
    assert len(sent) == STEPS
    assert all(TASK in each for each in sent)
    for step, each in enumerate(sent[1:], 1):
        assert json.dumps(page(step))[1:-1] in each, "the newest result is whole"
    assert "cut:" in sent[-1]
    assert not any("fetch" in each.lower() for each in sent), "the model has no such tool"
    assert account.cached_share >= 0.85


@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("loop", [chat_loop, responses_loop, anthropic_loop, gemini_loop])
def test_a_long_tool_loop_is_never_refused(proxy, key, account, loop, is_streamed):
    account.window = BUDGET
    loop(proxy, key, is_streamed)
    assert account.refusals == []
    check_run(account)


def test_a_loop_whose_thinking_is_bound_to_its_prefix_goes_on_past_each_cut(proxy, key, account):
    account.window, account.thinks = BUDGET, True
    anthropic_loop(proxy, key, True, thinking={"type": "adaptive"})
    check_run(account)
    cuts = sum(each.cached < each.tokens // 2 for each in account.served[5:])
    assert 0 < len(account.refusals) <= cuts
    assert sum("signature" in json.dumps(each.messages) for each in account.served) >= 50


def test_claude_under_another_name_loses_its_thinking_once_that_is_refused(proxy, key, account):
    account.window, account.thinks = BUDGET, True
    anthropic_loop(proxy, key, False, model="house-model", thinking={"type": "adaptive"})
    assert len(account.served) == STEPS
    assert account.refusals and all("signature" in each for each in account.refusals)
    assert TASK in json.dumps(account.served[-1].messages)


def test_a_loop_with_thinking_goes_on_when_only_a_refusal_shows_the_window(proxy, key, account):
    account.window, account.thinks = 4000, True
    anthropic_loop(proxy, key, False, thinking={"type": "adaptive"})
    assert "too long" in account.refusals[0] and "signature" in account.refusals[1]
    assert TASK in json.dumps(account.served[-1].messages)


def test_azure_has_its_model_in_the_path_and_its_key_in_another_header(proxy, key, account):
    where = {"azure_endpoint": proxy.url, "api_version": "2024-10-21"}
    with openai.AzureOpenAI(**where, api_key=key, max_retries=0) as client:
        client.chat.completions.create(**chat(60))
    [received] = account.received
    assert b"cut:" in received.body
    assert received.target == "/openai/deployments/gpt-4o/chat/completions?api-version=2024-10-21"


def test_an_sdk_sees_a_rate_limit_as_its_own_error(proxy, key, account):
    async def limited(request):
        error = {"error": {"message": "Too many tokens per minute."}}
        return web.json_response(error, status=429, headers={"Retry-After": "7"})

    account.script = limited
    with openai_client(proxy, key) as client, pytest.raises(openai.RateLimitError) as raised:
        client.chat.completions.create(**chat(60))
    assert raised.value.response.headers["retry-after"] == "7"
    assert len(account.received) == 1
