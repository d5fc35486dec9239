"""Model messages of Vercel's AI SDK, versions 4 to 7, whichever provider they are bound for."""

from collections.abc import Iterator
from itertools import count as counter
from types import MappingProxyType

from ctxsvc.adapters.providers.ai_sdk import parts as parts
from ctxsvc.adapters.providers.base import BaseMessages, Place
from ctxsvc.adapters.providers.inner_texts import with_texts
from ctxsvc.adapters.providers.reading import Reading, blocks_of, json_text, objects, string
from ctxsvc.adapters.providers.tool_references import referenced_tools
from ctxsvc.errors import invalid
from ctxsvc.history.conversation.entry import (
    ALL_BEFORE,
    MODEL,
    SYSTEM,
    TOOL,
    USER,
    Dependencies,
    Edit,
    Entry,
)
from ctxsvc.history.format import Json, Rules

_CALL, _RESULT = "tool-call", "tool-result"
_REQUEST, _RESPONSE = "tool-approval-request", "tool-approval-response"
_REASONING = ("reasoning", "redacted-reasoning")
_OWN_TYPES = (_CALL, _RESULT, _REQUEST, _RESPONSE, "redacted-reasoning", "reasoning-file")
_HOMES = {_CALL: MODEL, _REQUEST: MODEL, _RESPONSE: TOOL} | dict.fromkeys(_REASONING, MODEL)
# Version 4 gives its response messages an id.
_KNOWN_KEYS = frozenset({"role", "content", "id", "summary", *parts.OPTIONS})
_OTHERS_TYPES = {
    "anthropic": ("tool_use", "tool_result", "thinking"),
    "openai_chat": ("image_url",),
}


def _is_own(part: Json) -> bool:
    kind = part.get("type")
    if kind == "text":
        return "providerOptions" in part
    if kind == "reasoning":
        return "text" in part and ("signature" in part or "providerOptions" in part)
    if kind == "file":
        return "data" in part and bool(parts.media_type(part))
    # Hugging Face's chat templates have the same part, for a path or a URL.
    if kind == "image" and isinstance(image := part.get("image"), str):
        return bool(parts.media_type(part)) or "." not in image
    return kind in _OWN_TYPES


def _approvals(content: list[Json]) -> dict[str, str]:
    """By the id of each call in a reply that asks for approval, the id of that request."""
    called = {string(part, "toolCallId") for part in content if part.get("type") == _CALL}
    asked = [part for part in content if part.get("type") == _REQUEST]
    ids = {string(part, "toolCallId"): string(part, "approvalId") for part in asked}
    return {call: approval for call, approval in ids.items() if call in called}


def _is_call(part: Json, approvals: dict[str, str]) -> bool:
    """Whether a tool message may answer it. A provider answers for the tools that it runs."""
    has_approval = string(part, "toolCallId") in approvals
    if part.get("type") == _REQUEST:
        return not has_approval  # it stands in for a call in an earlier message
    return part.get("type") == _CALL and (has_approval or not part.get("providerExecuted"))


def _input_key(call: Json) -> str:
    return "args" if "args" in call and "input" not in call else "input"


class AiSdkMessages(BaseMessages):
    # The provider is not known, so these suit the strictest.
    rules = Rules(merges_model_turns=True, opens_with_user=True)
    roles = MappingProxyType({"system": SYSTEM, "user": USER, "assistant": MODEL, "tool": TOOL})
    _model_name: str | None  # which the body has

    @staticmethod
    def owns_message(message: Json) -> bool:
        return "providerOptions" in message or any(map(_is_own, blocks_of(message)))

    def read(self, message: Json) -> Entry:
        for key in ("tool_calls", "tool_call_id"):
            if message.get(key):
                raise self.wrong_format(key, "openai_chat")
        if "parts" in message and "content" not in message:
            raise self.wrong_format("parts", "gemini")
        reading = self.begin(message.get("role"))
        entry, content = reading.entry, message.get("content")
        if entry.role is TOOL:
            for part in objects("content", content):
                self._read_answer(reading, part)
            entry.joins_previous = not content
        elif isinstance(content, list):
            self._read_parts(reading, objects("content", content))
        else:
            self.read_content(reading, content)
        reading.extras(message, _KNOWN_KEYS)
        entry = reading.finish()
        entry.dependencies = self._dependencies(blocks_of(message), entry)
        if entry.calls and isinstance(content, list):
            _note_approvals(entry, content)
            if entry.thinking:
                entry.bodies = ()  # while its round is open, it must stay as it was signed
        return entry

    def _dependencies(self, content: list[Json], entry: Entry) -> Dependencies | None:
        results = [part for part in content if part.get("type") == _RESULT]
        offers = tuple(referenced_tools([part.get("output") for part in results]))
        compacts = entry.role is MODEL and any(map(self._is_compaction, content))
        dependencies = Dependencies(offers=offers, sets=(ALL_BEFORE,) if compacts else ())
        return dependencies if any(dependencies) else None

    def _is_compaction(self, part: Json) -> bool:
        """Another provider's model would still be shown all that came before it."""
        maker = parts.compacted_by(part)
        return maker is not None and (not self._model_name or self.model.format == maker)

    def _read_answer(self, reading: Reading, part: Json) -> None:
        kind = string(part, "type")
        if kind not in (_RESULT, _RESPONSE):
            problem = f"has a part of type {kind[:40]!r}, in a tool message"
            raise invalid("content", f"{problem}; give {_RESULT} or {_RESPONSE} parts")
        reading.begin_result()
        if kind == _RESULT:
            parts.read_result(reading, part)
        else:
            reading.charge(string(part, "reason"))
        reading.end_result(string(part, "toolCallId" if kind == _RESULT else "approvalId"))

    def _read_parts(self, reading: Reading, content: list[Json]) -> None:
        entry, approvals = reading.entry, _approvals(content)
        called = {string(part, "toolCallId") for part in content if part.get("type") == _CALL}
        for part in content:
            kind = self._checked_type(part, entry)
            signed = self._signature_tokens(reading, part)
            if kind == _RESULT:
                entry.tokens += signed
                reading.structured_result(_shown(part))
            elif not _is_call(part, approvals):
                entry.tokens += signed
                self.read_block(reading, part)
            elif kind == _CALL:
                name, arguments = string(part, "toolName"), string(part, _input_key(part))
                reading.call(string(part, "toolCallId"), name, arguments, signed)
            else:
                reading.call(string(part, "approvalId"), "", "")
            # The provider's result, or a request for approval, may come a message after its call.
            if kind in (_RESULT, _REQUEST) and string(part, "toolCallId") not in called:
                entry.joins_previous = True

    def _checked_type(self, part: Json, entry: Entry) -> str:
        kind = string(part, "type")
        for other, kinds in _OTHERS_TYPES.items():
            if kind in kinds:
                raise self.wrong_format(f"content.{kind}", other)
        home = TOOL if kind == _RESULT and entry.role is not MODEL else _HOMES.get(kind, entry.role)
        if home is not entry.role:
            raise invalid("content", f"has a {kind} part; give it the role {home.value}")
        return kind

    def _signature_tokens(self, reading: Reading, part: Json) -> int:
        """Gemini's, which may be on any part and goes wherever that part goes."""
        signature = parts.option(part, "thoughtSignature")
        is_billed = signature and self.model.framing.bills_signatures
        return reading.price(signature, "signature") if is_billed else 0

    def read_block(self, reading: Reading, block: Json) -> None:
        kind = block.get("type")
        if kind in _REASONING:
            seal = parts.claude_seal(block)
            sealed = json_text(seal or parts.option(block, "reasoningEncryptedContent") or "")
            tokens = reading.sealed(string(block, "text"), sealed)
            reading.entry.thinking += tokens if seal else 0
        elif kind != _REQUEST:  # which the model is not shown
            parts.read_part(reading, block)

    def is_body(self, block: Json) -> bool:
        return parts.is_body(block)

    def text_places(self, message: Json) -> Iterator[Place]:
        is_compacted = any(map(self._is_compaction, blocks_of(message)))
        return iter(()) if is_compacted else super().text_places(message)

    def argument_places(self, message: Json) -> Iterator[Place]:
        approvals = _approvals(message["content"])
        for place, part in enumerate(message["content"]):
            is_ours = part.get("type") == _CALL and not part.get("providerExecuted")
            # An approval is for the very arguments that the user saw.
            is_fixed = string(part, "toolCallId") in approvals
            if is_ours and not (is_fixed or parts.option(part, "thoughtSignature")):
                yield ("content", place, _input_key(part)), part.get(_input_key(part))

    def user_message(self, text: str) -> Json:
        """In a middleware the prompt is past the SDK's conversion, and must have parts."""
        return {"role": "user", "content": [self.text_block(text)]}

    def _edit(self, message: Json, edit: Edit) -> Json:
        content = message["content"]
        if message["role"] == "tool":
            texts, positions = dict(edit.bodies), counter()
            content = [
                parts.cut_result(part, texts, positions) if part["type"] == _RESULT else part
                for part in content
            ]
            kept = [part for row, part in enumerate(content) if row not in edit.without_results]
            return {**message, "content": kept}
        if edit.bodies:
            content = _with_served_texts(content, dict(edit.bodies))
        approvals = _approvals(content)
        calls = [row for row, part in enumerate(content) if _is_call(part, approvals)]
        gone = {calls[position] for position in edit.without_calls}
        gone_ids = {string(content[row], "toolCallId") for row in gone}
        for row, part in enumerate(content):
            is_stale = edit.without_thinking and parts.claude_seal(part)
            if is_stale or (
                part.get("type") == _REQUEST and string(part, "toolCallId") in gone_ids
            ):
                gone.add(row)
        return {**message, "content": [p for row, p in enumerate(content) if row not in gone]}


def _shown(part: Json) -> Json:
    return {key: value for key, value in part.items() if key not in parts.OPTIONS}


def _with_served_texts(content: list[Json], texts: dict[int, str]) -> list[Json]:
    """Shortens the results that a provider's own tools put in a reply."""
    positions = counter()
    return [
        part | with_texts(_shown(part), texts, positions) if part.get("type") == _RESULT else part
        for part in content
    ]


def _note_approvals(entry: Entry, content: list[Json]) -> None:
    approvals = _approvals(content)
    made = [part for part in content if _is_call(part, approvals)]
    for call, part in zip(entry.calls, made, strict=True):
        call.approval = approvals.get(call.id)
        call.is_optional = part["type"] == _REQUEST or bool(part.get("providerExecuted"))
