"""OpenAI Chat Completions, and the dialects of compatible providers."""

from collections.abc import Iterator
from contextlib import suppress
from types import MappingProxyType

from ctxsvc.adapters.providers.base import BaseMessages, Place
from ctxsvc.adapters.providers.openai_chat.thinking import thinking_keys
from ctxsvc.adapters.providers.reading import Reading, blocks_of, json_text, member, objects, string
from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, TOOL, USER, Edit, Entry
from ctxsvc.history.format import Json

_CALL_KEYS = frozenset({"id", "type", "index", "function", "custom", "name", "arguments"})
_OWN_BLOCKS = ("image_url", "document_url", "file")
_LINKS = ("document_url", "video_url", "audio_url")
_MEDIA = ("image_url", "input_audio", "file", *_LINKS)


class OpenAIChatMessages(BaseMessages):
    roles = MappingProxyType(
        {
            "system": SYSTEM,
            "developer": SYSTEM,
            "user": USER,
            "assistant": MODEL,
            "tool": TOOL,
            "function": TOOL,
        }
    )
    known_keys = frozenset(
        {"role", "content", "name", "tool_calls", "tool_call_id", "tool_call_ids", "function_call"}
        | {"id", "timestamp", "cache_control"}
    )

    @staticmethod
    def owns_message(message: Json) -> bool:
        is_result = message.get("role") in ("tool", "function") and "parts" not in message
        if is_result or message.get("tool_calls") or message.get("function_call"):
            return True
        return bool(thinking_keys(message)) or any(
            block.get("type") in _OWN_BLOCKS for block in blocks_of(message)
        )

    def read(self, message: Json) -> Entry:
        role, content = message.get("role"), message.get("content")
        reading = self.begin(role)
        entry = reading.entry
        if entry.role is TOOL:
            reading.begin_result()
            self.read_output(reading, content)
            reading.end_result(*self._answered(message))
        else:
            self.read_content(reading, content)
        if len(message) > 2 or content is None:
            self._read_details(reading, message)
        return reading.finish()

    def _read_details(self, reading: Reading, message: Json) -> None:
        entry = reading.entry
        if entry.role is MODEL:
            self._read_calls(reading, message)
        if name := string(message, "name"):
            # A tool's name was charged with its call.
            entry.tokens += 0 if entry.role is TOOL else 1 + reading.count(name)
            entry.name = name
        if (timestamp := message.get("timestamp")) is not None:
            # It is no part of this format, so it is only a hint.
            with suppress(InvalidArgument):
                entry.timestamp = checks.moment("timestamp", timestamp)
        if not self.known_keys.issuperset(message):
            if "parts" in message and "content" not in message:
                raise self.wrong_format("parts", "gemini")
            signed = thinking_keys(message) if entry.role is MODEL else []
            entry.thinking = sum(reading.price(message[key], key) for key in signed)
            entry.tokens += entry.thinking
            reading.extras(message, self.known_keys.union(signed))

    def _read_calls(self, reading: Reading, message: Json) -> None:
        for call in objects("tool_calls", message.get("tool_calls")):
            called = member(call, "function") or member(call, "custom") or call
            arguments = string(called, "arguments") or string(called, "input")
            extra = 0
            if not _CALL_KEYS.issuperset(call):
                extra = sum(reading.price(call[key], key) for key in call.keys() - _CALL_KEYS)
            reading.call(string(call, "id"), string(called, "name"), arguments, extra)
        if legacy := member(message, "function_call"):
            name = string(legacy, "name")
            reading.call(name, name, string(legacy, "arguments"))

    def _answered(self, message: Json) -> list[str]:
        if isinstance(ids := message.get("tool_call_ids"), list) and ids:
            return list(map(json_text, ids))
        return [string(message, "name" if message["role"] == "function" else "tool_call_id")]

    def read_block(self, reading: Reading, block: Json) -> None:
        kind = block.get("type")
        if kind == "text":
            reading.text(string(block, "text"))
        elif kind == "image_url":
            image = member(block, "image_url")
            reading.image(string(image, "url") or string(block, "image_url"), image.get("detail"))
        elif kind == "input_audio":
            reading.document(string(member(block, "input_audio"), "data"), "audio/")
        elif kind == "file":
            reading.document(string(member(block, "file"), "file_data"))
        elif kind in _LINKS:
            reading.document(string(member(block, kind), "url") or string(block, kind))
        elif kind in ("tool_use", "tool_result"):
            raise self.wrong_format(f"content.{kind}", "anthropic")
        else:
            reading.block_or_texts(block)

    def is_body(self, block: Json) -> bool:
        return block.get("type") in ("text", *_MEDIA)

    def argument_places(self, message: Json) -> Iterator[Place]:
        for place, call in enumerate(message.get("tool_calls") or ()):
            holder = [key for key in ("function", "custom") if member(call, key)][:1]
            called = call[holder[0]] if holder else call
            key = "arguments" if string(called, "arguments") else "input"
            # Gemini's chat endpoint keeps its signature beside the call.
            if "extra_content" not in call:
                yield ("tool_calls", place, *holder, key), called.get(key)
        if legacy := member(message, "function_call"):
            yield ("function_call", "arguments"), legacy.get("arguments")

    def _edit(self, message: Json, edit: Edit) -> Json:
        if edit.bodies:
            return self.with_cut_output(message, "content", edit)
        stale = thinking_keys(message) if edit.without_thinking else []
        edited = {key: value for key, value in message.items() if key not in stale}
        calls = message.get("tool_calls") or []
        edited["tool_calls"] = [c for i, c in enumerate(calls) if i not in edit.without_calls]
        if not edited["tool_calls"]:
            del edited["tool_calls"]
        if len(calls) in edit.without_calls:
            del edited["function_call"]
        return edited
