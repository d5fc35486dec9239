"""A chat completion, whole or as chunks, in the dialects of compatible providers too."""

from ctxsvc.adapters.providers.replies import BaseReply
from ctxsvc.history.format import Json


class OpenAIChatReply(BaseReply):
    usage_paths = ("usage", "x_groq.usage", "choices.usage")  # the last is Moonshot's
    error_paths = ("error", "choices.error")
    provider_input_paths = (
        "choices.message.annotations.url_citation",
        "choices.delta.annotations.url_citation",
        "choices.message.executed_tools",  # Groq's
        "choices.delta.executed_tools",
    )

    def shows_provider_input(self, report: Json) -> bool:
        has_searched = bool(report.get("num_sources_used"))  # xAI's
        return has_searched or super().shows_provider_input(report)
