"""Anthropic Messages."""

from collections.abc import Iterator
from itertools import count as counter
from types import MappingProxyType

from ctxsvc.adapters.providers.anthropic.dependencies import dependencies_of, is_awaited, served_ids
from ctxsvc.adapters.providers.base import BaseMessages, Place
from ctxsvc.adapters.providers.inner_texts import has_inner_texts, with_texts, without_texts
from ctxsvc.adapters.providers.reading import Reading, blocks_of, member, string
from ctxsvc.adapters.providers.tool_references import referenced_tools
from ctxsvc.errors import invalid
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, USER, Edit, Entry
from ctxsvc.history.format import Json, Rules

_THINKING = ("thinking", "redacted_thinking")
_OWN_BLOCKS = ("tool_use", "tool_result", "redacted_thinking", "container_upload", "compaction")
_DOCUMENT_TOKENS = 40  # the tags around a document of text
# The last five are on the SDK's response object, which callers append as it is.
_KNOWN_KEYS = frozenset(
    {"role", "content", "clear_at", "id", "type", "model", "stop_reason", "usage"}
)
_ORDINARY = ("text", "tool_use", "tool_result", "image", "document", *_THINKING)


class AnthropicMessages(BaseMessages):
    rules = Rules(merges_model_turns=True, opens_with_user=True, system_needs_neighbours=True)
    roles = MappingProxyType({"user": USER, "assistant": MODEL, "system": SYSTEM})

    @staticmethod
    def owns_message(message: Json) -> bool:
        return "clear_at" in message or any(
            str(block.get("type")).endswith(_OWN_BLOCKS)
            or "signature" in block
            or "source" in block
            for block in blocks_of(message)
        )

    @staticmethod
    def can_open_with(message: Json) -> bool:
        return message.get("role") not in ("system", "developer")

    def read(self, message: Json) -> Entry:
        if message.get("tool_calls"):
            raise self.wrong_format("tool_calls", "openai_chat")
        reading = self.begin(message.get("role"))
        content = message.get("content")
        if not isinstance(content, list):
            self.read_content(reading, content)
            content = []
        served: set[str] | None = None
        server_calls: set[str] = set()
        may_bond = "clear_at" in message
        for block in content:
            if not isinstance(block, dict):
                self.read_content(reading, [block])
            elif block.get("type") in _ORDINARY:
                self._read_top_block(reading, block)
                may_bond = may_bond or "status" in block or "caller" in block
            else:
                may_bond, served = True, served_ids(message) if served is None else served
                self._read_rare_block(reading, block, served, server_calls)
        reading.extras(message, _KNOWN_KEYS)
        entry = reading.finish()
        if may_bond or entry.loads:
            entry.dependencies = dependencies_of(message, entry)
            if entry.thinking and entry.calls:
                entry.bodies = ()  # while its round is open, it must stay as it was signed
        return entry

    def _read_top_block(self, reading: Reading, block: Json) -> None:
        entry, kind = reading.entry, string(block, "type")
        if kind in ("tool_use", "tool_result", *_THINKING):
            role = USER if kind == "tool_result" else MODEL
            if entry.role is not role:
                raise invalid("content", f"has a {kind} block; put it in a {role.value} message")
        if kind == "tool_use":
            reading.call(string(block, "id"), string(block, "name"), string(block, "input"))
        elif kind == "tool_result":
            reading.begin_result()
            self.read_output(reading, block.get("content"))
            reading.end_result(string(block, "tool_use_id"))
        elif kind in _THINKING:
            sealed = string(block, "signature") or string(block, "data")
            entry.thinking += reading.sealed(string(block, "thinking"), sealed)
        else:
            self.read_block(reading, block)

    def _read_rare_block(
        self, reading: Reading, block: Json, served: set[str], server_calls: set[str]
    ) -> None:
        entry, kind = reading.entry, string(block, "type")
        if kind.endswith("_tool_use"):
            server_calls.add(string(block, "id"))
        elif kind.endswith("_tool_result") and string(block, "tool_use_id") not in server_calls:
            entry.joins_previous = True  # a server tool that an earlier message called
        if entry.role is MODEL and is_awaited(block, served):
            reading.awaited_call(block)
        elif entry.role is MODEL and kind.endswith("_tool_result"):
            reading.structured_result(block)
            entry.loads += tuple(referenced_tools(block))
        else:
            self.read_block(reading, block)

    def read_block(self, reading: Reading, block: Json) -> None:
        kind, source = block.get("type"), member(block, "source")
        if kind == "text":
            reading.text(string(block, "text"))
            reading.extras(block, ("type", "text", "cache_control"))
        elif kind == "image":
            reading.image(string(source or block, "data"))  # MCP's has no source
        elif kind == "document" and has_inner_texts(block):
            self._read_text_document(reading, block)
        elif kind == "document":
            with reading.in_one_piece(removable=True):
                self._read_document(reading, block, source)
        else:
            reading.block_or_texts(block)
            reading.entry.loads += tuple(referenced_tools(block))

    def _read_text_document(self, reading: Reading, block: Json) -> None:
        structure, texts = without_texts(block)
        with reading.in_one_piece(removable=False):
            self._read_document(reading, structure, structure["source"])
        for text in texts:
            reading.text(text)

    def _read_document(self, reading: Reading, block: Json, source: Json) -> None:
        reading.entry.estimated = True
        reading.text(string(block, "title"))
        reading.text(string(block, "context"))
        if source.get("type") in ("text", "content"):
            reading.entry.tokens += _DOCUMENT_TOKENS
            self.read_output(reading, source.get("data") or source.get("content"))
        else:
            reading.document(string(source, "data"), string(source, "media_type"))

    def is_body(self, block: Json) -> bool:
        return block.get("type") in ("text", "image", "document")

    def argument_places(self, message: Json) -> Iterator[Place]:
        for place, block in enumerate(message["content"]):
            if isinstance(block, dict) and block.get("type") == "tool_use":
                yield ("content", place, "input"), block.get("input")

    def _edit(self, message: Json, edit: Edit) -> Json:
        texts, bodies, calls, results = dict(edit.bodies), counter(), counter(), counter()
        blocks, served = [], served_ids(message) if edit.without_calls else set()
        for block in message["content"]:
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "tool_result":
                if texts and block.get("content") is not None:
                    block = {**block, "content": self.cut_output(block["content"], texts, bodies)}
                gone = next(results) in edit.without_results
            elif kind == "tool_use" or (kind and edit.without_calls and is_awaited(block, served)):
                gone = next(calls) in edit.without_calls
            else:
                if message["role"] == "assistant" and str(kind).endswith("_tool_result"):
                    block = with_texts(block, texts, bodies)
                gone = edit.without_thinking and kind in _THINKING
            if not gone:
                blocks.append(block)
        return {**message, "content": blocks}
