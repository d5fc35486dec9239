"""Selection for the OpenAI Agents SDK: a filter on each model call's input."""

import asyncio
import copy
import inspect
import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any, NamedTuple

try:
    from agents import (
        Agent,
        AgentOutputSchema,
        AgentOutputSchemaBase,
        ComputerTool,
        FunctionTool,
        Handoff,
        Model,
        ModelProvider,
        MultiProvider,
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

from ctxsvc.errors import InvalidArgument, NotFound, invalid
from ctxsvc.history import handles
from ctxsvc.history.format import Json
from ctxsvc.integrations._selecting import Selecting, overrides, page_for_model
from ctxsvc.integrations._tool_search import SentTools, always_sent, search_answer
from ctxsvc.tools import search_tool

__all__ = ["ContextFilter", "fetch_tool"]

_FORMAT = "openai_responses"  # the SDK's items, whichever API or provider it then calls

# The SDK shows a tool none of the run's items. A turn's tools do inherit the context in which its
# filter ran, and runs that go on at once each have their own.
_whole_input: ContextVar[list[Any]] = ContextVar("ctxsvc_whole_input")
_turns_tools: ContextVar["_TurnsTools"] = ContextVar("ctxsvc_turns_tools")

_log = logging.getLogger("ctxsvc")
_ARGUMENTS = list(inspect.signature(Model.get_response).parameters)[1:]
_NOT_EQUIPPED = "agent %r is sent all of its tools; for tool_tokens, run the clone that equip gives"


class _TurnsTools(NamedTuple):
    model: object  # a run inside a tool inherits the context, and has a model of its own
    schemas: list[Json]
    sent: SentTools


class ContextFilter(Selecting):
    """For `RunConfig(call_model_input_filter=...)`. Fits each model call to `max_tokens`.

    The instructions, tools, handoffs and output schema are charged. The run's items and its session
    stay whole. Warnings are logged.

    Args:
        model: Decides how tokens are counted. Unset: the name of the agent's model.
        client: Selects on a server, with its embedder, summarizer and table of models.

    The other arguments are those of `ctxsvc.select`. `tool_tokens` is that of `ctxsvc.fit`, and
    holds for agents from `equip`. It needs `max_tokens`, `save` or `tool_tokens`.
    """

    def equip(self, agent: Agent[Any], provider: ModelProvider | None = None) -> Agent[Any]:
        """A clone that is sent only the tools within `tool_tokens`, and can search for the rest.

        The SDK lets a filter change no tools, so the clone's model does. Leave `RunConfig.model`
        unset, since it would replace that model. `provider` resolves a model that is a name.
        """
        if self._settings["tool_tokens"] is None:
            raise invalid("tool_tokens", "is not set, so there is nothing to equip; give it")
        model = agent.model
        if not isinstance(model, Model):
            model = (provider or MultiProvider()).get_model(model)
        tools = [*(tool for tool in agent.tools if not _is_search(tool)), _search_tool()]
        model, settings = _with_chosen_tools(model), agent.model_settings
        return agent.clone(model=model, model_settings=settings, tools=tools)

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        agent, items, instructions = data.agent, data.model_data.input, data.model_data.instructions
        _whole_input.set(items)
        tools = [*await _tools(agent, data.context), *_output_schemas(agent.output_type)]
        tool_tokens = self._settings["tool_tokens"]
        if tool_tokens is not None and not any(map(_is_search, agent.tools)):
            _log.warning(_NOT_EQUIPPED, agent.name)
            tool_tokens = None
        asked = agent.model_settings
        selection = await self._select(
            items,
            _model_name(agent),
            format=_FORMAT,
            system=instructions,
            tools=tools or None,
            tool_tokens=tool_tokens,
            forced=asked.tool_choice if isinstance(asked.tool_choice, str) else None,
            **overrides(asked.truncation, asked.context_management),
        )
        _turns_tools.set(_TurnsTools(agent.model, tools, SentTools.of(selection, tools)))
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


def _search_tool() -> FunctionTool:
    async def search(query: Annotated[str, search_tool.QUERY]) -> str:
        schemas = turn.schemas if (turn := _turns_tools.get(None)) else []
        return await asyncio.to_thread(search_answer, schemas, _FORMAT, query)

    return function_tool(
        search, name_override=search_tool.NAME, description_override=search_tool.DESCRIPTION
    )


def _is_search(tool: object) -> bool:
    return _name(tool) == search_tool.NAME


def _name(tool: object) -> str:
    return tool.qualified_name if isinstance(tool, FunctionTool) else ""


def _with_chosen_tools(model: Model) -> Model:
    """A copy and not a wrapper, since the SDK goes by a model's class and its private methods."""

    def ask(method: Callable[..., Any], *given: Any, **request: Any) -> Any:
        request |= dict(zip(_ARGUMENTS, given, strict=False))
        if (turn := _turns_tools.get(None)) and turn.model is chosen:
            sent, forced = turn.sent, request["model_settings"].tool_choice  # the run may set one
            left_out = {name for name in sent.left_out if name != forced}
            sent = sent._replace(left_out=left_out)
            request["tools"] = sent.arranged(request["tools"], _name, _changed)
        # Models name these as they like, so those that came by position go on by position.
        return method(*[request.pop(name) for name in _ARGUMENTS[: len(given)]], **request)

    chosen = copy.copy(model)
    for name in "get_response", "stream_response":
        setattr(chosen, name, partial(ask, getattr(chosen, name)))
    return chosen


def _changed(tool: FunctionTool, description: str) -> FunctionTool:
    changed = copy.copy(tool)
    changed.description = description
    return changed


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
    # A search must not show one that is turned off, and the model's copy leaves out no handoff.
    fixed = {_name(tool) for tool in tools if callable(getattr(tool, "is_enabled", None))}
    fixed |= {each.tool_name for each in handoffs}
    schemas: list[Any] = [*converted.tools, *computers]
    return [always_sent(each) if each.get("name") in fixed else each for each in schemas]


def _may_be_sent(tool: object) -> bool:
    return getattr(tool, "is_enabled", True) is not False


def _output_schemas(output_type: Any) -> list[Json]:
    """Charged as a tool, which costs a little more than the same schema does as a format."""
    is_wrapped = isinstance(output_type, AgentOutputSchemaBase)
    output = output_type if is_wrapped else AgentOutputSchema(output_type or str)
    if output.is_plain_text():
        return []
    schema = {"type": "function", "name": "final_output", "parameters": output.json_schema()}
    return [always_sent(schema)]


def _model_name(agent: Agent[Any]) -> str | None:
    name = getattr(agent.model, "model", agent.model)
    return name if isinstance(name, str) else None
