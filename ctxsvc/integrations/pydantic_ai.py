"""Selection for Pydantic AI: a capability that fits each model request."""

import asyncio
import dataclasses
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

try:
    from pydantic_ai import FunctionToolset, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.messages import ModelMessage
    from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
    from pydantic_ai.tools import ToolDefinition

    from ctxsvc.integrations._pydantic_ai_messages import FORMAT, StandIns
except ImportError as error:
    raise ImportError(
        "ctxsvc.integrations.pydantic_ai needs Pydantic AI 2.82 or later; "
        "run: pip install 'pydantic-ai-slim>=2.82'"
    ) from error

from ctxsvc import api
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.errors import InvalidArgument, NotFound
from ctxsvc.history import handles
from ctxsvc.history.format import Json
from ctxsvc.history.pauses import cold_lengths
from ctxsvc.history.saving.levels import BARS
from ctxsvc.integrations._pydantic_ai_edits import restored
from ctxsvc.integrations._selecting import Selecting, overrides, page_for_model
from ctxsvc.integrations._tool_search import SentTools, always_sent, search_answer
from ctxsvc.tools import search_tool

__all__ = ["ContextCapability", "fetch", "fetch_tool"]


class ContextCapability(Selecting, AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`. Fits each model request to `max_tokens`.

    The instructions, system prompts, tools and output schema are charged. The run's history stays
    whole. List it last, so that it sees what other capabilities add. Warnings are logged.

    Args:
        model: Decides how tokens are counted. Unset: the name of the model that is asked.
        client: Selects on a server, with its embedder, summarizer and table of models.

    The other arguments are those of `ctxsvc.select`. `tool_tokens` is that of `ctxsvc.fit`, and
    the search tool is added and answered here. It needs `max_tokens`, `save` or `tool_tokens`.
    """

    # The base is a dataclass, by whose fields any two of these would be equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def get_toolset(self) -> FunctionToolset[Any] | None:
        return None if self._settings["tool_tokens"] is None else FunctionToolset([_search_tool()])

    # Not ProcessHistory, which stores what it returns: cuts are found by replaying the whole.
    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        parameters = request_context.model_request_parameters
        stand_ins = await asyncio.to_thread(StandIns, request_context.messages)
        instructions = [part.content for part in parameters.instruction_parts or ()]
        model = request_context.model
        asked: Json = {**(model.settings or {}), **(request_context.model_settings or {})}
        managed = asked.get("anthropic_context_management") or asked.get(
            "openai_context_management"
        )
        schemas, choice = _schemas(parameters), asked.get("tool_choice")
        # A hook may have taken the search tool out, and then nothing could find the rest.
        can_search = any(tool.name == search_tool.NAME for tool in parameters.function_tools)
        selection = await self._select(
            stand_ins.messages,
            model.model_name,
            format=FORMAT,
            system="\n\n".join([*instructions, *stand_ins.standing_texts]) or None,
            tools=schemas or None,
            tool_tokens=self._settings["tool_tokens"] if can_search else None,
            forced=getattr(choice, "function_tools", choice),
            pin=stand_ins.pins,
            cold_at=self._cold_at(stand_ins, model.model_name),
            **overrides(asked.get("openai_truncation"), managed),
        )
        messages = await asyncio.to_thread(restored, selection, stand_ins)
        tools = SentTools.of(selection, schemas).arranged(
            parameters.function_tools, attrgetter("name"), dataclasses.replace
        )
        parameters = dataclasses.replace(parameters, function_tools=tools)
        return dataclasses.replace(
            request_context, messages=messages, model_request_parameters=parameters
        )

    def _cold_at(self, stand_ins: StandIns, model: str) -> tuple[int, ...]:
        """By the longer of the model's caches, since a cut that is made too soon costs money."""
        if self._settings["save"] not in BARS:
            return ()
        table = builtin_models()
        row = table.find(self._model or model) or table.cautious
        is_reply = [message["role"] == "assistant" for message in stand_ins.messages]
        return cold_lengths(is_reply, stand_ins.times.__getitem__, row.cache_seconds[True])


def fetch(messages: Iterable[ModelMessage], handle: str, page: int | None = None) -> str:
    """`ctxsvc.fetch` for Pydantic AI's messages. Give the whole history: `all_messages()`."""
    return api.fetch(StandIns(messages).messages, handle, page, format=FORMAT)


def fetch_tool() -> Tool[Any]:
    """A tool by which an agent's model can ask for what the agent strategy cut, a page at a time.

    It reads the run's own history. A wrong handle or page is explained to the model in the result.
    """

    def fetch_page(ctx: RunContext[Any], handle: str, page: int) -> str:
        try:
            return page_for_model(StandIns(ctx.messages).messages, FORMAT, handle, page)
        except (InvalidArgument, NotFound) as error:
            raise ToolFailed(str(error)) from None

    def described(_: RunContext[Any], tool: ToolDefinition) -> ToolDefinition:
        return dataclasses.replace(tool, parameters_json_schema=handles.tool_parameters())

    return Tool(
        fetch_page, name=handles.TOOL_NAME, description=handles.TOOL_DESCRIPTION, prepare=described
    )


def _search_tool() -> Tool[Any]:
    def search(ctx: RunContext[Any], query: str) -> str:
        return search_answer(list(map(_schema, ctx.tools.values())), FORMAT, query)

    def described(_: RunContext[Any], tool: ToolDefinition) -> ToolDefinition:
        return dataclasses.replace(tool, parameters_json_schema=search_tool.parameters())

    return Tool(
        search, name=search_tool.NAME, description=search_tool.DESCRIPTION, prepare=described
    )


def _schemas(parameters: ModelRequestParameters) -> list[Json]:
    """An output schema is charged as a tool, the dearest of the ways in which it is sent."""
    revealed = parameters.revealed_tool_names
    tools = [t for t in parameters.function_tools if not t.defer_loading or t.name in revealed]
    tools += parameters.output_tools
    if (output := parameters.output_object) and not parameters.output_tools:
        as_tool = ToolDefinition(
            name=output.name or "output",
            description=output.description,
            parameters_json_schema=output.json_schema,
            kind="output",
        )
        tools.append(as_tool)
    return list(map(_schema, tools))


def _schema(tool: ToolDefinition) -> Json:
    schema = {
        "name": tool.name,
        "description": tool.description or "",
        "input_schema": tool.parameters_json_schema,
    }
    is_frameworks = tool.kind == "output" or tool.defer_loading or tool.tool_kind
    return always_sent(schema) if is_frameworks else schema
