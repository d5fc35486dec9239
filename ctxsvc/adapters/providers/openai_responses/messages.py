"""OpenAI Responses input items."""

from collections.abc import Iterator
from itertools import count as counter
from types import MappingProxyType

from ctxsvc.adapters.providers.base import BaseMessages, Place
from ctxsvc.adapters.providers.inner_texts import with_texts
from ctxsvc.adapters.providers.openai_responses.dependencies import CONFIGURATION, dependencies_of
from ctxsvc.adapters.providers.reading import Reading, blocks_of, json_text, member, objects, string
from ctxsvc.adapters.providers.tool_schemas import tool_tokens
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, TOOL, UNPAIRED, USER, Edit, Entry
from ctxsvc.history.format import Json, ResultPlace, Rules

_BOOKKEEPING = frozenset({"type", "id", "role", "status", "phase", "call_id"})
_TEXT = ("input_text", "output_text", "text")
_OWN_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_IMAGES = ("input_image", "computer_screenshot")
_UNBONDED = ("function_call_output", "reasoning")
# The provider's own tools, whose item holds the result too.
_SERVED = ("mcp_call", "file_search_call", "code_interpreter_call")
# Encrypted content has an envelope of over this many characters, however little it holds.
_ENVELOPE = 800


class OpenAIResponsesMessages(BaseMessages):
    rules = Rules(
        answers=ResultPlace.ANYWHERE_LATER,
        merges_model_turns=True,
        # The output of /responses/compact keeps the user's messages in front of its item.
        read_before_compaction=(SYSTEM, USER),
    )
    roles = MappingProxyType(
        {"system": SYSTEM, "developer": SYSTEM, "user": USER, "assistant": MODEL, "tool": TOOL}
    )
    text_type, reply_text_type = "input_text", "output_text"

    @staticmethod
    def owns_message(message: Json) -> bool:
        if "role" not in message:
            return "type" in message and "parts" not in message
        if isinstance(message.get("content"), list):
            return any(block.get("type") in _OWN_BLOCKS for block in blocks_of(message))
        return message.get("type") in ("message", "additional_tools")

    def read(self, message: Json) -> Entry:
        kind = string(message, "type")
        if message.get("tool_calls") or message.get("role") == "tool":
            raise self.wrong_format(
                "tool_calls" if "tool_calls" in message else "role", "openai_chat"
            )
        if "role" in message or (not kind and "id" not in message):
            reading = self.begin(message.get("role"))
            self.read_content(reading, message.get("content"))
            self._read_rest(reading, message, "content")
            return reading.finish()
        dependencies = None if kind in _UNBONDED else dependencies_of(kind, message)
        if answered := _answered(kind, message):
            reading = self._read_result(message, answered)
        elif kind == "agent_message":  # another agent's words, which are not the model's own
            reading = self.begin("tool")
            self.read_content(reading, message.get("content"))
            self._read_rest(reading, message, "content")
        else:
            reading = self.begin("developer" if kind == CONFIGURATION else "assistant")
            self._read_model_item(
                reading, kind, message, is_open=bool(dependencies and dependencies.opens)
            )
        reading.entry.dependencies = dependencies
        return reading.finish()

    def _read_rest(self, reading: Reading, item: Json, *read: str) -> None:
        if item.get("type") in ("additional_tools", "tool_search_output"):
            tools = objects("tools", item.get("tools"))
            reading.entry.tokens += tool_tokens(self.model, tools, loaded=None)
            reading.entry.tokens += self.model.framing.tool_preamble
            read += ("tools",)
        reading.extras(item, _BOOKKEEPING.union(read))

    def _read_result(self, item: Json, call_id: str) -> Reading:
        reading = self.begin("tool")
        reading.begin_result()
        key = _output_key(item)
        if member(item, "output").get("type") in _IMAGES:
            # The provider takes nothing but a screenshot here, so it cannot be cut.
            with reading.in_one_piece(removable=False):
                reading.image(string(member(item, "output"), "image_url"))
        else:
            self.read_output(reading, item.get(key))
        self._read_rest(reading, item, key)
        reading.end_result(call_id)
        return reading

    def _read_model_item(self, reading: Reading, kind: str, item: Json, is_open: bool) -> None:
        rest = {key: value for key, value in item.items() if key not in _BOOKKEEPING}
        call_id = _call_id(item, "id" if kind == "mcp_approval_request" else "call_id")
        if kind in ("reasoning", "compaction"):
            parts = [part for key in ("summary", "content") for part in objects(key, item.get(key))]
            visible = "\n".join(string(part, "text") for part in parts)
            reading.sealed(visible, string(item, "encrypted_content")[_ENVELOPE:])
            reading.entry.is_reasoning = kind == "reasoning"
        elif call_id:
            name = json_text(rest.pop("name", kind))
            arguments = json_text(
                rest.pop("input" if kind == "custom_tool_call" else "arguments", "")
            )
            # Each call is an item of its own here, with no wrapper around several.
            extra = (reading.price(rest) if rest else 0) - self.model.framing.parallel_call
            reading.call(UNPAIRED if is_open else call_id, name, arguments, extra)
            reading.calls[-1].is_optional = is_open
        elif is_open:
            reading.awaited_call(rest or item)
        elif kind == "image_generation_call":
            reading.image(string(item, "result"))
        elif kind == "tool_search_output":
            self._read_rest(reading, item)
            reading.entry.has_own_content = reading.entry.joins_previous = True
        elif kind in _SERVED:
            reading.structured_result(rest or item)
        else:
            reading.block(rest or item)
            reading.entry.joins_previous = kind.endswith("_output")

    def read_block(self, reading: Reading, block: Json) -> None:
        kind = block.get("type")
        if kind in _TEXT:
            reading.text(string(block, "text"))
        elif kind in _IMAGES:
            reading.image(string(block, "image_url"), block.get("detail"))
        elif kind == "input_file":
            reading.document(string(block, "file_data"))
        elif kind == "input_audio":
            audio = string(member(block, "input_audio"), "data") or string(block, "audio_url")
            reading.document(audio, "audio/")
        else:
            reading.block_or_texts(block)

    def is_body(self, block: Json) -> bool:
        return block.get("type") in (*_TEXT, *_IMAGES, "input_file", "input_audio")

    def argument_places(self, message: Json) -> Iterator[Place]:
        # Other calls are the provider's own, whose arguments must be as it made them.
        if message.get("type") == "function_call":
            yield ("arguments",), message.get("arguments")
        elif message.get("type") == "custom_tool_call":
            yield ("input",), message.get("input")

    def _edit(self, message: Json, edit: Edit) -> Json:
        if message.get("type") in _SERVED:
            return with_texts(message, dict(edit.bodies), counter())
        return self.with_cut_output(message, _output_key(message), edit)


def _output_key(item: Json) -> str:
    return "result" if item.get("type") == "program_output" else "output"


def _call_id(item: Json, key: str) -> str:
    """A tool that the provider runs is part of the model's turn, and waits for no output."""
    return "" if item.get("execution") == "server" else string(item, key)


def _answered(kind: str, item: Json) -> str:
    if kind == "mcp_approval_response":
        return string(item, "approval_request_id")
    if kind == "local_shell_call_output":
        return string(item, "call_id") or string(item, "id")
    return _call_id(item, "call_id") if kind.endswith("_output") else ""
