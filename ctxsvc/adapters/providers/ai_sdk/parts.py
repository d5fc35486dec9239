"""The content of the AI SDK's messages and of its tool results: text, files and JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from ctxsvc.adapters.providers.reading import Reading, json_text, member, objects, string
from ctxsvc.adapters.providers.values import value_like
from ctxsvc.history.format import Json

OPTIONS = ("providerOptions", "experimental_providerMetadata")  # the second is version 4's

_IMAGES = ("image", "image-data", "image-url", "image-file-id", "image-file-reference")
_FILES = ("file", "media", "file-data", "file-url", "file-id", "file-reference", "reasoning-file")
_VERSION_4_CONTENT = ("experimental_content", "content")


def option(holder: Json, key: str) -> Any:
    """Under whichever provider it is, since callers may give a provider a name of their own."""
    for options in OPTIONS:
        for given in member(holder, options).values():
            if isinstance(given, dict) and given.get(key):
                return given[key]
    return None


def claude_seal(part: Json) -> Any:
    """What binds a part to all that came before it, if it is Claude's thinking."""
    if part.get("type") == "redacted-reasoning":
        return part.get("data")
    if part.get("type") != "reasoning":
        return None
    return part.get("signature") or option(part, "signature") or option(part, "redactedData")


def compacted_by(part: Json) -> str | None:
    """If the part is a provider's own summary, the format of that provider's models."""
    if part.get("type") == "text" and part.get("text") and option(part, "type") == "compaction":
        return "anthropic"
    # The SDK leaves out one that has no id.
    if part.get("kind") == "openai.compaction" and option(part, "itemId"):
        return "openai_chat"
    return None


def media_type(part: Json) -> str:
    return string(part, "mediaType") or string(part, "mimeType")


def is_body(part: Json) -> bool:
    return part.get("type") in ("text", *_IMAGES, *_FILES)


def read_part(reading: Reading, part: Json) -> None:
    kind = part.get("type")
    if kind == "text":
        reading.text(string(part, "text"))
    elif kind in _IMAGES:
        reading.image(_payload(part), option(part, "imageDetail"))
    elif kind in _FILES and member(part, "data").get("type") == "text":
        reading.text(string(part["data"], "text"))
    elif kind in _FILES:
        # Version 7 takes "image" for any image.
        top, _, rest = media_type(part).partition("/")
        if top == "image":
            reading.image(_payload(part), option(part, "imageDetail"))
        else:
            reading.document(_payload(part), f"{top}/{rest}")
    else:
        # A custom part has all of its content in its options.
        reading.block({k: v for k, v in part.items() if k not in OPTIONS or kind == "custom"})


def _payload(part: Json) -> str:
    """Base64 or a URL. It is empty for a file that the provider holds."""
    found = part.get("image") or part.get("data") or part.get("url")
    if isinstance(found, dict):
        found = found.get("data") or found.get("url")
    return found if isinstance(found, str) else ""


def _outputs(result: Json) -> Iterator[tuple[str | None, str, bool]]:
    """Where a result has content: in its `output` or in itself, the key, and whether it is parts.

    Version 4 may have both a value and parts. Which of them is sent depends on the provider.
    """
    if isinstance(output := result.get("output"), dict):
        key = "reason" if output.get("type") == "execution-denied" else "value"
        if output.get(key) is not None:
            yield "output", key, output.get("type") == "content"
            return
        if "type" in output and output.keys() <= {"type", key, *OPTIONS}:
            return
    for key in ("output", "result", *_VERSION_4_CONTENT):
        if result.get(key) is not None:
            yield None, key, key in _VERSION_4_CONTENT


def read_result(reading: Reading, result: Json) -> None:
    for inside, key, is_parts in _outputs(result):
        value = (result[inside] if inside else result)[key]
        if is_parts:
            for part in objects(key, value):
                read_part(reading, part)
        else:
            reading.text(json_text(value))


def cut_result(result: Json, texts: Mapping[int, str], positions: Iterator[int]) -> Json:
    """Replaces bodies, visiting them in the order in which `read_result` did."""
    edited = dict(result)
    for inside, key, is_parts in _outputs(result):
        holder = edited
        if inside:
            holder = edited[inside] = dict(result[inside])
        if is_parts:
            holder[key] = [
                _cut_part(part, texts.get(next(positions))) if is_body(part) else part
                for part in holder[key]
            ]
        elif (text := texts.get(next(positions))) is not None:
            holder[key] = value_like(holder[key], text)
    return edited


def _cut_part(part: Json, text: str | None) -> Json:
    if text is None:
        return part
    if part["type"] == "text":
        return {**part, "text": text}
    if member(part, "data").get("type") == "text":
        return {**part, "data": {**part["data"], "text": text}}
    return {"type": "text", "text": text}
