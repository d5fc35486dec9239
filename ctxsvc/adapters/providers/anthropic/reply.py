"""A reply from Anthropic's Messages API, whole or as events."""

from ctxsvc.adapters.providers.replies import BaseReply
from ctxsvc.history.format import Json


class AnthropicReply(BaseReply):
    usage_paths = ("usage", "message.usage")
    provider_input_paths = ("context_management.applied_edits",)
    type_paths = (
        "content.type",
        "content_block.type",
        "message.content.type",
        "input_transformations.type",
        "message.input_transformations.type",
    )
    plain_types = ("text", "thinking", "redacted_thinking", "tool_use", "thinking_mismatch_allowed")

    def shows_provider_input(self, report: Json) -> bool:
        """Each further iteration is a compaction, or a round with one of the provider's tools."""
        iterations = report.get("iterations")
        is_repeated = isinstance(iterations, list) and len(iterations) > 1
        return is_repeated or super().shows_provider_input(report)
