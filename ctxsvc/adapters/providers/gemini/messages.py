"""Gemini contents, with keys in either camelCase or the SDK's snake_case."""

from collections.abc import Iterator
from itertools import count as counter
from itertools import groupby
from types import MappingProxyType
from typing import Any

from ctxsvc.adapters.providers import bodies
from ctxsvc.adapters.providers.base import BaseFormat, Place
from ctxsvc.adapters.providers.bodies import Extras, RequestParts
from ctxsvc.adapters.providers.inner_texts import with_texts
from ctxsvc.adapters.providers.reading import Reading, json_text, member, objects, string
from ctxsvc.adapters.providers.unknown_shapes import foreign_part_key
from ctxsvc.adapters.providers.values import as_object
from ctxsvc.base import jsontext
from ctxsvc.errors import invalid
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, USER, Edit, Entry
from ctxsvc.history.format import Json, ResultPlace, Rules

_CALL = "functionCall", "function_call"
_RESPONSE = "functionResponse", "function_response"
_CODE_RESULT = "codeExecutionResult", "code_execution_result"
_SIGNATURE = "thoughtSignature", "thought_signature"
_MEDIA = "inlineData", "inline_data", "fileData", "file_data"
_SCHEMA = "responseSchema", "response_schema"  # a responseJsonSchema is not billed


def _key(part: Json, spellings: tuple[str, ...]) -> str:
    for key in spellings:
        if part.get(key) is not None:
            return key
    return ""


def _parts(message: Json) -> list[Json]:
    parts = message.get("parts")
    parts = [parts] if isinstance(parts, str | dict) else parts
    if isinstance(parts, list):
        parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return objects("parts", parts)


def _unsigned_parts(message: Json) -> Iterator[tuple[int, Json]]:
    parts = message.get("parts")
    for place, part in enumerate(parts) if isinstance(parts, list) else ():
        if isinstance(part, dict) and not _key(part, _SIGNATURE):
            yield place, part


def _is_code_result(part: Json) -> bool:
    """One that may be shortened, since no signature covers it."""
    return bool(_key(part, _CODE_RESULT)) and not _key(part, (*_SIGNATURE, *_CALL, "text"))


def _role_of_bare_part(item: Any, row: int) -> str | None:
    """None for a whole content."""
    if isinstance(item, str):
        return "user"
    if hasattr(item, "parts"):
        return None
    part = item if isinstance(item, dict) else as_object(item, row)
    if "parts" in part or "role" in part:
        return None
    return "model" if _key(part, _CALL) else "user"


class Gemini(BaseFormat):
    name = "gemini"
    has_plain_turns = False
    rules = Rules(answers=ResultPlace.NEXT_MESSAGE, opens_with_user=True, call_follows_user=True)
    roles = MappingProxyType(
        {"user": USER, "model": MODEL, "function": USER, "tool": USER, "system": SYSTEM}
    )
    list_key = "contents"
    system_keys = ("systemInstruction", "system_instruction")
    billed_keys = _SCHEMA
    output_cap_keys = ("maxOutputTokens", "max_output_tokens")

    @staticmethod
    def owns_message(message: Json) -> bool:
        return "parts" in message and not foreign_part_key(message)

    @staticmethod
    def owns_system(system: Any) -> bool:
        return isinstance(system, dict)

    @staticmethod
    def tool(name: str, description: str, parameters: Json) -> Json:
        declared = {"name": name, "description": description, "parameters": parameters}
        return {"functionDeclarations": [declared]}

    @classmethod
    def split(cls, body: Json) -> RequestParts:
        # The SDK keeps in `config` what REST has at the top and in `generationConfig`.
        fields = dict(body)
        for key in ("generationConfig", "generation_config", "config"):
            config = bodies.object_at(body, key)
            fields |= bodies.given(config, config.keys() - {cls.list_key})
        return super().split(fields)

    @classmethod
    def messages_of(cls, body: Json) -> list[Any]:
        """The SDK also takes one content alone, and bare texts or parts in place of contents."""
        contents = body.get("contents")
        if not isinstance(contents, list):
            is_several = contents is None or isinstance(contents, tuple)
            contents = super().messages_of(body) if is_several else [contents]
        roles = [_role_of_bare_part(item, row) for row, item in enumerate(contents)]
        if not any(roles):
            return contents
        messages: list[Any] = []
        for role, run in groupby(zip(roles, contents, strict=True), key=lambda pair: pair[0]):
            items = [{"text": item} if isinstance(item, str) else item for _, item in run]
            messages += [{"role": role, "parts": items}] if role else items
        return messages

    @staticmethod
    def continues(body: Json) -> bool:
        return bool(body.get("cachedContent") or body.get("cached_content"))

    def read_extras(self, extras: Json) -> Extras:
        return Extras(output={"schema": bodies.first_given(extras, _SCHEMA)})

    def request_tokens(self, system: Any, tools: Any, extras: Json | None = None) -> int:
        """The API takes one tool in place of a list."""
        listed = [tools] if tools and isinstance(tools, dict) else tools
        return super().request_tokens(system, listed, extras)

    def read(self, message: Json) -> Entry:
        if "parts" not in message and "content" in message:
            raise self.wrong_format("content", "openai_chat or anthropic")
        reading = self.begin(message.get("role") or "user")
        for part in _parts(message):
            self._read_part(reading, part)
        reading.extras(message, ("role", "parts"))
        return reading.finish()

    def _read_part(self, reading: Reading, part: Json) -> None:
        entry = reading.entry
        signature = string(part, _key(part, _SIGNATURE))
        is_billed = signature and self.model.framing.bills_signatures
        signed = reading.sealed("", signature) if is_billed else 0
        call, response = _key(part, _CALL), _key(part, _RESPONSE)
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
        if key := _key(block, _MEDIA):
            blob = member(block, key)
            mime_type = string(blob, _key(blob, ("mimeType", "mime_type")))
            if mime_type.startswith("image/"):
                level = block.get(_key(block, ("mediaResolution", "media_resolution")))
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
            yield from (string(part, "text") for part in _parts(message) if not part.get("thought"))

    def text_places(self, message: Json) -> Iterator[Place]:
        for place, part in _unsigned_parts(message):
            if isinstance(part.get("text"), str) and not _key(part, (*_MEDIA, *_RESPONSE)):
                yield ("parts", place, "text"), part["text"]

    def argument_places(self, message: Json) -> Iterator[Place]:
        for place, part in _unsigned_parts(message):
            if key := _key(part, _CALL):
                yield ("parts", place, key, "args"), member(part, key).get("args")

    def _edit(self, message: Json, edit: Edit) -> Json:
        texts, calls, results = dict(edit.bodies), counter(), counter()
        parts, in_reply = [], counter()
        for part in _parts(message):
            if key := _key(part, _RESPONSE):
                if (position := next(results)) in edit.without_results:
                    continue
                if (text := texts.get(position)) is not None:
                    is_json = isinstance(part[key]["response"], dict | list)
                    response = jsontext.loads(text.encode()) if is_json else text
                    part = {**part, key: {**part[key], "response": response}}
            elif _key(part, _CALL) and next(calls) in edit.without_calls:
                continue
            elif message.get("role") == "model" and _is_code_result(part):
                part = with_texts(part, texts, in_reply)
            parts.append(part)
        return {**message, "parts": parts}

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def read_system(self, reading: Reading, system: Any) -> None:
        for part in _parts(_as_content(system)):
            self.read_block(reading, part)

    def with_system_text(self, system: Any, text: str) -> Any:
        content = _as_content(system or [])
        return {**content, "parts": [*_parts(content), {"text": text}]}


def _as_content(system: Any) -> Json:
    return system if isinstance(system, dict) and "parts" in system else {"parts": system}
