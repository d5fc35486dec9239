"""A chat completion, whole or as chunks, in the dialects of compatible providers too."""

from ctxsvc.adapters.providers.replies import BaseReply
from ctxsvc.base import jsontext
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
    other_paths = ("timings",)

    def take(self, path: str, text: bytes) -> None:
        if path != "timings":
            super().take(path, text)
        elif "prompt_tokens" not in self._report and isinstance(
            found := jsontext.loads(text), dict
        ):
            # llama.cpp ends a stream with these, even if no usage was asked for.
            cached, new = found.get("cache_n"), found.get("prompt_n")
            if type(cached) is int and type(new) is int and min(cached, new) >= 0:
                details = {"cached_tokens": cached}
                self._add_usage({"prompt_tokens": cached + new, "prompt_tokens_details": details})

    def shows_provider_input(self, report: Json) -> bool:
        has_searched = bool(report.get("num_sources_used"))  # xAI's
        return has_searched or super().shows_provider_input(report)
