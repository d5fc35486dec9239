import base64
import copy
import struct
import subprocess
import sys

import pytest
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    FunctionMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langchain_core.prompt_values import ChatPromptValue
from langchain_core.tools import StructuredTool

import ctxsvc
from ctxsvc.integrations.langchain import trim_messages
from tests.history.test_image_limit import png, rows_with_images
from tests.integrations.replies import REPLIES, SEAL, TEXT, chat, conversation, unpaired, words

MODEL = "gpt-4o"
every_provider = pytest.mark.parametrize("provider", REPLIES)


def trim(messages, max_tokens, **settings):
    return trim_messages(messages, max_tokens=max_tokens, model=MODEL, **settings)


def cost(messages):
    with pytest.raises(ctxsvc.BudgetTooSmall) as raised:
        trim(messages, 0, pin=range(len(messages)))
    return raised.value.needed


def same_objects(left, right):
    return list(map(id, left)) == list(map(id, right))


@every_provider
def test_what_fits_comes_back_as_the_same_objects(provider, client):
    messages = [SystemMessage("Be brief."), *conversation(REPLIES[provider], 3)]
    assert same_objects(trim(messages, 10_000), messages)
    assert same_objects(trim(messages, 10_000, client=client), messages)


@every_provider
@pytest.mark.parametrize("strategy", ["stable", "recall", "sliding_window", "summary"])
def test_a_trimmed_list_fits_and_is_valid(provider, strategy, client):
    messages = [SystemMessage("Be brief."), *conversation(REPLIES[provider], 8)]
    before = copy.deepcopy(messages)
    for budget in (60, 500, 1500):
        trimmed = trim(messages, budget, strategy=strategy)
        assert trimmed[0] is messages[0] and trimmed[-1] is messages[-1]
        assert isinstance(trimmed[1], HumanMessage)
        assert not unpaired(trimmed)
        assert same_objects(trim(trimmed, budget), trimmed)
        assert trim(messages, budget, strategy=strategy, client=client) == trimmed
    assert messages == before


def test_the_budget_holds_for_what_openai_is_sent():
    messages = conversation(chat, 8)
    for budget in range(50, 3000, 150):
        sent = convert_to_openai_messages(trim(messages, budget, strategy="recall"))
        assert ctxsvc.count_tokens(sent, model=MODEL).tokens <= budget


@every_provider
def test_a_call_is_charged_once(provider):
    def with_arguments(size):
        return cost([HumanMessage("Go."), REPLIES[provider](["a"], {"note": words(size)})])

    assert with_arguments(1100) - with_arguments(100) == 1000


@pytest.mark.parametrize("provider", [name for name in REPLIES if "chat" not in name])
def test_sealed_reasoning_is_charged_by_its_length(provider):
    costs = [cost([HumanMessage("Go."), reply(["a"], {})]) for reply in (REPLIES[provider], chat)]
    assert len(SEAL) // 4 <= costs[0] - costs[1] < len(SEAL) // 4 + 5


@every_provider
def test_a_cut_takes_claudes_thinking_and_no_other(provider):
    messages = conversation(REPLIES[provider], 8)
    trimmed = trim(messages, 1500, strategy="sliding_window")
    callers = [message for message in trimmed if getattr(message, "tool_calls", None)]
    assert callers
    for message in callers:
        assert message.text == TEXT and len(message.tool_calls) == 2
        if provider.startswith("anthropic"):
            assert SEAL not in repr(message) and "thinking" not in repr(message)
        else:
            assert any(message is given for given in messages)


def test_thinking_in_an_open_round_stays_and_is_reported(caplog):
    messages = conversation(REPLIES["anthropic"], 8)[:-2]
    assert trim(messages, 700, strategy="sliding_window")[-3] is messages[-3]
    assert "drop_block" in caplog.text


@every_provider
@pytest.mark.parametrize("answered", [[], ["call_a"]])
def test_an_unanswered_call_goes_from_every_place_that_holds_it(provider, answered):
    reply = REPLIES[provider](["call_a", "call_lost"], {})
    results = [ToolMessage("Oslo", tool_call_id=call_id) for call_id in answered]
    trimmed = trim([HumanMessage("Go."), reply, *results, HumanMessage("Stop.")], None)
    assert [call["id"] for call in trimmed[1].tool_calls] == answered
    assert trimmed[1].text == TEXT
    assert "call_lost" not in repr(trimmed)
    assert "function_call" not in trimmed[1].additional_kwargs


def test_a_streamed_call_and_the_reasoning_that_led_to_it_go_together():
    call = {"name": "track", "args": "{}", "id": "call_lost", "index": 2}
    content = [
        {"type": "text", "text": TEXT, "index": 0},
        {"type": "reasoning", "id": "rs_1", "summary": [], "index": 1},
        {"type": "function_call", "call_id": "call_lost", "arguments": "{}", "index": 2},
    ]
    reply = AIMessageChunk(content, tool_call_chunks=[call])
    _, repaired, _ = trim([HumanMessage("Go."), reply, HumanMessage("Stop.")], None)
    assert repaired.content == content[:1]
    assert repaired.tool_calls == repaired.tool_call_chunks == []


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        (
            AIMessage("", invalid_tool_calls=[{"name": "f", "args": "{", "id": "a", "error": ""}]),
            ToolMessage("Bad JSON.", tool_call_id="a"),
        ),
        (
            AIMessage("", additional_kwargs={"function_call": {"name": "f", "arguments": "{}"}}),
            FunctionMessage("Oslo", name="f"),
        ),
        (
            AIMessage([{"type": "tool_use", "id": "a", "name": "f", "input": {}}]),
            HumanMessage([{"type": "tool_result", "tool_use_id": "a", "content": "Oslo"}]),
        ),
        (
            AIMessage([{"type": "mcp_approval_request", "id": "a", "name": "f"}]),
            HumanMessage([{"type": "mcp_approval_response", "approval_request_id": "a"}]),
        ),
        (
            AIMessage([{"type": "server_tool_call", "id": "a", "name": "f", "args": {}}]),
            AIMessage([{"type": "server_tool_result", "tool_call_id": "a", "output": "Oslo"}]),
        ),
    ],
)
def test_rarer_calls_stay_with_their_answers(call, answer):
    messages = [HumanMessage("Hello."), AIMessage("Hello."), HumanMessage("Go."), call, answer]
    options = {"sliding_window": {"window_size": 1}}
    trimmed = trim(messages, None, strategy="sliding_window", options=options)
    assert same_objects(trimmed, messages[2:])


def test_a_screenshot_is_never_cut():
    call = AIMessage([{"type": "computer_call", "call_id": "a", "action": {"type": "screenshot"}}])
    kind = {"type": "computer_call_output"}
    image = ToolMessage(
        f"data:image/png;base64,{SEAL * 99}", tool_call_id="a", additional_kwargs=kind
    )
    messages = [HumanMessage("Go."), call, image]
    assert 3000 < cost(messages) < 3100
    assert same_objects(trim(messages, cost(messages)), messages)


def test_a_shortened_result_keeps_everything_but_its_text():
    result = ToolMessage(
        words(5000), tool_call_id="a", id="m3", name="track", status="error", artifact=object()
    )
    *_, shortened = trim([HumanMessage("Go."), chat(["a"], {}), result], 300)
    assert "chars cut" in shortened.content and result.content == words(5000)
    assert shortened.model_copy(update={"content": result.content}) == result


@pytest.mark.parametrize("nested", [False, True])
def test_a_result_of_blocks_is_shortened_block_by_block(nested):
    parts = [
        {"type": "text", "text": "Found:"},
        {"type": "text", "text": words(5000), "id": "lc_1"},
        words(5000),
        {"type": "image", "url": "https://example.com/map.png"},
    ]
    content = [{"type": "tool_result", "tool_use_id": "a", "content": parts}] if nested else parts
    result = ToolMessage(content, tool_call_id="a")
    *_, shortened = trim([HumanMessage("Go."), chat(["a"], {}), result], 300)
    short, block, text, image = shortened.content[0]["content"] if nested else shortened.content
    assert short == parts[0]
    assert block["id"] == "lc_1" and "chars cut" in block["text"] and "chars cut" in text
    assert image == {"type": "text", "text": "[… media cut …]"}


def test_an_image_is_charged_by_its_pixels_in_every_spelling():
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 512, 512)
    raw = header + bytes(30_000)
    data = base64.b64encode(raw).decode()
    url = f"data:image/png;base64,{data}"
    for block in (
        {"type": "image", "base64": data, "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": data, "mime_type": "image/png"},
        {"type": "image", "source": {"type": "base64", "data": data}},
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "image_url", "image_url": url},
        {"type": "input_image", "image_url": url},
        {"type": "media", "data": raw, "mime_type": "image/png"},
        {"type": "file", "file": {"file_data": url}},
    ):
        assert cost([HumanMessage([block])]) - cost([HumanMessage("")]) == 85 + 170


@every_provider
def test_ids_metadata_and_cache_marks_do_not_move_a_cut(provider):
    messages = conversation(REPLIES[provider], 4)
    marked = copy.deepcopy(messages)
    for row, message in enumerate(marked):
        message.id = words(row)
        message.response_metadata["headers"] = message.additional_kwargs["note"] = words(50)
        if isinstance(message.content, str):
            message.content = [{"type": "text", "text": message.content, "id": words(20)}]
        for index, block in enumerate(message.content):
            block |= {"index": index, "cache_control": {"type": "ephemeral"}}
    assert cost(marked) == cost(messages)


def test_a_summary_is_a_human_message():
    trimmed = trim(conversation(chat, 8), 2000, strategy="summary")
    assert isinstance(trimmed[0], HumanMessage)
    assert trimmed[0].content.startswith("[Summary of earlier messages]")


def test_it_takes_whatever_langchain_takes():
    expected = [SystemMessage("Be brief."), HumanMessage("Hello.")]
    assert trim([{"role": "system", "content": "Be brief."}, ("user", "Hello.")], 99) == expected
    assert trim(ChatPromptValue(messages=expected), 99) == expected
    assert trim([], 99) == []


@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        ({"messages": "Hello."}, "messages:"),
        ({"messages": ["Hello.", 7]}, "messages[1]:"),
        ({"messages": [{"content": "Hello."}]}, "messages[0]:"),
        ({"messages": [RemoveMessage(id="a")]}, "messages[0]:"),
        ({"messages": [], "tools": [7]}, "tools[0]:"),
        ({"messages": [], "client": "127.0.0.1:50051"}, "client:"),
    ],
)
def test_bad_input_is_named(arguments, place):
    with pytest.raises(ctxsvc.InvalidArgument) as raised:
        trim_messages(**arguments)
    assert str(raised.value).startswith(place)


def test_without_langchain_the_import_says_what_to_install():
    code = "import sys; sys.modules['langchain'] = None; import ctxsvc.integrations.langchain"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'langchain>=1'" in failed.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("model", "search", "least", "most"),
    [
        ("claude-sonnet-4-5", [], 0, 0),
        ("gpt-5.4", [{"type": "tool_search"}], 50, 60),
        ("gpt-5.4", [], 550, 600),
    ],
)
def test_a_deferred_tool_is_charged_as_its_provider_shows_it(model, search, least, most):
    def needed(*tools):
        plain = {"name": "look", "description": "Looks.", "parameters": {}}
        with pytest.raises(ctxsvc.BudgetTooSmall) as refusal:
            trim_messages(["Hi"], max_tokens=1, model=model, tools=[plain, *search, *tools])
        return refusal.value.needed

    schema = {"type": "object", "properties": {"id": {"description": "word " * 500}}}
    deferred = StructuredTool(
        name="refund", description="word " * 50, args_schema=schema, extras={"defer_loading": True}
    )
    assert least <= needed(deferred) - needed() <= most


def test_the_oldest_of_too_many_images_go():
    shot = {"type": "image", "base64": png(), "mime_type": "image/png"}
    turn = [HumanMessage([shot, {"type": "text", "text": "Next."}]), AIMessage("Seen.")]
    trimmed = trim_messages((turn * 104)[:-1], model="claude-sonnet-4-5")
    assert len(rows_with_images(trimmed)) == 54
    assert [block["text"] for block in trimmed[2].content] == ["[… media cut …]", "Next."]


@pytest.mark.parametrize("content", [str, lambda text: [{"type": "text", "text": text}]])
def test_a_summary_joins_a_copy_of_the_users_turn_for_a_strict_model(content):
    messages = [
        (HumanMessage, AIMessage)[n % 2](content(f"Turn {n}. " + "word " * 60)) for n in range(61)
    ]
    trimmed = trim_messages(messages, max_tokens=1500, model="mistral-small", strategy="summary")
    assert [each.type for each in trimmed] == ["human", "ai"] * (len(trimmed) // 2) + ["human"]
    assert trimmed[0].text.startswith("[Summary of earlier messages]")
    assert trimmed[0].text.endswith(messages[-len(trimmed)].text)
    assert type(trimmed[0].content) is type(messages[0].content)


def test_a_reply_whose_call_has_no_result_keeps_its_turn_for_a_strict_model():
    broken = AIMessage("", tool_calls=[{"id": "lost", "name": "read", "args": {"to": "x " * 900}}])
    messages = [HumanMessage("Read it."), broken, HumanMessage("Stop.")]
    first, reply, last = trim_messages(messages, max_tokens=200, model="mistral-small-latest")
    assert (first, last, reply.tool_calls) == (messages[0], messages[2], [])
    assert reply.content == "[This reply called a tool, and no result came.]"
