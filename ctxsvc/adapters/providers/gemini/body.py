"""The body of a Gemini request, as REST or the SDK has it."""

import re
from itertools import groupby
from typing import Any

from ctxsvc.adapters.providers import bodies
from ctxsvc.adapters.providers.bodies import BaseBody, Extras, RequestParts, google_method
from ctxsvc.adapters.providers.gemini.messages import CALL, parts_of, spelled_key
from ctxsvc.adapters.providers.reading import Reading, objects
from ctxsvc.adapters.providers.tool_schemas import GROUPS
from ctxsvc.adapters.providers.values import as_object
from ctxsvc.base import jsontext
from ctxsvc.history.format import Json

_CONFIGS = "generationConfig", "generation_config", "config"
_CONTENT = re.compile(rb'\{\s*"(?:role|parts)"')  # as JSON text, which then need not be parsed
_SCHEMA = "responseSchema", "response_schema"  # a responseJsonSchema is not billed


class GeminiBody(BaseBody):
    list_key = "contents"
    system_keys = ("systemInstruction", "system_instruction")
    billed_keys = _SCHEMA
    output_cap_keys = ("maxOutputTokens", "max_output_tokens")

    @staticmethod
    def owns_path(path: list[str]) -> bool:
        return google_method(path)[1] in ("generateContent", "streamGenerateContent")

    @staticmethod
    def model_in_path(path: list[str]) -> str | None:
        return google_method(path)[0]

    @staticmethod
    def owns_system(system: Any) -> bool:
        return isinstance(system, dict)

    @staticmethod
    def tool(name: str, description: str, parameters: Json) -> Json:
        declared = {"name": name, "description": description, "parameters": parameters}
        return {"functionDeclarations": [declared]}

    @staticmethod
    def tool_items(tools: Any) -> list[Json]:
        items: list[Json] = []
        for tool in objects("tools", _listed(tools) or None):
            items += filter(None, [bodies.given(tool, [key for key in tool if key not in GROUPS])])
            items += [each for key in GROUPS for each in objects("tools", tool.get(key))]
        return items

    @staticmethod
    def tools_of(items: list[Json], like: Any) -> Any:
        key = next((key for tool in _listed(like) for key in GROUPS if tool.get(key)), GROUPS[0])
        declared = [item for item in items if "name" in item]
        return [*(item for item in items if "name" not in item), {key: declared}]

    @classmethod
    def with_tools(cls, body: Json, tools: Any) -> Json:
        for key in reversed(_CONFIGS):
            if (config := bodies.object_at(body, key)).get("tools") is not None:
                return {**body, key: {**config, "tools": tools}}
        return super().with_tools(body, tools)

    @classmethod
    def tool_choice(cls, body: Json) -> Any:
        return bodies.first_given(cls._fields(body), ("toolConfig", "tool_config"))

    @classmethod
    def split(cls, body: Json) -> RequestParts:
        return super().split(cls._fields(body))

    @classmethod
    def _fields(cls, body: Json) -> Json:
        """The SDK keeps in `config` what REST has at the top and in `generationConfig`."""
        fields = dict(body)
        for key in _CONFIGS:
            config = bodies.object_at(body, key)
            fields |= bodies.given(config, config.keys() - {cls.list_key})
        return fields

    @classmethod
    def messages_of(cls, body: Json) -> list[Any]:
        """The SDK also takes one content alone, and bare texts or parts in place of contents."""
        contents = body.get("contents")
        if not isinstance(contents, list):
            is_several = contents is None or isinstance(contents, tuple)
            contents = super().messages_of(body) if is_several else [contents]
        roles = [_role_of_bare_part(item, row) for row, item in enumerate(contents)]
        if not any(roles):
            return contents
        contents = [jsontext.loads(item) if type(item) is bytes else item for item in contents]
        messages: list[Any] = []
        for role, run in groupby(zip(roles, contents, strict=True), key=lambda pair: pair[0]):
            items = [{"text": item} if isinstance(item, str) else item for _, item in run]
            messages += [{"role": role, "parts": items}] if role else items
        return messages

    @staticmethod
    def continues(body: Json) -> bool:
        return bool(body.get("cachedContent") or body.get("cached_content"))

    def read_extras(self, extras: Json) -> Extras:
        return Extras(output={"schema": bodies.first_given(extras, _SCHEMA)})

    def request_tokens(self, system: Any, tools: Any, extras: Json | None = None) -> int:
        return super().request_tokens(system, _listed(tools), extras)

    def read_system(self, reading: Reading, system: Any) -> None:
        for part in parts_of(_as_content(system)):
            self.read_block(reading, part)

    def with_system_text(self, system: Any, text: str) -> Any:
        content = _as_content(system or [])
        return {**content, "parts": [*parts_of(content), {"text": text}]}


def _listed(tools: Any) -> Any:
    """The API takes one tool in place of a list."""
    return [tools] if tools and isinstance(tools, dict) else tools


def _role_of_bare_part(item: Any, row: int) -> str | None:
    """None for a whole content."""
    if isinstance(item, str):
        return "user"
    if hasattr(item, "parts") or (type(item) is bytes and _CONTENT.match(item)):
        return None
    part = item if isinstance(item, dict) else as_object(item, row)
    if "parts" in part or "role" in part:
        return None
    return "model" if spelled_key(part, CALL) else "user"


def _as_content(system: Any) -> Json:
    return system if isinstance(system, dict) and "parts" in system else {"parts": system}
