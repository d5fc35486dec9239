from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, Field

import ctxsvc
from ctxsvc.integrations.langchain import ContextMiddleware
from tests.integrations.replies import REPLIES, unpaired, words
from tests.validity import ThinkingSigner

BUDGET, TURNS = 1500, 12
SYSTEM = words(200, "rule")
THREAD = {"configurable": {"thread_id": "1"}}


def track(order: int) -> str:
    """Says where an order is."""
    return words(250)


class Scripted(BaseChatModel):
    """Calls a tool for each request and then answers it, noting all that it is sent."""

    model_name: str = "gpt-4o"
    provider: str = "chat"
    seen: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def reply(self, messages):
        if isinstance(messages[-1], HumanMessage):
            return REPLIES[self.provider]([f"call_{len(self.seen)}"], {"order": 7})
        return AIMessage("It is in Oslo.")

    def _generate(self, messages, *_, **__):
        self.seen.append(messages)
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])


def agent_of(model, /, tools=(track,), response_format=None, **settings):
    return create_agent(
        model,
        list(tools),
        system_prompt=SYSTEM,
        response_format=response_format,
        middleware=[ContextMiddleware(**{"max_tokens": BUDGET} | settings)],
        checkpointer=InMemorySaver(),
    )


def request(turn):
    return {"messages": [HumanMessage(f"Where is order {turn}?")]}


def converse(model, **settings):
    agent = agent_of(model, **settings)
    return [agent.invoke(request(turn), THREAD) for turn in range(TURNS)][-1]["messages"]


def sent(model):
    return [convert_to_openai_messages(messages) for messages in model.seen]


@pytest.fixture(scope="module")
def in_process():
    converse(model := Scripted())
    return sent(model)


@pytest.mark.parametrize("provider", REPLIES)
def test_the_model_sees_a_valid_part_and_the_state_stays_whole(provider):
    state = converse(model := Scripted(provider=provider))
    assert len(state) == 4 * TURNS
    assert {message.content for message in state[2::4]} == {track(7)}
    for call, message in enumerate(state[1::4]):
        assert message.content == REPLIES[provider]([f"call_{2 * call + 1}"], {"order": 7}).content
    assert len(model.seen[-1]) < len(state)
    for call, messages in enumerate(model.seen):
        assert messages[0].content == SYSTEM and isinstance(messages[1], HumanMessage)
        assert f"Where is order {call // 2}?" in [message.content for message in messages]
        assert not unpaired(messages)


def test_each_request_fits_with_its_system_prompt_and_tools(in_process):
    tools = [convert_to_openai_tool(track)]
    costs = [ctxsvc.count_tokens(each, model="gpt-4o", tools=tools).tokens for each in in_process]
    assert 0.8 * BUDGET < max(costs) <= BUDGET


def test_most_requests_only_add_to_the_one_before(in_process):
    cuts = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(in_process))
    assert 0 < cuts <= len(in_process) // 4


def test_the_system_prompt_tools_and_response_schema_are_charged():
    class Answer(BaseModel):
        city: str = Field(description=words(400))

    def needed(**settings):
        with pytest.raises(ctxsvc.BudgetTooSmall) as raised:
            agent_of(Scripted(), max_tokens=0, **settings).invoke(request(0), THREAD)
        return raised.value.needed

    bare = needed(tools=[])
    assert 200 < bare < 230
    assert needed(tools=[track]) > bare + 20
    assert needed(tools=[{"type": "web_search", "note": words(300)}]) > bare + 300
    assert needed(tools=[], response_format=Answer) > bare + 400
    assert needed(tools=[], model="claude-opus-5") > 1.5 * bare


def test_signed_thinking_is_never_left_behind_a_changed_prefix(caplog):
    signer, stale = ThinkingSigner(), []

    class Claude(Scripted):
        def reply(self, messages):
            turns = [{"role": each.type, "content": each.content} for each in messages]
            turns = [
                turn | {"role": "assistant"} if turn["role"] == "ai" else turn for turn in turns
            ]
            if rows := signer.stale(turns):
                # The one exception is an open tool round, which is reported.
                assert rows == [len(turns) - 2] and "drop_block" in caplog.text
            caplog.clear()
            stale.append(bool(rows))
            reply = super().reply(messages)
            reply.content = signer.sign(turns, {"content": reply.content})["content"]
            return reply

    converse(model := Claude(provider="anthropic"))
    assert len(stale) == 2 * TURNS and len(model.seen[-1]) < 4 * TURNS
    assert any("signed-" in repr(messages[:-2]) for messages in model.seen[TURNS:])


def test_a_server_gives_the_same_requests(client, in_process):
    converse(model := Scripted(), client=client)
    assert sent(model) == in_process


@pytest.mark.parametrize("way", ["in process", "blocking client", "async client"])
async def test_an_async_agent_gets_the_same_requests(way, server, client, in_process):
    async with ctxsvc.AsyncClient(server.address) as async_client:
        clients = {"blocking client": client, "async client": async_client}
        agent = agent_of(model := Scripted(), client=clients.get(way))
        for turn in range(TURNS):
            await agent.ainvoke(request(turn), THREAD)
    assert sent(model) == in_process


async def test_a_blocking_agent_refuses_an_async_client(server):
    async with ctxsvc.AsyncClient(server.address) as client:
        with pytest.raises(ctxsvc.InvalidArgument, match=r"give a ctxsvc\.Client"):
            agent_of(Scripted(), client=client).invoke(request(0), THREAD)


@pytest.mark.parametrize("bad", [{"max_tokens": -1}, {"strategy": "last"}, {"client": "here"}])
def test_bad_settings_are_refused_at_once(bad):
    with pytest.raises(ctxsvc.InvalidArgument) as raised:
        ContextMiddleware(**{"max_tokens": BUDGET} | bad)
    assert [raised.value.field] == list(bad)


class Truncating(Scripted):
    truncation: str = "disabled"


@pytest.mark.parametrize("truncation", ["disabled", "auto"])
def test_save_needs_no_budget_and_is_off_where_the_provider_may_drop_history(truncation):
    log = "".join(f"parcel {n} was scanned at the depot in Oslo\n" for n in range(30))

    def track(order: int) -> str:
        """Says where an order is."""
        return log

    model = Truncating(truncation=truncation)
    agent = agent_of(model, tools=[track], max_tokens=None, save="lossless")
    for _ in range(2):
        state = agent.invoke({"messages": [HumanMessage("Where is it?")]}, THREAD)
    kept, sent = state["messages"][-2], model.seen[-1][-1]
    assert kept.content == log
    assert sent.model_copy(update={"content": log}) == kept
    assert (len(sent.content) < len(log) / 2) == (truncation == "disabled")
