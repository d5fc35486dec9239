"""Claude's signed thinking, as LiteLLM and OpenRouter put it on a chat message."""

from ctxsvc.adapters.providers.reading import string
from ctxsvc.history.format import Json

_HOLDERS = ("thinking_blocks", "reasoning_details")
_COPIES = ("reasoning_content", "reasoning")  # of its text


def thinking_keys(message: Json) -> list[str]:
    """The fields that go when it is stale. There are none unless it is signed."""
    signed = [key for key in _HOLDERS if _is_signed(message.get(key))]
    return [*signed, *(key for key in _COPIES if message.get(key))] if signed else []


def _is_signed(blocks: object) -> bool:
    return isinstance(blocks, list) and any(
        (block.get("signature") or block.get("data"))
        and (
            block.get("type") in ("thinking", "redacted_thinking")
            or string(block, "format").startswith("anthropic")
        )
        for block in blocks
        if isinstance(block, dict)
    )
