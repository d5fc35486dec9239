"""Puts the tools on an MCP server, over this process's own service or a ctxsvc server."""

import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from ctxsvc.adapters.stores import open_store
from ctxsvc.errors import Error
from ctxsvc.mcp.results import clipped, quoted
from ctxsvc.mcp.sources import Cards, Prompts
from ctxsvc.mcp.tools import MemoryTools, PromptTools, SessionTools
from ctxsvc.server.config import Config
from ctxsvc.server.startup import build_service
from ctxsvc.server.tokens import OPEN_ACCESS
from ctxsvc.service.call import Call

_ABOUT_PROMPTS = (
    "The user keeps rules and guides for their work here. Before you start a task, call "
    "find_prompts with their request, and follow what it gives."
)
_ABOUT_MEMORY = (
    "Memories last between conversations. Call search_memory when a task may depend on the user's "
    "preferences or on past decisions, and remember when you learn one."
)


@asynccontextmanager
async def own_service(config: Config) -> AsyncIterator[Call]:
    """As the tenant of a server with no tokens, so that one on the same store has the cards too."""
    async with AsyncExitStack() as stack:
        store = await open_store(config.store_url)
        stack.push_async_callback(store.close)
        service = build_service(config, store, time.time)
        stack.push_async_callback(service.close)
        yield Call(service.tenant(OPEN_ACCESS.tenant), can_write=True)


class _Server(MCPServer):
    async def call_tool(self, name: str, arguments: dict[str, Any], *more: Any, **rest: Any) -> Any:
        """The SDK would ignore a misnamed argument, and refuse the null that means "not given"."""
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := sorted(arguments.keys() - known)):
                problem = f"{name} has no argument {quoted(unknown[0])}"
                raise ToolError(f"{problem}; it takes {', '.join(known)}")
        given = {key: value for key, value in arguments.items() if value is not None}
        return await super().call_tool(name, given, *more, **rest)


def mcp_server(
    prompts: Prompts | None, cards: Cards, byte_budget: int, past: SessionTools | None = None
) -> MCPServer:
    instructions = _ABOUT_MEMORY if prompts is None else f"{_ABOUT_PROMPTS} {_ABOUT_MEMORY}"
    server = _Server("ctxsvc", instructions=instructions, log_level="WARNING")
    if prompts is not None:
        prompt_tools = PromptTools(prompts, byte_budget)
        _add(server, prompt_tools.find_prompts)
        _add(server, prompt_tools.read_prompt)
    memory_tools = MemoryTools(cards)
    _add(server, memory_tools.remember, writes=True)
    _add(server, memory_tools.search_memory)
    _add(server, memory_tools.forget, writes=True, destroys=True)
    if past is not None:
        _add(server, past.search_sessions)
    return server


def _add(
    server: MCPServer,
    tool: Callable[..., Awaitable[str]],
    *,
    writes: bool = False,
    destroys: bool = False,
) -> None:
    @functools.wraps(tool)
    async def explaining(**arguments: Any) -> str:
        try:
            return await tool(**arguments)
        except Error as error:  # the SDK hides the text of any but its own
            raise ToolError(clipped(str(error))) from None

    server.add_tool(
        explaining,
        description=" ".join((tool.__doc__ or "").split()),
        annotations=ToolAnnotations(
            read_only_hint=not writes,
            destructive_hint=destroys,
            idempotent_hint=True,
            open_world_hint=False,
        ),
        structured_output=False,  # which would send the text twice
    )
