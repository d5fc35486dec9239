import copy
import json
import re
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import Agent, ModelRetry, NativeOutput, PromptedOutput, Tool
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    ModelRequest,
    ModelResponse,
    RetryFeedbackPart,
    RetryInfo,
    RetryPromptPart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

import ctxsvc
from ctxsvc.integrations._pydantic_ai_edits import restored
from ctxsvc.integrations._pydantic_ai_messages import StandIns
from ctxsvc.integrations.pydantic_ai import ContextCapability, fetch, fetch_tool
from tests.integrations.provider import (
    BUDGET,
    INSTRUCTIONS,
    LOGS,
    STEPS,
    TASK,
    check_fetches,
    check_requests,
    fetching,
    messages_of,
    provider,
    read_log,
    reading,
    rereading,
    whole_logs,
)

LONG = "word " * 300


async def run(*capabilities, kind=OpenAIChatModel, streamed=False, script=reading, tool=read_log):
    with provider(script) as (client, bodies):
        agent = Agent(
            kind("gpt-4o", provider=OpenAIProvider(openai_client=client)),
            instructions=INSTRUCTIONS,
            tools=[Tool(tool, name="read_log", max_retries=STEPS), fetch_tool()],
            capabilities=capabilities,
        )
        agent.instrument = False
        async with client:
            if not streamed:
                return (await agent.run(TASK)).all_messages(), bodies
            async with agent.run_stream(TASK) as result:
                await result.get_output()
            return result.all_messages(), bodies


def parts(messages, kind):
    return [part for message in messages for part in message.parts if isinstance(part, kind)]


def results(messages):
    return [part.content for part in parts(messages, ToolReturnPart)]


async def test_without_the_capability_the_provider_refuses():
    with pytest.raises(ModelHTTPError, match="over the context length"):
        await run()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", [OpenAIChatModel, OpenAIResponsesModel])
async def test_a_loop_that_overflows_keeps_its_task_and_its_history(kind, streamed):
    history, bodies = await run(ContextCapability(max_tokens=BUDGET), kind=kind, streamed=streamed)
    check_requests(bodies)
    assert results(history) == LOGS
    assert [part.content for part in parts(history, UserPromptPart | TextPart)] == [TASK, "Done."]


async def test_a_server_selects_the_same_through_either_client(server, client):
    async with ctxsvc.AsyncClient(server.address) as awaited:
        hooks = [ContextCapability(max_tokens=BUDGET, client=c) for c in (None, client, awaited)]
        sent = [list(map(messages_of, (await run(hook))[1])) for hook in hooks]
    assert sent[0] == sent[1] == sent[2]


async def test_the_model_fetches_what_was_cut_and_so_can_the_caller():
    history, bodies = await run(ContextCapability(max_tokens=BUDGET), script=fetching)
    check_fetches(results(history)[-3:])
    handles = set(re.findall(r"cut:\w+", json.dumps(messages_of(bodies[STEPS]))))
    assert handles and all("query 59" in fetch(history, handle) for handle in handles)


def rows(page: int):
    return [{"page": page, "query": n, "ms": n * 7} for n in range(400)]


def failing(page: int):
    raise ModelRetry(read_log(page) * 8)


@pytest.mark.parametrize("tool", [rows, failing])
async def test_a_result_that_is_not_plain_text_is_shortened_too(tool):
    history, bodies = await run(ContextCapability(max_tokens=BUDGET), tool=tool)
    assert all(TASK in json.dumps(body) for body in bodies) and len(bodies) == STEPS + 1
    assert "cut:" not in str(results(history))


async def sent(history, prompt="Go on.", max_tokens=BUDGET, name="gpt-4o", **settings):
    """What a model is given, as the framework's own messages."""
    seen = []

    def model(messages, info):
        seen.extend(messages)
        return ModelResponse([TextPart("Done.")])

    hook = ContextCapability(max_tokens=max_tokens)
    agent = Agent(FunctionModel(model, model_name=name), capabilities=[hook], **settings)
    agent.instrument = False
    before = copy.deepcopy(history)
    await agent.run(prompt, message_history=history)
    assert history == before
    return seen


def rounds(reply, result=lambda step: [ToolReturnPart("write", "ok", f"c{step}")], **more):
    history = [ModelRequest([SystemPromptPart("Be careful."), UserPromptPart(TASK)])]
    for step in range(STEPS):
        history += [ModelResponse(reply(step), **more), ModelRequest(result(step))]
    return [*history, ModelResponse([TextPart("So far so good.")], **more)]


def write(step, **more):
    return ToolCallPart("write", json.dumps({"text": LOGS[step]}), f"c{step}", **more)


async def test_old_calls_are_whole_or_gone():
    plain = parts(await sent(rounds(lambda step: [write(step)])), ToolCallPart)
    assert 0 < len(plain) < STEPS and all(call.args_as_dict()["text"] in LOGS for call in plain)
    signed = {"provider_details": {"thought_signature": "abcd"}}
    kept = parts(await sent(rounds(lambda step: [write(step, **signed)])), ToolCallPart)
    assert 0 < len(kept) < STEPS and all(call.args_as_dict()["text"] in LOGS for call in kept)


async def test_a_system_prompt_outlasts_the_result_that_it_came_with():
    def result(step):
        return [ToolReturnPart("write", "ok", f"c{step}"), SystemPromptPart(f"Rule {step}.")]

    seen = await sent(rounds(lambda step: [TextPart(LOGS[step]), write(step)], result))
    assert "c0" not in [part.tool_call_id for part in parts(seen, ToolReturnPart)]
    said = str([part.content for part in parts(seen, SystemPromptPart | UserPromptPart)])
    assert all(text in said for text in ["Be careful.", *(f"Rule {n}." for n in range(STEPS))])


@pytest.mark.filterwarnings("ignore:`RetryPromptPart` is deprecated")
@pytest.mark.parametrize(
    "feedback",
    [
        lambda: RetryFeedbackPart("Too long.", retry=RetryInfo(cause="model_retry")),
        lambda: RetryPromptPart("Too long."),
    ],
)
async def test_feedback_on_a_reply_that_was_dropped_stays_behind_the_system_prompt(feedback):
    history = [
        ModelRequest([SystemPromptPart("Be careful."), UserPromptPart(TASK)]),
        ModelResponse([TextPart("".join(LOGS))]),
        ModelRequest([feedback()]),
    ]
    seen = await sent(history, None)
    assert not parts(seen, TextPart)
    system, task, *_, last = parts(seen, object)
    assert (type(system), system.content, task.content) == (SystemPromptPart, "Be careful.", TASK)
    assert "Too long." in last.content


@pytest.mark.parametrize(("maker", "is_kept"), [("anthropic", False), ("openai", True)])
async def test_only_claudes_thinking_goes_once_what_came_before_it_changes(maker, is_kept):
    def reply(step):
        thinking = ThinkingPart("Hm.", signature=f"s{step}", provider_name=maker)
        return [thinking, ToolCallPart("write", {}, f"c{step}")]

    history = rounds(reply, lambda step: [ToolReturnPart("write", LOGS[step], f"c{step}")])
    history[-2].parts[0].content = LONG * 9  # so that the newest request makes a cut
    seen = await sent(history, LONG * 4, name="claude-opus-5" if maker == "anthropic" else "gpt-5")
    calls = parts(seen, ToolCallPart)
    assert calls and len(parts(seen, ThinkingPart)) == (len(calls) if is_kept else 0)


async def test_a_file_and_a_cache_point_stay_beside_text_that_is_shortened():
    image = BinaryContent(b"GIF89a\x08\x00\x08\x00", media_type="image/gif")
    history = rounds(lambda step: [ToolCallPart("write", {}, f"c{step}")])[:-1]
    history[0].parts[1].content = [TASK, CachePoint(), image]
    history[-1].parts[0].content = ["".join(LOGS), image]
    seen = await sent(history, None)
    assert parts(seen, UserPromptPart)[0].content == [TASK, CachePoint(), image]
    text, file = results(seen)[-1]
    assert "cut:" in text and file == image


class Answer(BaseModel):
    query: str = Field(description=LONG)


async def test_all_that_is_sent_beside_the_messages_is_charged():
    async def needed(**settings):
        with pytest.raises(ctxsvc.BudgetTooSmall) as raised:
            await sent([], max_tokens=0, **settings)
        return raised.value.needed

    bare = await needed()
    assert bare < 30
    for settings in (
        {"instructions": LONG},
        {"system_prompt": LONG},
        {"tools": [Tool(read_log, description=LONG)]},
        {"output_type": Answer},
        {"output_type": NativeOutput(Answer)},
        {"output_type": PromptedOutput(Answer)},
    ):
        assert bare + 300 <= await needed(**settings) < bare + 400, settings


async def test_tools_that_were_searched_for_stay_loaded_after_a_cut():
    offered = []

    def model(messages, info):
        step = len(offered)
        offered.append(
            {tool.name for tool in info.model_request_parameters.declared_function_tools}
        )
        if step == 0:
            return ModelResponse([ToolCallPart("search_tools", {"queries": ["log"]})])
        said = TextPart(LOGS[0])
        return ModelResponse([said, ToolCallPart("read_log", {"page": step})][: 1 + (step < STEPS)])

    hook, tool = ContextCapability(max_tokens=BUDGET), Tool(read_log, defer_loading=True)
    agent = Agent(FunctionModel(model), tools=[tool], capabilities=[hook])
    agent.instrument = False
    history = (await agent.run(TASK)).all_messages()
    assert results(history)[1:] == LOGS[1:]
    assert "read_log" not in offered[0] and all(names == offered[1] for names in offered[1:])


def test_fetch_names_a_message_of_the_wrong_kind():
    with pytest.raises(ctxsvc.InvalidArgument, match=r"messages\[0\]: .* ModelRequest"):
        fetch([{"role": "user", "content": "Hello"}], "cut:0000000000")


async def test_the_note_joins_the_task_for_a_strict_model():
    history, bodies = await run(ContextCapability(max_tokens=BUDGET, model="mistral-small"))
    [asked] = [each["content"] for each in messages_of(bodies[-1]) if each["role"] == "user"]
    assert asked.startswith(f"{TASK}\n\n[Note on earlier history")
    assert [part.content for part in parts(history, UserPromptPart)] == [TASK]


async def test_save_needs_no_budget_and_leaves_the_history_whole():
    messages, bodies = await run(ContextCapability(save="lossless"), script=rereading)
    assert whole_logs(bodies) == 1
    assert results(messages) == [LOGS[0]] * 3


async def shown_under(save, history, **settings):
    def model(messages, info):
        seen.extend(messages)
        return ModelResponse([TextPart("Done.")])

    seen = []
    agent = Agent(FunctionModel(model), capabilities=[ContextCapability(save=save, model="gpt-4o")])
    agent.instrument = False
    await agent.run("Go on.", message_history=history, model_settings=settings)
    return results(seen)


def history_of(logs, ago=timedelta()):
    history = [ModelRequest([UserPromptPart(TASK)])]
    for number, log in enumerate(logs):
        history.append(ModelResponse([ToolCallPart("read_log", {"page": number}, f"c{number}")]))
        history.append(ModelRequest([ToolReturnPart("read_log", log, f"c{number}")]))
    history.append(ModelResponse([TextPart("Read.")]))
    history[-1].timestamp -= ago
    return history


async def test_careful_cuts_when_the_timestamps_show_a_pause():
    logs = list(map(read_log, range(60)))
    assert await shown_under("careful", history_of(logs)) == logs
    shown = await shown_under("careful", history_of(logs, ago=timedelta(days=2)))
    assert "cut:" in shown[0] and shown[-1] == logs[-1]


async def test_save_is_off_where_the_provider_may_drop_history():
    logs = [LOGS[0]] * 2
    assert await shown_under("lossless", history_of(logs)) != logs
    assert await shown_under("lossless", history_of(logs), openai_truncation="auto") == logs


def test_a_reply_whose_call_has_no_result_keeps_its_turn_for_a_strict_model():
    history = [*history_of(["A log."])[:2], ModelRequest([UserPromptPart("Stop.")])]
    stand_ins = StandIns(history)
    selection = ctxsvc.select(stand_ins.messages, format="anthropic", model="mistral-small-latest")
    first, reply, last = restored(selection, stand_ins)
    assert (first, last) == (history[0], history[2])
    assert reply.parts == [TextPart("[This reply called a tool, and no result came.]")]
