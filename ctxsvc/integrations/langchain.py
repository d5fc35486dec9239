"""Selection for LangChain: a function over its messages, and middleware for its agents."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.agents.structured_output import ToolStrategy
    from langchain.tools import InjectedState
    from langchain_core.messages import BaseMessage, MessageLikeRepresentation
    from langchain_core.prompt_values import PromptValue
    from langchain_core.tools import BaseTool, StructuredTool, ToolException
    from langchain_core.utils.function_calling import convert_to_openai_tool
except ImportError as error:
    raise ImportError(
        "ctxsvc.integrations.langchain needs LangChain 1 or later; run: pip install 'langchain>=1'"
    ) from error

from ctxsvc import api
from ctxsvc.adapters.providers.tool_schemas import function_of
from ctxsvc.base import checks
from ctxsvc.client.async_client import AsyncClient
from ctxsvc.client.blocking_client import Client
from ctxsvc.errors import InvalidArgument, NotFound, invalid
from ctxsvc.history import handles
from ctxsvc.history.format import Json
from ctxsvc.history.options import OptionsLike
from ctxsvc.history.selection import Selection
from ctxsvc.integrations._langchain_edits import restored
from ctxsvc.integrations._langchain_messages import FORMAT, as_langchain, stand_in
from ctxsvc.integrations._selecting import hook_settings, overrides, page_for_model, selecting_call
from ctxsvc.integrations._tool_search import SentTools, always_sent, search_answer
from ctxsvc.pipeline.defaults import INTEGRATIONS, SELECT
from ctxsvc.tools import search_tool

__all__ = ["ContextMiddleware", "fetch", "fetch_tool", "trim_messages"]

_log = logging.getLogger("ctxsvc")
_ANSWERS = "ctxsvc_tool_searches"  # in the metadata of the reply that calls the search tool


def trim_messages(
    messages: Iterable[MessageLikeRepresentation] | PromptValue,
    *,
    max_tokens: int | None = None,
    model: str | None = None,
    tools: Iterable[Any] = (),
    reserve_tokens: int = 0,
    query: str | None = None,
    strategy: str = SELECT.strategy,
    options: OptionsLike = None,
    pin: Iterable[int] = (),
    save: str = SELECT.save,
    cold_at: Iterable[int] = (),
    client: Client | None = None,
) -> list[BaseMessage]:
    """`ctxsvc.select` for LangChain messages. Its warnings are logged.

    An untouched message is the very object that was given, and a shortened one is a copy.

    Args:
        model: The model's name. Without it, tokens are a cautious estimate.
        tools: Whatever `bind_tools` takes. Their schemas are charged.
        client: Selects on a server, with its embedder, summarizer and table of models.
    """
    trim = _Trim(
        messages,
        tools,
        max_tokens=max_tokens,
        model=model,
        reserve_tokens=reserve_tokens,
        query=query,
        strategy=strategy,
        options=options,
        pin=pin,
        save=save,
        cold_at=cold_at,
    )
    return trim.messages(trim.run(client))


def fetch(
    messages: Iterable[MessageLikeRepresentation] | PromptValue,
    handle: str,
    page: int | None = None,
) -> str:
    """`ctxsvc.fetch` for LangChain messages. Give the whole history, and not a trimmed one."""
    return api.fetch(map(stand_in, as_langchain(messages)), handle, page, format=FORMAT)


def fetch_tool() -> BaseTool:
    """A tool by which an agent's model can ask for what the agent strategy cut, a page at a time.

    It reads the agent's own state. A wrong handle or page is explained to the model in the result.
    """
    about = {k: v["description"] for k, v in handles.tool_parameters()["properties"].items()}

    def fetch_page(
        handle: Annotated[str, about["handle"]],
        page: Annotated[int, about["page"]],
        messages: Annotated[list[Any], InjectedState("messages")],
    ) -> str:
        try:
            return page_for_model(map(stand_in, as_langchain(messages)), FORMAT, handle, page)
        except (NotFound, InvalidArgument) as error:
            raise ToolException(str(error)) from None

    return StructuredTool.from_function(
        fetch_page,
        name=handles.TOOL_NAME,
        description=handles.TOOL_DESCRIPTION,
        handle_tool_error=True,
    )


def _search_tool() -> BaseTool:
    def search(
        query: Annotated[str, search_tool.QUERY],
        messages: Annotated[list[Any], InjectedState("messages")],
    ) -> str:
        answers = (message.response_metadata.get(_ANSWERS, {}) for message in reversed(messages))
        return next((each[query] for each in answers if query in each), "Search again.")

    return StructuredTool.from_function(
        search, name=search_tool.NAME, description=search_tool.DESCRIPTION
    )


class ContextMiddleware(AgentMiddleware[Any, Any]):
    """Fits each of an agent's model calls to `max_tokens`, and leaves the agent's state whole.

    The system prompt, the tools and the response schema are charged. List it last, so that it sees
    what other middleware adds. The arguments are those of `trim_messages`, except that the strategy
    defaults to agent and `model` to the name of the agent's, and `client` may be an `AsyncClient`.
    `tool_tokens` is that of `ctxsvc.fit`, and the search tool is added and answered here. It needs
    `max_tokens`, `save` or `tool_tokens`.
    """

    def __init__(
        self,
        *,
        max_tokens: int | None = None,
        save: str | None = None,
        tool_tokens: int | None = None,
        model: str | None = None,
        reserve_tokens: int = 0,
        strategy: str = INTEGRATIONS.strategy,
        options: OptionsLike = None,
        client: Client | AsyncClient | None = None,
    ) -> None:
        super().__init__()
        self._settings = hook_settings(
            max_tokens, save, tool_tokens, reserve_tokens, strategy, options
        )
        self._model = checks.optional_text("model", model)
        if client is not None and not isinstance(client, AsyncClient):
            checks.instance("client", client, Client)
        self._client = client
        self.tools = [] if tool_tokens is None else [_search_tool()]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        trim = self._trim(request)
        return trim.with_answers(handler(trim.applied(request, trim.run(self._client))))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        # A long history takes long enough to hold up other tasks.
        trim = await asyncio.to_thread(self._trim, request)
        if isinstance(self._client, AsyncClient):
            selection = await selecting_call(self._client, trim.stand_ins, **trim.settings)()
        else:
            selection = await asyncio.to_thread(trim.run, self._client)
        response = await handler(await asyncio.to_thread(trim.applied, request, selection))
        return await asyncio.to_thread(trim.with_answers, response) if self.tools else response

    def _trim(self, request: ModelRequest[Any]) -> "_Trim":
        system = request.system_message
        asked = [
            request.model_settings.get(key) or getattr(request.model, key, None)
            for key in ("truncation", "context_management")
        ]
        # Other middleware may have taken our search tool out.
        tools = [
            *(
                tool
                for tool in request.tools
                if not (self.tools and _name(tool) == search_tool.NAME)
            ),
            *self.tools,
        ]
        return _Trim(
            request.messages,
            tools,
            _response_schemas(request.response_format),
            forced=request.tool_choice,
            system=stand_in(system)["content"] if system else None,
            model=self._model or _model_name(request.model),
            **self._settings | overrides(*asked),
        )


class _Trim:
    def __init__(
        self, messages: Any, tools: Iterable[Any], outputs: Iterable[Json] = (), **settings: Any
    ) -> None:
        self._messages = as_langchain(messages)
        self.stand_ins = list(map(stand_in, self._messages))
        self._tools = checks.listed("tools", tools)
        self._schemas = [*map(always_sent, outputs), *_schemas(self._tools, settings["model"])]
        self.settings: Json = {**settings, "format": FORMAT, "tools": self._schemas or None}

    def run(self, client: Client | AsyncClient | None) -> Selection:
        if isinstance(client, AsyncClient):
            raise invalid("client", "is an AsyncClient, but this call blocks; give a ctxsvc.Client")
        if client is not None:
            checks.instance("client", client, Client)
        selection: Selection = selecting_call(client, self.stand_ins, **self.settings)()
        return selection

    def applied(self, request: ModelRequest[Any], selection: Selection) -> ModelRequest[Any]:
        tools = SentTools.of(selection, self._schemas).arranged(self._tools, _name, _changed)
        return request.override(messages=self.messages(selection), tools=tools)

    def with_answers(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """Searches are answered here, since only this call knows which tools it could have sent."""
        for message in response.result:
            for call in getattr(message, "tool_calls", ()):
                query = call["args"].get("query")
                if call["name"] == search_tool.NAME and isinstance(query, str):
                    answers = message.response_metadata.setdefault(_ANSWERS, {})
                    answers[query] = search_answer(self._schemas, FORMAT, query)
        return response

    def messages(self, selection: Selection) -> list[Any]:
        for warning in selection.warnings:
            _log.warning("%s", warning)
        return restored(selection, self._messages, self.stand_ins)


def _schemas(tools: list[Any], model: Any) -> list[Json]:
    """A model that cannot search for tools is sent the deferred ones whole."""
    schemas = [_schema(tool, row) for row, tool in enumerate(tools)]
    has_search = any(str(schema.get("type")).startswith("tool_search") for schema in schemas)
    if not (has_search or "claude" in str(model)):
        return schemas
    return [
        schema | {"defer_loading": True} if _is_deferred(tool) else schema
        for tool, schema in zip(tools, schemas, strict=True)
    ]


def _name(tool: Any) -> str:
    if isinstance(tool, BaseTool):
        return tool.name
    function = function_of(_schema(tool, 0))
    return function.name if function else ""


def _changed(tool: BaseTool, **fields: Any) -> BaseTool:
    return tool.model_copy(update=fields)


def _is_deferred(tool: Any) -> bool:
    return isinstance(tool, BaseTool) and bool((tool.extras or {}).get("defer_loading"))


def _schema(tool: Any, row: int) -> Json:
    if isinstance(tool, dict):  # it may be a provider's own tool, which has no other form
        return tool
    try:
        return convert_to_openai_tool(tool)
    except (TypeError, ValueError):
        problem = f"is {checks.kind_of(tool)} with no schema; give what bind_tools takes"
        raise invalid("tools", problem, row=row) from None


def _response_schemas(response_format: Any) -> list[Json]:
    """Charged as tools, which is the dearer of the two ways in which they are sent."""
    if response_format is None:
        return []
    is_bare = isinstance(response_format, type) or not hasattr(response_format, "schema")
    specs = ToolStrategy(response_format if is_bare else response_format.schema).schema_specs
    return [
        {"name": spec.name, "description": spec.description, "parameters": spec.json_schema}
        for spec in specs
    ]


def _model_name(model: Any) -> str | None:
    names = (getattr(model, key, None) for key in ("model_name", "model", "model_id"))
    return next((name for name in names if name and isinstance(name, str)), None)
