"""A reply from Gemini: one object, or a stream of them as an array or as events."""

from ctxsvc.adapters.providers.replies import BaseReply
from ctxsvc.history.format import Json


class GeminiReply(BaseReply):
    usage_paths = ("usageMetadata",)
    provider_input_paths = (
        "candidates.groundingMetadata",
        "candidates.urlContextMetadata",
        "candidates.content.parts.codeExecutionResult",
    )

    def shows_provider_input(self, report: Json) -> bool:
        return bool(report.get("toolUsePromptTokenCount"))
