"""The cost of tools and output schemas, which each family of models has rewritten in its own way.

| Style | Models | A tool is written as |
|---|---|---|
| json | Claude | JSON, with a space after each comma and colon |
| typescript | OpenAI's | a type declaration |
| declarations | Gemini 2.5 and later | JSON with bare keys |
| words | earlier Gemini | only its names and values, as far as the bill shows |
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from ctxsvc.adapters.models.table import Model
from ctxsvc.adapters.providers import typescript
from ctxsvc.adapters.providers.reading import json_text, member, objects, string
from ctxsvc.history.format import Json

_PARAMETERS = (
    *("parameters", "input_schema", "inputSchema"),
    *("parametersJsonSchema", "parameters_json_schema"),
)
_FUNCTIONS = ("", "function", "custom")
GROUPS = ("functionDeclarations", "function_declarations")
# A cache breakpoint is among these, since moving one must not move a cut.
_NOT_SHOWN = frozenset(
    {"type", "name", "description", "strict", "defer_loading", "cache_control", *_PARAMETERS}
)
_DEFINITIONS = ("$defs", "definitions")
_NAMED_SCHEMAS = ("properties", *_DEFINITIONS)
_REFERENCE = re.compile(r'"\$ref":"#/(?:\$defs|definitions)/([^"]*)"')
_QUOTED_KEY = re.compile(r'(?<=[{,])"([\w$]+)":')
_NESTED_OBJECT = 12  # what Gemini bills for one beyond its text
_CLIENT_SEARCH = 10  # a search that the caller runs has no prompt but its own description
_UNROLLED = 4  # Gemini writes a definition that refers to itself several levels deep


class Function(NamedTuple):
    name: str
    description: str
    parameters: Json
    rest: Json  # such as examples, or a grammar


def tool_tokens(model: Model, tools: list[Json], loaded: Collection[str] | None) -> int:
    """With the prompt that comes with any tools. `loaded` names deferred ones; None is all."""
    tokens, functions, defers = model.tool_prompt_tokens, [], False
    count = model.tokenizer.count
    if loaded is not None and model.framing.style == "typescript":
        tokens += _search_listing_tokens(tools, count)
    for tool in _ungrouped(tools):
        fields = _fields(tool)
        name, kind = string(fields, "name"), string(tool, "type")
        defers |= _is_deferred(tool)
        if _is_deferred(tool) and loaded is not None and name not in loaded:
            continue
        if kind not in (*_FUNCTIONS, "namespace"):
            tokens += count(string(tool, "description") + string(tool, "parameters"))
            tokens += _CLIENT_SEARCH if _is_run_by_client(tool) else model.builtin_tool_tokens(kind)
        else:
            functions.append(_function(fields))
    tokens += _STYLES[model.framing.style](functions, count) + model.framing.tool * len(functions)
    tokens += sum(count(json_text(function.rest)) for function in functions if function.rest)
    return tokens + (model.framing.deferred_tools if defers else 0)


def function_of(tool: Json) -> Function | None:
    """None for a group of tools, and for one that the provider defines."""
    fields = _fields(tool)
    return _function(fields) if string(tool, "type") in _FUNCTIONS and fields.get("name") else None


def has_deferral_set(tool: Json) -> bool:
    return any(each.get("defer_loading") is not None for each in (tool, _fields(tool)))


def _function(fields: Json) -> Function:
    parameters = next(filter(None, (member(fields, key) for key in _PARAMETERS)), {})
    rest = {key: v for key, v in fields.items() if key not in _NOT_SHOWN and v is not None}
    return Function(string(fields, "name"), string(fields, "description"), parameters, rest)


def _fields(tool: Json) -> Json:
    return member(tool, "function") or member(tool, "custom") or tool


def _is_deferred(tool: Json) -> bool:
    return bool(tool.get("defer_loading") or _fields(tool).get("defer_loading"))


def _is_run_by_client(tool: Json) -> bool:
    return tool.get("type") == "tool_search" and tool.get("execution") == "client"


def _search_listing_tokens(tools: list[Json], count: Callable[[str], int]) -> int:
    """OpenAI's own search shows the name and description of each deferred tool in no namespace."""
    if any(map(_is_run_by_client, tools)):
        return 0
    listed = [_fields(tool) for tool in tools if _is_deferred(tool)]
    return sum(
        count(f"- {string(fields, 'name')}: {string(fields, 'description')}\n") for fields in listed
    )


def schema_tokens(model: Model, output: Json) -> int:
    """`output` has a `schema`, and may have a `name` and a `description`."""
    count, schema = model.tokenizer.count, output.get("schema")
    heading = count(string(output, "name")) + count(string(output, "description"))
    if model.framing.style == "typescript":
        # These two are enforced as the model writes, and are not shown to it.
        tokens = count(json_text(_without(schema, ("required", "additionalProperties"))))
    elif model.framing.style == "json":
        tokens = count(_spaced(schema))
    else:
        tokens = count(" ".join(_words(schema)))
    return model.framing.schema + heading + tokens


def _ungrouped(tools: list[Json]) -> Iterator[Json]:
    for tool in tools:
        groups = ("tools",) if tool.get("type") == "namespace" else GROUPS
        if rest := {key: v for key, v in tool.items() if key not in groups and v is not None}:
            yield rest
        for key in groups:
            yield from objects("tools", tool.get(key))


def _json(functions: list[Function], count: Callable[[str], int]) -> int:
    return sum(
        count(_spaced({"description": description, "name": name, "parameters": parameters}))
        for name, description, parameters, _ in functions
    )


def _typescript(functions: list[Function], count: Callable[[str], int]) -> int:
    declared = "".join(typescript.declaration(*function[:3]) for function in functions)
    return count(typescript.OPENING + declared + typescript.CLOSING) + sum(
        uses * count(typescript.commented_type(definition))
        for function in functions
        for definition, uses, _ in _definitions(function.parameters)
    )


def _declarations(functions: list[Function], count: Callable[[str], int]) -> int:
    def written(schema: Any, is_root: bool = False) -> int:
        shown = json_text(_without(schema, ("additionalProperties", "$ref", *_DEFINITIONS)))
        nested = shown.count('"properties":') - (is_root and "properties" in schema)
        return count(_QUOTED_KEY.sub(r"\1:", shown)) + _NESTED_OBJECT * nested

    tokens = 0
    for name, description, parameters, _ in functions:
        tokens += count(f'declaration:{name}{{description:"{description}"')
        if parameters.get("properties") != {} or member(parameters, "additionalProperties"):
            tokens += count(",parameters:") + written(parameters, is_root=True)
        for definition, uses, is_recursive in _definitions(parameters):
            tokens += written(definition) * uses * (_UNROLLED if is_recursive else 1)
    return tokens


def _only_words(functions: list[Function], count: Callable[[str], int]) -> int:
    return sum(count(" ".join(_words(list(function[:3])))) for function in functions)


_STYLES = {
    "json": _json,
    "typescript": _typescript,
    "declarations": _declarations,
    "words": _only_words,
}


def _definitions(schema: Json) -> Iterator[tuple[Any, int, bool]]:
    """Each is written out wherever it is used. With it come its uses, and whether it has one."""
    definitions = {name: v for key in _DEFINITIONS for name, v in member(schema, key).items()}
    uses = Counter(_REFERENCE.findall(json_text(schema)) if definitions else ())
    for name, definition in definitions.items():
        yield definition, max(1, uses[name]), name in _REFERENCE.findall(json_text(definition))


def _spaced(value: Any) -> str:
    json_text(value)  # It refuses by name what cannot be written.
    return json.dumps(value, ensure_ascii=False)


def _without(schema: Any, keywords: Collection[str]) -> Any:
    """A property may have a keyword's name, and `additionalProperties` may hold a schema."""
    if isinstance(schema, list):
        return [_without(item, keywords) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict) and key not in keywords:
            kept[key] = {name: _without(each, keywords) for name, each in value.items()}
        elif key not in keywords or (key == "additionalProperties" and isinstance(value, dict)):
            kept[key] = _without(value, keywords)
    return kept


def _words(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from member(schema, "properties")
        schema = list(schema.values())
    if isinstance(schema, list):
        for item in schema:
            yield from _words(item)
    elif schema:
        yield json_text(schema)
