"""Selection for the OpenAI Agents SDK: a filter on each model call's input."""

import asyncio
from contextvars import ContextVar
from typing import Annotated, Any

try:
    from agents import (
        Agent,
        AgentOutputSchema,
        AgentOutputSchemaBase,
        ComputerTool,
        FunctionTool,
        Handoff,
        RunContextWrapper,
        function_tool,
        handoff,
    )
    from agents.models.openai_responses import Converter
    from agents.run import CallModelData, ModelInputData
except ImportError as error:
    raise ImportError(
        "ctxsvc.integrations.openai_agents needs the OpenAI Agents SDK; "
        "run: pip install 'openai-agents>=0.28'"
    ) from error

from ctxsvc.errors import InvalidArgument, NotFound
from ctxsvc.history import handles
from ctxsvc.history.format import Json
from ctxsvc.integrations._selecting import Selecting, overrides, page_for_model

__all__ = ["ContextFilter", "fetch_tool"]

_FORMAT = "openai_responses"  # the SDK's items, whichever API or provider it then calls

# The SDK shows a tool none of the run's items. A turn's tools do inherit the context in which its
# filter ran, and runs that go on at once each have their own.
_whole_input: ContextVar[list[Any]] = ContextVar("ctxsvc_whole_input")


class ContextFilter(Selecting):
    """For `RunConfig(call_model_input_filter=...)`. Fits each model call to `max_tokens`.

    The instructions, tools, handoffs and output schema are charged. The run's items and its session
    stay whole. Warnings are logged.

    Args:
        model: Decides how tokens are counted. Unset: the name of the agent's model.
        client: Selects on a server, with its embedder, summarizer and table of models.

    The other arguments are those of `ctxsvc.select`. It needs `max_tokens`, `save` or both.
    """

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        agent, items, instructions = data.agent, data.model_data.input, data.model_data.instructions
        _whole_input.set(items)
        tools = [*await _tools(agent, data.context), *_output_schemas(agent.output_type)]
        asked = agent.model_settings
        selection = await self._select(
            items,
            _model_name(agent),
            format=_FORMAT,
            system=instructions,
            tools=tools or None,
            **overrides(asked.truncation, asked.context_management),
        )
        return ModelInputData(input=selection.messages, instructions=instructions)


def fetch_tool() -> FunctionTool:
    """A tool by which an agent's model can ask for what `ContextFilter` cut, a page at a time.

    A wrong handle or page is explained to the model in the result.
    """
    about = {k: v["description"] for k, v in handles.tool_parameters()["properties"].items()}

    async def fetch_page(
        handle: Annotated[str, about["handle"]], page: Annotated[int, about["page"]]
    ) -> str:
        try:
            items = _whole_input.get([])
            return await asyncio.to_thread(page_for_model, items, _FORMAT, handle, page)
        except (InvalidArgument, NotFound) as error:
            return str(error)

    return function_tool(
        fetch_page, name_override=handles.TOOL_NAME, description_override=handles.TOOL_DESCRIPTION
    )


async def _tools(agent: Agent[Any], context: Any) -> list[Any]:
    """One that a function turns on and off is always charged, so that it never moves a cut."""
    tools = [*await agent.get_mcp_tools(RunContextWrapper(context)), *agent.tools]
    handoffs = [each if isinstance(each, Handoff) else handoff(each) for each in agent.handoffs]
    # A computer cannot be converted without the run that made it.
    computers = [{"type": "computer"} for tool in tools if isinstance(tool, ComputerTool)]
    converted = Converter.convert_tools(
        [tool for tool in tools if _may_be_sent(tool) and not isinstance(tool, ComputerTool)],
        list(filter(_may_be_sent, handoffs)),
        allow_opaque_tool_search_surface=True,
    )
    return [*converted.tools, *computers]


def _may_be_sent(tool: object) -> bool:
    return getattr(tool, "is_enabled", True) is not False


def _output_schemas(output_type: Any) -> list[Json]:
    """Charged as a tool, which costs a little more than the same schema does as a format."""
    is_wrapped = isinstance(output_type, AgentOutputSchemaBase)
    output = output_type if is_wrapped else AgentOutputSchema(output_type or str)
    if output.is_plain_text():
        return []
    return [{"type": "function", "name": "final_output", "parameters": output.json_schema()}]


def _model_name(agent: Agent[Any]) -> str | None:
    name = getattr(agent.model, "model", agent.model)
    return name if isinstance(name, str) else None
