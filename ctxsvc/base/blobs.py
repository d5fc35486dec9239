"""Raw bytes in Bedrock's messages, which are base64 wherever they are JSON.

boto3 encodes whatever it is given, so base64 that is handed to it reaches the model encoded twice.
"""

import base64
from typing import Any

from ctxsvc.errors import invalid

_RAW = bytes | bytearray | memoryview
_BLOBS = (("source", "bytes"), ("reasoningContent", "redactedContent"))
_CALLERS_JSON = ("input", "json")


def for_boto3(messages: Any) -> Any:
    """A copy of Bedrock messages, with `bytes` in place of the base64 of files and reasoning."""
    return _decoded(messages, "")


def _decoded(value: Any, held_in: str) -> Any:
    if isinstance(value, list):
        return [_decoded(item, "") for item in value]
    if not isinstance(value, dict) or held_in in _CALLERS_JSON:
        return value
    return {
        key: _bytes_of(item, key) if (held_in, key) in _BLOBS else _decoded(item, key)
        for key, item in value.items()
    }


def _bytes_of(blob: Any, key: str) -> Any:
    try:
        return base64.b64decode(blob) if isinstance(blob, str) else blob
    except ValueError:
        raise invalid(key, "is text but not base64; give bytes, or their base64") from None


def holds_bytes(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(holds_bytes, value.values() if isinstance(value, dict) else value))
    return isinstance(value, _RAW)


def with_bytes_of(original: Any, plain: Any, place: tuple[str, str] = ("", "")) -> Any:
    """`plain` is `original` in JSON's own types. This puts the original's blobs back in it."""
    if isinstance(original, _RAW) and place in _BLOBS:
        return original
    if isinstance(original, dict) and isinstance(plain, dict):
        return {
            key: with_bytes_of(original.get(key), item, (place[1], key))
            for key, item in plain.items()
        }
    if isinstance(original, list | tuple) and isinstance(plain, list):
        return list(map(with_bytes_of, original, plain))
    return plain
