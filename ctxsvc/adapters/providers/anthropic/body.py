"""The body of a request to Anthropic's Messages API."""

from collections.abc import Iterator

from ctxsvc.adapters.providers.bodies import BaseBody, Extras, google_method, object_at
from ctxsvc.adapters.providers.breakpoints import Marking, replies_among
from ctxsvc.adapters.providers.reading import blocks_of, member, objects, string
from ctxsvc.history.format import Json


class CacheControl(Marking):
    """A breakpoint is a field of a block."""

    key = "cache_control"
    roles: tuple[str, ...] = ("user", "assistant")
    block_types: tuple[str, ...] = (
        *("text", "image", "document", "search_result"),
        *("tool_use", "tool_result"),
    )

    def marked(self, message: Json, earlier: Iterator[Json]) -> Json | None:
        content = message.get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks or message.get("role") not in self.roles:
            return None
        last = blocks[-1]
        if not isinstance(last, dict) or last.get("type") not in self.block_types:
            return None
        if last["type"] == "text" and not str(last.get("text") or "").strip():
            return None
        if _belongs_to_a_program(last, replies_among(message, earlier)):
            return None
        return {**message, "content": [*blocks[:-1], {**last, self.key: {"type": "ephemeral"}}]}


def _belongs_to_a_program(block: Json, replies: Iterator[Json]) -> bool:
    """The model never sees a call that its code made, nor the result, so neither can be cached."""
    if block["type"] not in ("tool_use", "tool_result"):
        return False
    call_id = block.get("tool_use_id") or block.get("id")
    calls = (each for reply in replies for each in blocks_of(reply) if each.get("id") == call_id)
    return member(next(calls, {}), "caller").get("type") not in (None, "direct")


def _clears_thinking(edit: object) -> bool:
    return isinstance(edit, dict) and string(edit, "type").startswith("clear_thinking")


class AnthropicBody(BaseBody):
    own_keys = ("anthropic_version", "mcp_servers", "thread")
    system_keys = ("system",)
    billed_keys = (
        "tool_choice",
        "thinking",
        "output_config",
        "output_format",
        "mcp_servers",
        "cache_control",
    )
    output_cap_keys = ("max_tokens",)

    @staticmethod
    def owns_path(path: list[str]) -> bool:
        if path[-1] == "messages":
            return path[-3:-2] != ["threads"]  # those are OpenAI's
        model, method = google_method(path)
        is_on_vertex = method in ("rawPredict", "streamRawPredict") and "anthropic" in path
        return is_on_vertex and model != "count-tokens"

    @staticmethod
    def model_in_path(path: list[str]) -> str | None:
        return google_method(path)[0] or None

    @staticmethod
    def owns_tool(tool: Json) -> bool:
        return "input_schema" in tool

    @staticmethod
    def tool(name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}

    @staticmethod
    def continues(body: Json) -> bool:
        return string(object_at(body, "thread"), "type") not in ("", "create")

    @staticmethod
    def provider_may_drop(body: Json) -> bool:
        """Clearing thinking takes no result away. Any other edit may, even one of a new kind."""
        asked = body.get("context_management") or {}
        if not isinstance(asked, dict) or asked.keys() - {"edits"}:
            return True
        edits = asked.get("edits") or []
        return not isinstance(edits, list | tuple) or not all(map(_clears_thinking, edits))

    def provider_search(self, items: list[Json]) -> list[Json] | None:
        if not (self._defers_tools and self.model.format == "anthropic"):
            return None
        if any(string(item, "type").startswith("tool_search_tool") for item in items):
            return []
        return [{"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}]

    def marking(self) -> Marking:
        return CacheControl()

    def read_extras(self, extras: Json) -> Extras:
        return Extras(
            output=member(member(extras, "output_config"), "format")
            or member(extras, "output_format"),
            forces_tool=member(extras, "tool_choice").get("type") in ("any", "tool"),
            thinks=member(extras, "thinking").get("type") not in (None, "disabled"),
            tools=[{"type": "mcp"} for _ in objects("mcp_servers", extras.get("mcp_servers"))],
        )
