"""The tool by which a model finds those that it was not sent."""

import json
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from ctxsvc.tools.catalog import Tool, ToolCatalog

NAME = "search_more_tools"
DESCRIPTION = (
    "Only some of your tools are listed. This searches them all and loads the best matches, which "
    "you can then call. Use it before you conclude that you have no tool for a step."
)
QUERY = "What the tool should do, in a few keywords, or its name."

_MOST_FOUND = 5
_FLOOR = 0.3  # of the best score
_SUMMARY_CHARACTERS = 160
_NAME = re.compile(r"[\w.:/-]+")
_NOTHING = "No tool matches. Try other keywords."


def parameters() -> dict[str, Any]:
    query = {"type": "string", "description": QUERY}
    return {"type": "object", "properties": {"query": query}, "required": ["query"]}


def description_naming(tools: Iterable[Tool]) -> str:
    return f"{DESCRIPTION} The tools are: {', '.join(tool.name for tool in tools)}."


def found(catalog: ToolCatalog, query: str) -> list[Tool]:
    """It takes no notice of what is loaded, so that a call gives the same tools when replayed."""
    named = [catalog.by_name[name] for name in _NAME.findall(query) if name in catalog.by_name]
    return list(dict.fromkeys([*named, *catalog.ranked(query, _FLOOR, _MOST_FOUND)]))[:_MOST_FOUND]


def found_by_call(catalog: ToolCatalog, arguments: str) -> list[Tool]:
    try:
        query = json.loads(arguments)["query"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []
    return found(catalog, query) if isinstance(query, str) else []


def answer(catalog: ToolCatalog, query: str) -> str:
    lines = [
        f"- {tool.name}: {_summary(tool)}".removesuffix(": ") for tool in found(catalog, query)
    ]
    return (
        "\n".join(["These tools are loaded, and you can call them:", *lines]) if lines else _NOTHING
    )


def _summary(tool: Tool) -> str:
    opening = tool.description[: 2 * _SUMMARY_CHARACTERS]
    return textwrap.shorten(opening, _SUMMARY_CHARACTERS, placeholder=" …")
