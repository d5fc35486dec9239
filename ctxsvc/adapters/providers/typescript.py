"""Tools as OpenAI's models read them: TypeScript declarations, in a namespace."""

from typing import Any

from ctxsvc.adapters.providers.reading import json_text, member, string
from ctxsvc.history.format import Json

OPENING = "# Tools\n\n## functions\n\nnamespace functions {\n\n"
CLOSING = "} // namespace functions"

_UNIONS = ("anyOf", "oneOf", "allOf")
# Any other keyword, such as a default or a bound, is taken to be written in a comment.
_IN_THE_TYPE = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "enum", "const", *_UNIONS}
    | {"title", "description", "$ref", "$defs", "definitions", "$schema"}
)


def declaration(name: str, description: str, parameters: Json) -> str:
    takes_any = parameters.get("properties") or any(key in parameters for key in ("$ref", *_UNIONS))
    argument = f"_: {commented_type(parameters)}" if takes_any else ""
    return f"{_comment(description)}type {name} = ({argument}) => any;\n\n"


def commented_type(schema: Any) -> str:
    return _comments(schema) + _type(schema)


def _comment(text: str) -> str:
    return "".join(f"// {line.strip()}\n" for line in text.splitlines() if line.strip())


def _comments(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    title = f"// {string(schema, 'title')}\n//\n" if schema.get("title") else ""
    others = [f"// {key}: {json_text(v)}\n" for key, v in schema.items() if key not in _IN_THE_TYPE]
    return title + _comment(string(schema, "description")) + "".join(others)


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any" if schema in (None, True) else json_text(schema)
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(values, list):
        return " | ".join(f'"{v}"' if isinstance(v, str) else json_text(v) for v in values)
    kind = schema.get("type")
    kinds = kind if isinstance(kind, list) else [kind]
    choices = [json_text(kind) for kind in kinds if kind not in ("object", "array", None)]
    if member(schema, "properties"):
        choices.append(_object(schema))
    elif "object" in kinds:
        choices.append("object")
    if "array" in kinds or "items" in schema:
        items = schema.get("items")
        choices.append(f"{_union(items if isinstance(items, list) else [items])}[]")
    choices += [_union(schema[key]) for key in _UNIONS if isinstance(schema.get(key), list)]
    if others := member(schema, "additionalProperties"):
        choices.append(commented_type(others))
    return " | ".join(choices) or "any"


def _union(schemas: list[Any]) -> str:
    return " | ".join(map(commented_type, schemas))


def _object(schema: Json) -> str:
    listed = schema.get("required")
    required = set(map(json_text, listed)) if isinstance(listed, list) else set()
    lines = [
        f"{_comments(value)}{key}{'' if key in required else '?'}: {_type(value)},\n"
        for key, value in schema["properties"].items()
    ]
    return "{\n" + "".join(lines) + "}"
