"""The deferred tools that a search has loaded, however a provider or a framework spells that."""

from collections.abc import Iterator
from typing import Any

from ctxsvc.adapters.providers.reading import string

_TYPES = ("tool_reference", "tool-reference")
_NAME_KEYS = ("tool_name", "toolName", "name")


def referenced_tools(value: Any) -> Iterator[str]:
    """Claude writes out a deferred tool wherever a block refers to it."""
    if isinstance(value, dict) and value.get("type") in _TYPES:
        yield from [string(value, key) for key in _NAME_KEYS if value.get(key)][:1]
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from referenced_tools(inner)


def listed_tools(tools: object) -> Iterator[str]:
    """Those that OpenAI's search found, as a call may give them.

    A deferred tool that is in no namespace is called in its own.
    """
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict) and (name := string(tool, "name")):
            members = tool.get("tools")
            for inner in members if isinstance(members, list) else [tool]:
                if isinstance(inner, dict):
                    yield from (string(inner, "name"), f"{name}.{string(inner, 'name')}")
