"""Gemini contents, with keys in either camelCase or the SDK's snake_case."""

from collections.abc import Iterator
from itertools import count as counter
from types import MappingProxyType

from ctxsvc.adapters.providers.base import BaseMessages, Place
from ctxsvc.adapters.providers.inner_texts import with_texts
from ctxsvc.adapters.providers.reading import Reading, json_text, member, objects, string
from ctxsvc.adapters.providers.unknown_shapes import foreign_part_key
from ctxsvc.base import jsontext
from ctxsvc.errors import invalid
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, USER, Edit, Entry
from ctxsvc.history.format import Json, ResultPlace, Rules

CALL = "functionCall", "function_call"
_RESPONSE = "functionResponse", "function_response"
_CODE_RESULT = "codeExecutionResult", "code_execution_result"
_SIGNATURE = "thoughtSignature", "thought_signature"
_MEDIA = "inlineData", "inline_data", "fileData", "file_data"


def spelled_key(part: Json, spellings: tuple[str, ...]) -> str:
    for key in spellings:
        if part.get(key) is not None:
            return key
    return ""


def parts_of(message: Json) -> list[Json]:
    parts = message.get("parts")
    parts = [parts] if isinstance(parts, str | dict) else parts
    if isinstance(parts, list):
        parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return objects("parts", parts)


def _unsigned_parts(message: Json) -> Iterator[tuple[int, Json]]:
    parts = message.get("parts")
    for place, part in enumerate(parts) if isinstance(parts, list) else ():
        if isinstance(part, dict) and not spelled_key(part, _SIGNATURE):
            yield place, part


def _is_code_result(part: Json) -> bool:
    """One that may be shortened, since no signature covers it."""
    return bool(spelled_key(part, _CODE_RESULT)) and not spelled_key(
        part, (*_SIGNATURE, *CALL, "text")
    )


class GeminiMessages(BaseMessages):
    has_plain_turns = False
    content_key = "parts"
    rules = Rules(answers=ResultPlace.NEXT_MESSAGE, opens_with_user=True, call_follows_user=True)
    roles = MappingProxyType(
        {"user": USER, "model": MODEL, "function": USER, "tool": USER, "system": SYSTEM}
    )

    @staticmethod
    def owns_message(message: Json) -> bool:
        return "parts" in message and not foreign_part_key(message)

    def read(self, message: Json) -> Entry:
        if "parts" not in message and "content" in message:
            raise self.wrong_format("content", "openai_chat or anthropic")
        reading = self.begin(message.get("role") or "user")
        for part in parts_of(message):
            self._read_part(reading, part)
        reading.extras(message, ("role", "parts"))
        return reading.finish()

    def _read_part(self, reading: Reading, part: Json) -> None:
        entry = reading.entry
        signature = string(part, spelled_key(part, _SIGNATURE))
        is_billed = signature and self.model.framing.bills_signatures
        signed = reading.sealed("", signature) if is_billed else 0
        call, response = spelled_key(part, CALL), spelled_key(part, _RESPONSE)
        if (call and entry.role is not MODEL) or (response and entry.role is not USER):
            role = "model" if call else "user"
            raise invalid("parts", f"has a {call or response}; put it in a {role} turn")
        # Ids are optional and often sent on one side only, so calls pair with responses by name.
        if call:
            name, arguments = string(member(part, call), "name"), string(member(part, call), "args")
            entry.tokens -= signed  # the signature goes wherever the call goes
            reading.call(name, name, arguments, signed)
        elif response:
            answer = member(part, response)
            reading.begin_result()
            for extra in objects("parts", answer.get("parts")):
                with reading.in_one_piece(removable=False):
                    self.read_block(reading, extra)
            reading.text(json_text(answer.get("response", "")))
            reading.end_result(string(answer, "name"))
        elif entry.role is MODEL and part.get("text") is None and _is_code_result(part):
            reading.structured_result(part)
        else:
            self.read_block(reading, part)

    def read_block(self, reading: Reading, block: Json) -> None:
        if key := spelled_key(block, _MEDIA):
            blob = member(block, key)
            mime_type = string(blob, spelled_key(blob, ("mimeType", "mime_type")))
            if mime_type.startswith("image/"):
                level = block.get(spelled_key(block, ("mediaResolution", "media_resolution")))
                level = level.get("level") if isinstance(level, dict) else level
                reading.image(string(blob, "data"), level)
            else:
                reading.document(string(blob, "data"), mime_type)
        elif block.get("text") is not None:
            reading.text(string(block, "text"))
        else:
            reading.block({key: value for key, value in block.items() if key not in _SIGNATURE})

    def is_body(self, block: Json) -> bool:
        return False  # the one body is the response itself

    def words(self, message: Json) -> Iterator[str]:
        if message.get("role") not in ("function", "tool"):
            yield from (
                string(part, "text") for part in parts_of(message) if not part.get("thought")
            )

    def text_places(self, message: Json) -> Iterator[Place]:
        for place, part in _unsigned_parts(message):
            is_other = part.get("thought") or spelled_key(part, (*_MEDIA, *_RESPONSE))
            if isinstance(part.get("text"), str) and not is_other:
                yield ("parts", place, "text"), part["text"]

    def argument_places(self, message: Json) -> Iterator[Place]:
        for place, part in _unsigned_parts(message):
            if key := spelled_key(part, CALL):
                yield ("parts", place, key, "args"), member(part, key).get("args")

    def _edit(self, message: Json, edit: Edit) -> Json:
        texts, calls, results = dict(edit.bodies), counter(), counter()
        parts, in_reply = [], counter()
        for part in parts_of(message):
            if key := spelled_key(part, _RESPONSE):
                if (position := next(results)) in edit.without_results:
                    continue
                if (text := texts.get(position)) is not None:
                    is_json = isinstance(part[key]["response"], dict | list)
                    response = jsontext.loads(text.encode()) if is_json else text
                    part = {**part, key: {**part[key], "response": response}}
            elif spelled_key(part, CALL) and next(calls) in edit.without_calls:
                continue
            elif message.get("role") == "model" and _is_code_result(part):
                part = with_texts(part, texts, in_reply)
            parts.append(part)
        return {**message, "parts": parts}

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [self.text_block(text)]}
