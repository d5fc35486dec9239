"""The cost of tool schemas on OpenAI models, which see them rewritten rather than as JSON."""

from collections.abc import Callable

from ctxsvc.adapters.formats.reading import json_text, member, string
from ctxsvc.history.format import Json

_FUNCTION, _PROPERTY_LIST, _PROPERTY, _ENUM_ITEM, _ENUM, _END = 7, 3, 3, 3, -3, 12


def openai_tool_tokens(tools: list[Json], count: Callable[[str], int]) -> int:
    """OpenAI's published rule covers flat schemas. Whatever it leaves out is charged as JSON."""

    def rest(holder: Json, *covered: str) -> int:
        left = {key: value for key, value in holder.items() if key not in covered}
        return count(json_text(left)) if left else 0

    total = _END
    for tool in tools:
        function = member(tool, "function") or tool
        total += _FUNCTION + count(f"{string(function, 'name')}:{_description(function)}")
        total += rest(function, "type", "name", "description", "parameters", "strict")
        parameters = member(function, "parameters")
        total += rest(parameters, "type", "properties", "required", "additionalProperties")
        properties = member(parameters, "properties")
        total += _PROPERTY_LIST if properties else 0
        for key in properties:
            schema = member(properties, key)
            total += _PROPERTY + count(f"{key}:{string(schema, 'type')}:{_description(schema)}")
            total += rest(schema, "type", "description", "enum")
            if isinstance(items := schema.get("enum"), list) and items:
                total += _ENUM + sum(_ENUM_ITEM + count(json_text(item)) for item in items)
    return total


def _description(holder: Json) -> str:
    return string(holder, "description").removesuffix(".")
