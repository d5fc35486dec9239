import asyncio
import threading

import pytest
from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from agents.mcp import MCPServer
from agents.run import CallModelData, ModelInputData
from mcp.types import Tool
from openai import BadRequestError
from pydantic import BaseModel, Field

import ctxsvc
from ctxsvc import api
from ctxsvc.history import handles
from ctxsvc.integrations.openai_agents import ContextFilter, fetch_tool
from tests.integrations.provider import (
    BUDGET,
    INSTRUCTIONS,
    LOGS,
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

set_tracing_disabled(True)
LONG = "word " * 300


async def run(hook, *, kind=OpenAIResponsesModel, streamed=False, script=reading, **more):
    with provider(script) as (client, bodies):
        tools = [function_tool(read_log), fetch_tool()]
        agent = Agent(
            "reader", instructions=INSTRUCTIONS, model=kind("gpt-4o", client), tools=tools
        )
        more |= {"run_config": RunConfig(call_model_input_filter=hook), "max_turns": 20}
        async with client:
            if not streamed:
                return await Runner.run(agent, TASK, **more), bodies
            result = Runner.run_streamed(agent, TASK, **more)
            async for _ in result.stream_events():
                pass
            return result, bodies


def outputs(items):
    return [item["output"] for item in items if item.get("type") == "function_call_output"]


async def test_without_the_filter_the_provider_refuses():
    with pytest.raises(BadRequestError, match="over the context length"):
        await run(None)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
async def test_a_loop_that_overflows_keeps_its_task_and_its_history(kind, streamed):
    session = SQLiteSession("one")
    hook = ContextFilter(max_tokens=BUDGET)
    result, bodies = await run(hook, kind=kind, streamed=streamed, session=session)
    assert result.final_output == "Done."
    check_requests(bodies)
    assert outputs(result.to_input_list()) == outputs(await session.get_items()) == LOGS
    assert "cut:" not in str(await session.get_items())
    session.close()


async def test_a_server_selects_the_same_through_either_client(server, client):
    async with ctxsvc.AsyncClient(server.address) as awaited:
        hooks = [ContextFilter(max_tokens=BUDGET, client=c) for c in (None, client, awaited)]
        sent = [list(map(messages_of, (await run(hook))[1])) for hook in hooks]
    assert sent[0] == sent[1] == sent[2]


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_model_fetches_what_was_cut(streamed):
    result, _ = await run(ContextFilter(max_tokens=BUDGET), streamed=streamed, script=fetching)
    check_fetches(outputs(result.to_input_list())[-3:])


async def test_a_run_cannot_fetch_from_another_that_shares_its_filter():
    handle, hook = handles.of_text(LOGS[0]), ContextFilter(max_tokens=BUDGET)

    def prying(step, body):
        return ("fetch_cut_text", {"handle": handle, "page": 1}) if step < 6 else None

    (owner, _), (other, _) = await asyncio.gather(run(hook), run(hook, script=prying))
    assert ctxsvc.fetch(owner.to_input_list(), handle) == LOGS[0]
    assert {text[:22] for text in outputs(other.to_input_list())} == {"Nothing has the handle"}


class Answer(BaseModel):
    query: str = Field(description=LONG)


class Listing(MCPServer):
    name = "listing"
    connect = cleanup = call_tool = list_prompts = get_prompt = None

    async def list_tools(self, *_, **__):
        return [Tool(name="look", description=LONG, input_schema={"type": "object"})]


def call_of(instructions=None, model="gpt-4o", **settings):
    given = ModelInputData([{"role": "user", "content": TASK}], instructions)
    return CallModelData(given, Agent("reader", model=model, **settings), None)


async def needed(**settings):
    with pytest.raises(ctxsvc.BudgetTooSmall) as raised:
        await ContextFilter(max_tokens=0)(call_of(**settings))
    return raised.value.needed


async def test_all_that_is_sent_beside_the_input_is_charged():
    def tool(**more):
        return function_tool(read_log, description_override=LONG, **more)

    bare = await needed()
    assert bare < 30
    assert await needed(tools=[tool(is_enabled=False)]) == bare
    for settings in (
        {"instructions": LONG},
        {"tools": [tool()]},
        {"tools": [tool(is_enabled=lambda *_: True)]},
        {"mcp_servers": [Listing()]},
        {"handoffs": [Agent("other", handoff_description=LONG)]},
        {"output_type": Answer},
    ):
        assert bare + 300 <= await needed(**settings) < bare + 400, settings


async def test_selection_runs_off_the_event_loop(monkeypatch):
    threads, select = [], api.select

    def watched(*arguments, **more):
        threads.append(threading.current_thread())
        return select(*arguments, **more)

    monkeypatch.setattr(api, "select", watched)
    await ContextFilter(max_tokens=BUDGET)(call_of())
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


@pytest.mark.parametrize(
    "wrong", [{"max_tokens": -1}, {"strategy": "best"}, {"model": 4}, {"client": "localhost"}]
)
def test_a_wrong_setting_is_refused_before_any_run(wrong):
    with pytest.raises(ctxsvc.InvalidArgument, match=next(iter(wrong))):
        ContextFilter(**{"max_tokens": BUDGET} | wrong)


async def test_save_needs_no_budget_and_leaves_the_run_whole():
    result, bodies = await run(ContextFilter(save="lossless"), script=rereading)
    assert whole_logs(bodies) == 1
    assert outputs(result.to_input_list()) == [LOGS[0]] * 3
    with pytest.raises(ctxsvc.InvalidArgument, match="so are save and tool_tokens"):
        ContextFilter()
    with pytest.raises(ctxsvc.InvalidArgument, match="save: 'all' is unknown"):
        ContextFilter(save="all")


async def test_save_is_off_where_openai_may_drop_history():
    items = (await run(None, script=rereading))[0].to_input_list()
    agent = Agent("reader", model_settings=ModelSettings(truncation="auto"))
    data = CallModelData(ModelInputData(items, None), agent, None)
    assert (await ContextFilter(save="lossless")(data)).input == items
