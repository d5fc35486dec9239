"""`tool_tokens` for frameworks. Their tools include our search tool, so `fit` defers none."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from ctxsvc import api
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.adapters.providers.tool_schemas import function_of
from ctxsvc.history.format import Json
from ctxsvc.history.selection import Fitted, Selection
from ctxsvc.tools import search_tool

T = TypeVar("T")


class SentTools(NamedTuple):
    places: dict[str, int]  # by name
    left_out: set[str]
    search_description: str = search_tool.DESCRIPTION

    @classmethod
    def of(cls, selection: Selection, schemas: list[Json]) -> "SentTools":
        if not isinstance(selection, Fitted):
            return cls({}, set())
        if selection.body["tools"] == schemas:
            return cls({}, {search_tool.NAME})  # there is nothing to search for
        sent = _descriptions(selection.body["tools"])
        places = {name: place for place, name in enumerate(sent)}
        return cls(places, _descriptions(schemas).keys() - sent, sent[search_tool.NAME])

    def arranged(
        self, tools: Iterable[T], name_of: Callable[[T], str], described: Callable[..., T]
    ) -> list[T]:
        """Those of a framework's own tools that are sent. `described` copies one, with a change."""
        kept = [
            described(tool, description=self.search_description)
            if name_of(tool) == search_tool.NAME
            else tool
            for tool in tools
            if name_of(tool) not in self.left_out
        ]
        return sorted(kept, key=lambda tool: self.places.get(name_of(tool), -1))


def _descriptions(schemas: list[Json]) -> dict[str, str]:
    return {each.name: each.description for each in filter(None, map(function_of, schemas))}


def always_sent(schema: Json) -> Json:
    return {"defer_loading": False, **schema}


def search_answer(schemas: list[Json], format: str, query: str) -> str:
    return api.search_tools({FORMATS[format].list_key: [], "tools": schemas}, query, format=format)
