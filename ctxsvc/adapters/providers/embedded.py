"""Finds media and sealed text inside a field or block that has no rule of its own.

Both are base64, which would cost many times too much if it were counted as text.
"""

import re
from typing import Any

from ctxsvc.history.format import Json

_DATA_URL = re.compile(r"data:[\w.+-]+/[^,]{1,200};base64,")
_SEALED_KEY = re.compile(r"encrypted|redacted|.*signatures?$", re.IGNORECASE)
_SEALED_TYPES = ("redacted_thinking", "reasoning.encrypted")
_MEDIA_TYPE_KEYS = ("mimeType", "mime_type", "mediaType", "media_type")
_PAYLOAD_KEYS = ("data", "blob", "base64", "b64_json")
_KINDS_OF_MEDIA = ("image", "audio", "video")
_BASE64 = re.compile(r"[\w+/=\r\n-]{16}", re.ASCII)


class Embedded:
    """`rest` is the value without them. `key` is the field that held the value."""

    def __init__(self, value: Any, key: str = "") -> None:
        self.media: list[tuple[str, str]] = []  # the data, and its media type if that is known
        self.sealed: list[str] = []
        self.rest = self._sifted(value, key)

    def _sifted(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return self._sifted_object(value, key)
        if isinstance(value, list):
            return [self._sifted(item, key) for item in value]
        if isinstance(value, str) and _DATA_URL.match(value):
            self.media.append((value, ""))
        elif isinstance(value, str) and _SEALED_KEY.match(key[-64:]):
            self.sealed.append(value)
        else:
            return value
        return ""

    def _sifted_object(self, holder: Json, held_in: str) -> Json:
        rest = {}
        for key, value in holder.items():
            is_payload = key in _PAYLOAD_KEYS and isinstance(value, str) and _BASE64.match(value)
            if is_payload and holder.get("type") in _SEALED_TYPES:
                self.sealed.append(value)
            elif is_payload and (media_type := _media_type(holder, held_in)):
                self.media.append((value, media_type))
            else:
                rest[key] = self._sifted(value, key)
        return rest


def _media_type(holder: Json, held_in: str) -> str:
    if holder.get("type") == "text":
        return ""
    for key in _MEDIA_TYPE_KEYS:
        if isinstance(holder.get(key), str):
            return str(holder[key])
    names = f"{holder.get('type')} {held_in}"
    return next((f"{kind}/" for kind in _KINDS_OF_MEDIA if kind in names), "")
