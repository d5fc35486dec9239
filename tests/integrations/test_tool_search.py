"""Each framework's own loop, with a model that needs a tool that the task's words do not find."""

import json

import pytest

from tests.integrations.provider import messages_of, provider
from tests.tools.catalogs import NAMES, SEARCH, description, whole_names

TASK = "Archive the glacier."
BUDGET = 2500
CALLS = [(SEARCH, {"query": "export kennel"}), ("export_kennel", {"reference": "7"}), None]


def act(reference: str) -> str:
    return f"Did {reference}."


def script(step, body):
    return CALLS[step]


def check(lists, results):
    first, second, third = lists
    assert {SEARCH, "archive_glacier"} <= set(first) and len(first) < len(NAMES) / 2
    assert "export_kennel" not in first and "export_kennel" in second
    assert second[: len(first)] == first and third == second
    assert "- export_kennel: Will export one kennel." in results and "Did 7." in results


def check_bodies(bodies):
    check(list(map(whole_names, bodies)), json.dumps(messages_of(bodies[-1])))


async def with_agents_sdk(names=NAMES, script=script, streamed=False, equip=True):
    import agents

    from ctxsvc.integrations.openai_agents import ContextFilter

    agents.set_tracing_disabled(True)
    hook = ContextFilter(tool_tokens=BUDGET)
    tools = [
        agents.function_tool(act, name_override=name, description_override=description(name))
        for name in names
    ]
    with provider(script, limit=10**6) as (client, bodies):
        agent = agents.Agent(
            "clerk", model=agents.OpenAIResponsesModel("gpt-4o", client), tools=tools
        )
        agent = hook.equip(agent) if equip else agent
        config = agents.RunConfig(call_model_input_filter=hook)
        async with client:
            if streamed:
                async for _ in agents.Runner.run_streamed(
                    agent, TASK, run_config=config
                ).stream_events():
                    pass
            else:
                await agents.Runner.run(agent, TASK, run_config=config)
    return bodies


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_agents_sdk(streamed):
    check_bodies(await with_agents_sdk(streamed=streamed))


async def test_an_agent_that_is_not_equipped_keeps_its_tools(caplog):
    (body,) = await with_agents_sdk(script=lambda *_: None, equip=False)
    assert whole_names(body) == NAMES and "equip" in caplog.text


async def test_no_search_tool_is_sent_when_every_tool_fits():
    (body,) = await with_agents_sdk(NAMES[:3], script=lambda *_: None)
    assert whole_names(body) == NAMES[:3]


@pytest.mark.parametrize("on_a_server", [False, True])
async def test_pydantic_ai(on_a_server, request):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from ctxsvc.integrations.pydantic_ai import ContextCapability

    ours = request.getfixturevalue("client") if on_a_server else None
    with provider(script) as (client, bodies):
        agent = Agent(
            OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client)),
            tools=[Tool(act, name=name, description=description(name)) for name in NAMES],
            capabilities=[ContextCapability(max_tokens=4000, tool_tokens=BUDGET, client=ours)],
        )
        agent.instrument = False
        async with client:
            await agent.run(TASK)
    check_bodies(bodies)


@pytest.mark.parametrize("model_name", ["gpt-4o", "claude-sonnet-4-5", "gemini-3-pro"])
@pytest.mark.parametrize("is_async", [False, True])
async def test_langchain(is_async, model_name):
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage
    from langchain_core.tools import StructuredTool

    from ctxsvc.integrations.langchain import ContextMiddleware
    from tests.integrations.test_langchain_agent import Scripted

    lists = []

    class Searching(Scripted):
        def bind_tools(self, tools, **_):
            lists.append([tool.name for tool in tools])
            return self

        def reply(self, messages):
            if (call := CALLS[len(lists) - 1]) is None:
                return AIMessage("Done.")
            made = {"name": call[0], "args": call[1], "id": f"call_{len(lists)}"}
            signed = {"__gemini_function_call_thought_signatures__": {made["id"]: "c2lnbmVk"}}
            extra = signed if "gemini" in model_name else {}
            return AIMessage("", tool_calls=[made], additional_kwargs=extra)

    tools = [StructuredTool.from_function(act, name=n, description=description(n)) for n in NAMES]
    middleware = [ContextMiddleware(tool_tokens=BUDGET)]
    agent = create_agent(Searching(model_name=model_name), tools, middleware=middleware)
    asked = {"messages": [("user", TASK)]}
    state = await agent.ainvoke(asked) if is_async else agent.invoke(asked)
    check(lists, " ".join(message.text for message in state["messages"]))
