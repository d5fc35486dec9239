"""The body of a Chat Completions request."""

from collections.abc import Collection

from ctxsvc.adapters.providers.anthropic.body import CacheControl
from ctxsvc.adapters.providers.bodies import BaseBody, Extras
from ctxsvc.adapters.providers.breakpoints import Marking
from ctxsvc.adapters.providers.reading import member, objects
from ctxsvc.history.format import Json


class GatewayCacheControl(CacheControl):
    """Gateways to Claude take Anthropic's field on a text part."""

    roles = ("system", "user", "assistant", "tool")
    block_types = ("text",)


class OpenAIChatBody(BaseBody):
    system_is_message = True
    is_openai = True
    can_be_exact = True
    own_keys = ("max_completion_tokens", "response_format", "stream_options", "functions")
    billed_keys = (
        "tool_choice",
        "parallel_tool_calls",
        "functions",
        "function_call",
        "response_format",
        "web_search_options",
        "thinking",
        "cache_control",
    )
    output_cap_keys = ("max_completion_tokens", "max_tokens")

    @staticmethod
    def owns_path(path: list[str]) -> bool:
        return path[-2:] == ["chat", "completions"]

    @staticmethod
    def model_in_path(path: list[str]) -> str | None:
        return path[-3] if path[-4:-3] == ["deployments"] else None  # Azure's

    @staticmethod
    def owns_tool(tool: Json) -> bool:
        return "function" in tool

    def marking(self) -> Marking | None:
        """OpenRouter and its like name the maker. A bare name shows nothing of who will read it."""
        is_by_gateway = "anthropic/claude" in (self._model_name or "").lower()
        return GatewayCacheControl() if is_by_gateway else None

    def read_extras(self, extras: Json) -> Extras:
        choice = extras.get("tool_choice") or extras.get("function_call")
        return Extras(
            output=member(member(extras, "response_format"), "json_schema"),
            forces_tool=choice not in (None, "auto", "none"),
            thinks=member(extras, "thinking").get("type") not in (None, "disabled"),
            tools=objects("functions", extras.get("functions")),
        )

    def tool_tokens(self, tools: list[Json], loaded: Collection[str]) -> int:
        return super().tool_tokens(tools, loaded) + self.model.framing.tool_preamble
