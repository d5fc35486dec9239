"""LangChain content blocks, in any provider's spelling, as Anthropic blocks of the same cost."""

from typing import Any

from ctxsvc.adapters.providers.reading import member, string
from ctxsvc.history.format import Json

ARGUMENT_KEYS = "args", "input", "arguments", "partial_json"
_CALLS = (
    "tool_call",
    "tool_call_chunk",
    "invalid_tool_call",
    "tool_use",
    "function_call",
    "custom_tool_call",
    "computer_call",
)
_IMAGES = ("image", "image_url", "input_image", "image_generation_call")
_FILES = ("file", "input_file", "audio", "input_audio", "video", "media", "text-plain")
_PAYLOADS = ("base64", "data", "file_data", "result", "url", "image_url", "file_uri")
# Responses items that answer one in the message before them.
_REPLIES = ("mcp_approval_response", "apply_patch_call_output", "tool_search_output")
_SEALS = ("signature", "thought_signature", "encrypted_content")
# These change as a message is streamed, stored or cached, and must not move a cut.
_UNCHARGED = ("id", "index", "cache_control", "extras", *_SEALS)


def listed(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content] if content else []


def unwrapped(block: Any) -> Json:
    if not isinstance(block, dict):
        return {"type": "text", "text": block}
    return member(block, "value") if block.get("type") == "non_standard" else block


def seal(block: Json) -> str:
    """The encrypted reasoning that a block carries."""
    holders = block, member(block, "extras"), member(block, "reasoning_content")
    return "".join(string(holder, key) for holder in holders for key in _SEALS)


def as_call(block: Json) -> Json | None:
    if block.get("type") not in _CALLS:
        return None
    keys = *ARGUMENT_KEYS, "action", "actions"
    return {
        "type": "tool_use",
        "id": string(block, "call_id") or string(block, "id"),
        "name": string(block, "name"),
        "input": next((block[key] for key in keys if block.get(key)), {}),
    }


def as_thinking(block: Json, provider: Any) -> Json | None:
    """Claude's thinking alone. Gemini's looks the same, but is not bound to what came before."""
    kind = block.get("type")
    is_signed = kind == "reasoning" and member(block, "extras").get("signature")
    if str(provider).startswith("google") or not (
        is_signed or kind in ("thinking", "redacted_thinking", "reasoning_content")
    ):
        return None
    text = (
        string(block, "thinking")
        or string(block, "reasoning")
        or string(member(block, "reasoning_content"), "text")
    )
    return {"type": "thinking", "thinking": text, "signature": seal(block) or string(block, "data")}


def as_content(block: Json) -> Json:
    kind = string(block, "type")
    if kind in ("image", "document") and "source" in block:
        return block
    if kind in ("text", "input_text", "output_text", "text-plain") and "text" in block:
        cited = block.get("citations") or block.get("annotations")
        return {"type": "text", "text": string(block, "text"), "citations": cited}
    if kind in _IMAGES or kind in _FILES:
        holder = member(block, kind) or block
        source = {
            "data": next((holder[key] for key in _PAYLOADS if holder.get(key)), ""),
            "media_type": "audio/" if kind.endswith("audio") else string(block, "mime_type"),
        }
        return {"type": "image" if kind in _IMAGES else "document", "source": source}
    if kind == "tool_result":
        content = [as_content(unwrapped(part)) for part in listed(block.get("content"))]
        return {"type": kind, "tool_use_id": block.get("tool_use_id"), "content": content}
    rest = {key: value for key, value in block.items() if key not in _UNCHARGED}
    # A tool that the provider runs ties two messages together when its result comes in the second.
    if kind == "server_tool_call" or kind.endswith("_tool_use"):
        return {**rest, "type": "server_tool_use", "id": block.get("id")}
    if kind == "server_tool_result" or kind in _REPLIES:
        return {**rest, "type": "server_tool_result", "tool_use_id": rest.pop("tool_call_id", None)}
    return {"type": "other", **rest}  # Bedrock's have none, and would be refused as its own


def with_cuts(content: Any, edited: list[Json]) -> Any:
    """The content that was given, with the texts that selection put in place of its parts."""
    parts = []
    for part, now in zip(listed(content), edited, strict=True):
        was = as_content(unwrapped(part))
        if now.get("type") != "text" or now.get("text") == was.get("text"):
            parts.append(part)
        elif not isinstance(part, dict):
            parts.append(now["text"])
        else:
            parts.append({**(part if "text" in part else {"type": "text"}), "text": now["text"]})
    return parts if isinstance(content, list) else parts[0]
