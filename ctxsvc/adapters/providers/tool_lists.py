"""A request's tools, taken apart so that some can be left out or deferred."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ctxsvc.adapters.providers.bodies import BaseBody
from ctxsvc.adapters.providers.tool_schemas import Function, function_of, has_deferral_set
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.inline import leave_loop
from ctxsvc.base.once import once
from ctxsvc.history import handles
from ctxsvc.history.format import Json
from ctxsvc.tools import search_tool
from ctxsvc.tools.catalog import Tool, ToolCatalog

_MARK = "cache_control"
_POINT = "cachePoint"


class ProviderTools:
    """`cached` gives the catalog that it holds for these tools, or else makes it."""

    def __init__(
        self,
        format: BaseBody,
        tools: Any,
        choice: Any,
        cached: Callable[[Callable[[], ToolCatalog]], ToolCatalog],
    ) -> None:
        self.forced = list(_strings(choice))
        self._format, self._given, self._cached = format, tools, cached
        self._fixed: list[Json] = []
        self._optional: list[tuple[Json, Function]] = []
        self._has_our_search = False
        items = format.tool_items(tools)
        self._marks = [item[_MARK] for item in items if item.get(_MARK)]
        self._points = [item for item in items if _POINT in item]
        for item in items:
            function = function_of(format.plain_tool(item))
            if function and function.name == search_tool.NAME:
                self._has_our_search = True
            elif function and function.name != handles.TOOL_NAME and not has_deferral_set(item):
                self._optional.append((item, function))
            elif _POINT not in item:
                self._fixed.append(item)

    @once
    def catalog(self) -> ToolCatalog:
        return self._cached(self._new_catalog)

    def _new_catalog(self) -> ToolCatalog:
        leave_loop()
        sample = self._our_search("")
        shared = 2 * self._tokens([sample]) - self._tokens([sample, sample])
        tools = []
        for row, (item, function) in enumerate(self._optional):
            checkpoint()
            tokens = self._tokens([item]) - shared + 1  # for rounding, and for where two meet
            tools.append(Tool(row, function.name, function.description, tokens))
        return ToolCatalog(tools, [function.parameters for _, function in self._optional])

    @once
    def _provider_search(self) -> list[Json] | None:
        return self._format.provider_search(self._fixed)

    @property
    def can_defer(self) -> bool:
        """A caller who lists our search tool has chosen to answer searches."""
        return self._provider_search is not None and not self._has_our_search

    @property
    def listing_tokens(self) -> int:
        deferred = [_deferred(item) for item, _ in self._optional]
        return self._tokens(deferred) - self._tokens(deferred[:1])

    def written(self, sent: Sequence[Tool], search: str | None) -> Any:
        searches = (self._provider_search or []) if search is None else [self._our_search(search)]
        items = [*self._fixed, *searches, *(self._optional[tool.row][0] for tool in sent)]
        if self._marks:
            items = _marked_at_the_end(items, self._marks[-1])
        if search is None:
            rows = {tool.row for tool in sent}
            items += [
                _deferred(item) for row, (item, _) in enumerate(self._optional) if row not in rows
            ]
        return self._format.tools_of([*items, *self._points[-1:]], like=self._given)

    def _our_search(self, description: str) -> Json:
        format = self._format
        tool = format.tool(search_tool.NAME, description, search_tool.parameters())
        return format.tool_items([tool])[0]

    def _tokens(self, items: list[Json]) -> int:
        return self._format.request_tokens(None, self._format.tools_of(items, like=[]))


def _unmarked(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != _MARK} if _MARK in item else item


def _deferred(item: Json) -> Json:
    return {**_unmarked(item), "defer_loading": True}


def _marked_at_the_end(items: list[Json], mark: Any) -> list[Json]:
    """The caller's cache breakpoint moves to the last tool that is shown."""
    items = list(map(_unmarked, items))
    last = max(place for place, item in enumerate(items) if not item.get("defer_loading"))
    items[last] = {**items[last], _MARK: mark}
    return items


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
