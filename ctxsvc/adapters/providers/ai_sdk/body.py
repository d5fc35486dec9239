"""The body of a call to the AI SDK."""

from typing import Any

from ctxsvc.adapters.providers import bodies
from ctxsvc.adapters.providers.ai_sdk import parts as parts
from ctxsvc.adapters.providers.ai_sdk.breakpoints import ANTHROPIC, BEDROCK, ProviderOptions
from ctxsvc.adapters.providers.anthropic.body import AnthropicBody
from ctxsvc.adapters.providers.bodies import BaseBody, Extras
from ctxsvc.adapters.providers.breakpoints import Marking
from ctxsvc.adapters.providers.reading import Reading, member, objects, string
from ctxsvc.history.format import Json


class AiSdkBody(BaseBody):
    own_keys = ("maxOutputTokens", "maxTokens", "providerOptions", "toolChoice", "activeTools")
    system_keys = ("instructions", "system")
    billed_keys = ("toolChoice", "providerOptions", "responseFormat", "schema")
    output_cap_keys = ("maxOutputTokens", "maxTokens")

    @staticmethod
    def owns_tool(tool: Json) -> bool:
        return tool.get("type") == "function" and "inputSchema" in tool

    @staticmethod
    def owns_system(system: Any) -> bool:
        first = system[0] if isinstance(system, list) and system else system
        return isinstance(first, dict) and "role" in first and "content" in first

    @staticmethod
    def tool(name: str, description: str, parameters: Json) -> Json:
        fields = {"name": name, "description": description, "inputSchema": parameters}
        return {"type": "function", **fields}

    @staticmethod
    def plain_tool(item: Json) -> Json:
        """Without what only the SDK reads."""
        if item.get("type") in ("provider", "provider-defined"):
            return {"type": string(item, "id").rpartition(".")[2]}
        schema = member(item, "inputSchema") or member(item, "parameters")
        shown = bodies.given(item, ("name", "description", "inputExamples"))
        return {**shown, "parameters": member(schema, "jsonSchema") or schema} if shown else item

    @staticmethod
    def tool_items(tools: Any) -> list[Json]:
        if not isinstance(tools, dict):
            return objects("tools", tools or None)
        listed = objects("tools", list(tools.values()))  # a ToolSet, which has them by name
        return [{**tool, "name": name} for name, tool in zip(tools, listed, strict=True)]

    @staticmethod
    def tools_of(items: list[Json], like: Any) -> Any:
        if not isinstance(like, dict):
            return items
        return {
            item["name"]: {key: value for key, value in item.items() if key != "name"}
            for item in items
        }

    @classmethod
    def tool_choice(cls, body: Json) -> Any:
        return bodies.given(body, ("toolChoice", "activeTools"))

    @staticmethod
    def provider_may_drop(body: Json) -> bool:
        """Anthropic's rule also takes OpenAI's list for a request to drop."""
        asked = {"context_management": parts.option(body, "contextManagement")}
        return parts.option(body, "truncation") == "auto" or AnthropicBody.provider_may_drop(asked)

    def marking(self) -> Marking | None:
        if self.model.format != "anthropic":
            return None
        # Bedrock has a provider of the SDK's for each of its two APIs, and they share model ids.
        on_bedrock = self.model.cache_points and "anthropic." in (self._model_name or "")
        return ProviderOptions(ANTHROPIC | BEDROCK if on_bedrock else ANTHROPIC)

    def read_extras(self, extras: Json) -> Extras:
        output = member(extras, "responseFormat") if "responseFormat" in extras else extras
        thinking = parts.option(extras, "thinking") or parts.option(extras, "reasoningConfig")
        choice = extras.get("toolChoice")
        kind = choice.get("type") if isinstance(choice, dict) else choice
        return Extras(
            output=output if output.get("schema") else None,
            forces_tool=kind in ("required", "tool"),
            thinks=isinstance(thinking, dict) and thinking.get("type") not in (None, "disabled"),
        )

    def request_tokens(self, system: Any, tools: Any, extras: Json | None = None) -> int:
        plain = list(map(self.plain_tool, self.tool_items(tools)))
        return super().request_tokens(system, plain, extras)

    def read_system(self, reading: Reading, system: Any) -> None:
        if isinstance(system, str):
            reading.text(system)
        else:
            for message in objects("system", [system] if isinstance(system, dict) else system):
                self.read_content(reading, message.get("content", [message]), "system")

    def with_system_text(self, system: Any, text: str) -> Any:
        if not system or isinstance(system, str):
            return super().with_system_text(system or None, text)
        messages = system if isinstance(system, list) else [system]
        return [*messages, {"role": "system", "content": text}]
