"""Amazon Bedrock's Converse API. A block has no `type`: its one key says what it is."""

from collections.abc import Iterator, Mapping
from itertools import count as counter
from types import MappingProxyType
from typing import Any

from ctxsvc.adapters.providers.base import BaseMessages, Place
from ctxsvc.adapters.providers.inner_texts import with_texts, without_texts
from ctxsvc.adapters.providers.reading import Reading, blocks_of, json_text, member, objects, string
from ctxsvc.adapters.providers.values import value_like
from ctxsvc.errors import invalid
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, USER, Edit, Entry
from ctxsvc.history.format import Json, ResultPlace, Rules

_MEDIA = ("image", "document", "video", "audio")
_TOOL_CHANGES = ("toolAddition", "toolRemoval")
_BLOCKS = frozenset(
    {"text", "toolUse", "toolResult", "reasoningContent", "cachePoint", "guardContent"}
    | {"citationsContent", "searchResult", *_MEDIA, *_TOOL_CHANGES}
)
_BODIES = frozenset({"text", "json", *_MEDIA})


def union_key(block: Any) -> str:
    """Some SDKs write out the other members of the union as null."""
    keys = [key for key in block if block[key] is not None] if isinstance(block, dict) else ()
    return keys[0] if len(keys) == 1 else ""


def are_blocks(content: Any) -> bool:
    return type(content) is list and bool(content) and all(union_key(b) in _BLOCKS for b in content)


def _seal(block: Json) -> Any:
    """What binds a block of reasoning to all that came before it. Only Claude's has one."""
    thought = member(block, "reasoningContent")
    return member(thought, "reasoningText").get("signature") or thought.get("redactedContent")


def _is_call(block: Json) -> bool:
    """Not for a tool that the provider runs, whose result comes in a reply."""
    return (
        union_key(block) == "toolUse" and member(block, "toolUse").get("type") != "server_tool_use"
    )


class BedrockMessages(BaseMessages):
    has_plain_turns = False
    rules = Rules(
        answers=ResultPlace.NEXT_MESSAGE,
        opens_with_user=True,
        system_needs_neighbours=True,
        results_need_reply=True,
    )
    roles = MappingProxyType({"user": USER, "assistant": MODEL, "system": SYSTEM})

    @staticmethod
    def owns_message(message: Json) -> bool:
        return are_blocks(message.get("content"))

    def read(self, message: Json) -> Entry:
        if message.get("tool_calls"):
            raise self.wrong_format("tool_calls", "openai_chat")
        if "parts" in message and "content" not in message:
            raise self.wrong_format("parts", "gemini")
        reading = self.begin(message.get("role"))
        content, server_calls = message.get("content"), set[str]()
        if isinstance(content, str):
            reading.text(content)
        else:
            for block in objects("content", content):
                self._read_top_block(reading, block, server_calls)
        reading.extras(message, ("role", "content"))
        return reading.finish()

    def _read_top_block(self, reading: Reading, block: Json, server_calls: set[str]) -> None:
        entry, kind = reading.entry, union_key(block)
        fields = member(block, kind)
        if "type" in block:
            raise self.wrong_format("content.type", "anthropic, ai_sdk or an OpenAI format")
        if kind in ("toolUse", "reasoningContent") and entry.role is not MODEL:
            raise invalid("content", f"has a {kind} block; put it in an assistant message")
        if _is_call(block):
            name, arguments = string(fields, "name"), string(fields, "input")
            reading.call(string(fields, "toolUseId"), name, arguments)
        elif kind == "toolResult" and entry.role is USER:
            reading.begin_result()
            for part in objects("toolResult.content", fields.get("content")):
                self.read_block(reading, part)
            reading.end_result(string(fields, "toolUseId"))
        elif kind == "reasoningContent":
            seal = json_text(_seal(block) or "")
            tokens = reading.sealed(string(member(fields, "reasoningText"), "text"), seal)
            entry.thinking += tokens if seal else 0
            entry.has_own_content |= not seal
        else:
            if kind == "toolUse":
                server_calls.add(string(fields, "toolUseId"))
            elif kind == "toolResult" and string(fields, "toolUseId") not in server_calls:
                entry.joins_previous = True  # a server tool that an earlier message called
            self.read_block(reading, block)

    def read_block(self, reading: Reading, block: Json) -> None:
        kind = union_key(block)
        fields = member(block, kind)
        if kind in ("text", "json"):
            reading.text(string(block, kind))
        elif kind == "image":
            reading.image(string(member(fields, "source"), "bytes"))
        elif kind in ("video", "audio"):
            reading.document(string(member(fields, "source"), "bytes"), f"{kind}/")
        elif _is_text_document(block):
            structure, texts = without_texts(fields)
            with reading.in_one_piece(removable=False):
                self._read_document(reading, structure)
            for text in texts:
                reading.text(text)
        elif kind == "document":
            with reading.in_one_piece(removable=True):
                self._read_document(reading, fields)
        elif kind == "guardContent":
            with reading.in_one_piece(removable=False):
                self.read_block(reading, fields if "image" in fields else _only_text(fields))
        elif kind in ("searchResult", "citationsContent"):
            for part in objects(f"{kind}.content", fields.get("content")):
                reading.text(string(part, "text"))
            reading.extras(fields, ("content",))
        elif kind != "cachePoint":
            reading.block(block)

    def _read_document(self, reading: Reading, document: Json) -> None:
        source = member(document, "source")
        reading.text(string(document, "name"))
        reading.text(string(document, "context"))
        if union_key(source) in ("text", "content"):
            for part in [source, *objects("document.source.content", source.get("content"))]:
                reading.text(string(part, "text"))
        else:
            reading.document(string(source, "bytes"))

    def is_body(self, block: Json) -> bool:
        return union_key(block) in _BODIES

    def words(self, message: Json) -> Iterator[str]:
        yield from super().words(message)
        for block in blocks_of(message):
            guarded = member(member(block, "guardContent"), "text")
            is_retrieved = "grounding_source" in string(guarded, "qualifiers")
            yield "" if is_retrieved else string(guarded or block, "text")

    def text_places(self, message: Json) -> Iterator[Place]:
        for place, block in enumerate(message["content"]):
            if union_key(block) == "text" and isinstance(block["text"], str):
                yield ("content", place, "text"), block["text"]

    def argument_places(self, message: Json) -> Iterator[Place]:
        for place, block in enumerate(message["content"]):
            if _is_call(block):
                yield ("content", place, "toolUse", "input"), member(block, "toolUse").get("input")

    def _edit(self, message: Json, edit: Edit) -> Json:
        texts, positions, calls, results = dict(edit.bodies), counter(), counter(), counter()
        blocks: list[Json] = []
        for block in message["content"]:
            if union_key(block) == "toolResult" and message["role"] == "user":
                result = member(block, "toolResult")
                if texts and result.get("content"):
                    content = [self._cut(part, texts, positions) for part in result["content"]]
                    block = {"toolResult": {**result, "content": content}}
                gone = next(results) in edit.without_results
            elif _is_call(block):
                gone = next(calls) in edit.without_calls
            else:
                gone = edit.without_thinking and bool(_seal(block))
            # A cache point must have something before it.
            if not gone and (blocks or union_key(block) != "cachePoint"):
                blocks.append(block)
        return {**message, "content": blocks}

    def _cut(self, block: Json, texts: Mapping[int, str], positions: Iterator[int]) -> Json:
        """A block of a result, whose bodies are visited in the order in which they were read."""
        kind = union_key(block)
        if kind in ("searchResult", "citationsContent") and member(block, kind).get("content"):
            parts = [
                part if (text := texts.get(next(positions))) is None else {**part, "text": text}
                for part in block[kind]["content"]
            ]
            return {kind: {**block[kind], "content": parts}}
        if _is_text_document(block):
            return {kind: with_texts(block[kind], texts, positions)}
        if not self.is_body(block) or (text := texts.get(next(positions))) is None:
            return block
        return {"json": value_like(block["json"], text)} if kind == "json" else {"text": text}

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": [self.text_block(text)]}


def _is_text_document(block: Json) -> bool:
    source = member(member(block, "document"), "source")
    return union_key(block) == "document" and union_key(source) in ("text", "content")


def _only_text(guarded: Json) -> Json:
    """Its qualifiers are for the guardrail, and the model does not see them."""
    return {"text": string(member(guarded, "text"), "text")}
