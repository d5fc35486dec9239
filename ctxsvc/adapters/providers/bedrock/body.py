"""The body of a Converse request."""

from collections.abc import Iterator
from typing import Any

from ctxsvc.adapters.providers import bodies
from ctxsvc.adapters.providers.anthropic.body import AnthropicBody
from ctxsvc.adapters.providers.bedrock.messages import are_blocks, union_key
from ctxsvc.adapters.providers.bodies import BaseBody, Extras, RequestParts
from ctxsvc.adapters.providers.breakpoints import Marking
from ctxsvc.adapters.providers.reading import json_text, member, objects, string
from ctxsvc.base import jsontext
from ctxsvc.base.limits import Limits
from ctxsvc.history.format import Json


class CachePoint(Marking):
    """A breakpoint is a block of its own."""

    key = "cachePoint"
    _BLOCKS = ("text", "image", "toolUse", "toolResult")

    def marked(self, message: Json, earlier: Iterator[Json]) -> Json | None:
        blocks = message.get("content")
        if not (isinstance(blocks, list) and blocks and isinstance(blocks[-1], dict)):
            return None
        if blocks[-1].keys().isdisjoint(self._BLOCKS):
            return None
        return {**message, "content": [*blocks, {self.key: {"type": "default"}}]}


class BedrockBody(BaseBody):
    own_keys = ("modelId", "inferenceConfig", "toolConfig", "additionalModelRequestFields")

    @staticmethod
    def owns_tool(tool: Json) -> bool:
        return union_key(tool) in ("toolSpec", "systemTool")

    @staticmethod
    def owns_system(system: Any) -> bool:
        return are_blocks(system)

    @staticmethod
    def tool(name: str, description: str, parameters: Json) -> Json:
        spec = {"name": name, "description": description, "inputSchema": {"json": parameters}}
        return {"toolSpec": spec}

    @staticmethod
    def plain_tool(item: Json) -> Json:
        if union_key(item) == "systemTool":
            return {"type": string(member(item, "systemTool"), "name")}
        if spec := member(item, "toolSpec"):
            return {**spec, "inputSchema": member(spec, "inputSchema").get("json")}
        return item

    @classmethod
    def with_tools(cls, body: Json, tools: Any) -> Json:
        return {**body, "toolConfig": {**bodies.object_at(body, "toolConfig"), "tools": tools}}

    @classmethod
    def tool_choice(cls, body: Json) -> Any:
        return bodies.object_at(body, "toolConfig").get("toolChoice")

    @classmethod
    def split(cls, body: Json) -> RequestParts:
        tool_config = bodies.object_at(body, "toolConfig")
        extras = bodies.given(body, ("outputConfig", "additionalModelRequestFields"))
        return RequestParts(
            cls.messages_of(body),
            body.get("system"),
            tool_config.get("tools"),
            extras | bodies.given(tool_config, ("toolChoice",)) or None,
            bodies.model_of(body, "modelId"),
            bodies.output_cap_of(bodies.object_at(body, "inferenceConfig"), ("maxTokens",)),
            provider_may_drop=cls.provider_may_drop(body),
        )

    @staticmethod
    def provider_may_drop(body: Json) -> bool:
        return AnthropicBody.provider_may_drop(member(body, "additionalModelRequestFields"))

    def marking(self) -> Marking | None:
        return CachePoint() if self.model.cache_points else None  # other models refuse one

    def read_extras(self, extras: Json) -> Extras:
        native = member(extras, "additionalModelRequestFields")
        output = _output_schema(extras) or member(member(native, "output_config"), "format")
        thinking = member(native, "thinking") or member(native, "reasoning_config")
        return Extras(
            # Most families are held to a schema as they write, and are never shown it.
            output=output if self.model.framing.schema else None,
            forces_tool=union_key(extras.get("toolChoice")) in ("any", "tool"),
            thinks=thinking.get("type") not in (None, "disabled"),
            tools=objects("additionalModelRequestFields.tools", native.get("tools")),
        )

    def request_tokens(self, system: Any, tools: Any, extras: Json | None = None) -> int:
        if isinstance(tools, dict) and "tools" in tools:  # the whole toolConfig
            tools, extras = tools["tools"], bodies.given(tools, ("toolChoice",)) | (extras or {})
        listed = [
            tool for tool in objects("tools", tools or None) if union_key(tool) != "cachePoint"
        ]
        return super().request_tokens(system, list(map(self.plain_tool, listed)), extras)

    def with_system_text(self, system: Any, text: str) -> Any:
        blocks = [{"text": system}] if system and isinstance(system, str) else system or []
        return [*blocks, {"text": text}]


def _output_schema(extras: Json) -> Json:
    """Converse takes the schema as text."""
    structure = member(member(member(extras, "outputConfig"), "textFormat"), "structure")
    if not (output := member(structure, "jsonSchema")):
        return {}
    text = json_text(output.get("schema")).encode(errors="replace")
    return {"schema": jsontext.parse("outputConfig.textFormat.schema", text, Limits())}
