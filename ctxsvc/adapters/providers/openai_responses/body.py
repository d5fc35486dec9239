"""The body of a Responses request."""

from typing import Any

from ctxsvc.adapters.providers.bodies import BaseBody, Extras
from ctxsvc.adapters.providers.reading import member, string
from ctxsvc.adapters.providers.unknown_shapes import refuse_interaction
from ctxsvc.history.format import Json


class OpenAIResponsesBody(BaseBody):
    list_key = "input"
    is_openai = True
    system_keys = ("instructions",)
    billed_keys = ("tool_choice", "parallel_tool_calls", "text", "reasoning", "prompt")
    output_cap_keys = ("max_output_tokens",)

    @staticmethod
    def owns_path(path: list[str]) -> bool:
        return path[-1] == "responses"

    @staticmethod
    def owns_tool(tool: Json) -> bool:
        return tool.get("type") == "function" and "input_schema" not in tool

    @staticmethod
    def tool(name: str, description: str, parameters: Json) -> Json:
        return {
            "type": "function",
            "name": name,
            "description": description,
            "parameters": parameters,
        }

    @classmethod
    def messages_of(cls, body: Json) -> list[Any]:
        refuse_interaction(body)
        items = body.get("input")
        if isinstance(items, str):
            return [{"role": "user", "content": items}]
        return [] if items is None else super().messages_of(body)

    @staticmethod
    def continues(body: Json) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))

    @staticmethod
    def provider_may_drop(body: Json) -> bool:
        return body.get("truncation") == "auto" or bool(body.get("context_management"))

    def provider_search(self, items: list[Json]) -> list[Json] | None:
        searches = [item for item in items if item.get("type") == "tool_search"]
        is_callers = any(search.get("execution") == "client" for search in searches)
        if is_callers or not (self._defers_tools and self.model.format == "openai_chat"):
            return None
        return [] if searches else [{"type": "tool_search"}]

    def read_extras(self, extras: Json) -> Extras:
        output = member(member(extras, "text"), "format")
        is_pro = member(extras, "reasoning").get("mode") == "pro"
        return Extras(
            output=output if "schema" in output else None,
            forces_tool=extras.get("tool_choice") not in (None, "auto", "none"),
            tokens=self.count(string(extras, "prompt")) + is_pro * self.model.framing.pro_mode,
        )
