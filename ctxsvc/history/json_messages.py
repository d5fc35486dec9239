"""Messages that are held as JSON text, opened so that a long one stays a few times its size.

Parsed whole, a result of small values takes twenty times its text. And a long string that its entry
already holds would be made a second time, at up to four bytes a character.
"""

import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ctxsvc._core.concatenation import concatenated
from ctxsvc._core.json_outline import compact_text
from ctxsvc._core.json_split import long_values, respelled
from ctxsvc.base import jsontext
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.history.format import Json, Outline, Shape

_LONG = 2**18  # bytes
_SLICE = 2**20
# A place that is inside no character, escape or pair of escapes.
_SEAM = re.compile(rb"(?<!\\)\\(?!u[dD][c-fC-F])|(?<=[^\\]{6})[^\x80-\xbf]")
_DEEPEST = 8  # levels, below which no format has a result
# The keys that lead to a result which is a JSON value, and which its format only counts and cuts.
# Each has its holder's role or type before it, since a tool's own JSON may have the same keys.
_RESULT_PATHS = {
    *(
        (f"{role}parts", key, "response")
        for role in ("", "user.", "function.", "tool.")
        for key in ("functionResponse", "function_response")
    ),
    ("user.content", "toolResult", "content", "json"),
    ("tool.content", "tool-result.output", "json.value"),
    ("tool.content", "tool-result.output", "error-json.value"),
    ("tool.content", "tool-result.result"),
}
# Here a list is of blocks, but some callers leave an object in place of its text.
_BARE_RESULT_PATHS = {("tool.content",), ("user.content", "tool_result.content")}
# A format may look at how a string begins, as for a data URL.
_STRING_HEAD = re.compile(rb'"(?:[ !#-\[\]-~]|\\[^u]){0,256}')
_STAND_IN = f"ctxsvc{secrets.token_hex(16)}n"
_STAND_INS = re.compile(rb'\{"%b(\d+)":0\}|%b(\d+)\.' % ((_STAND_IN.encode(),) * 2))

Span = tuple[int, int]


class _Parser:
    """Parses all but the long results and strings, which it hands to those two functions."""

    def __init__(
        self, text: bytes, of_result: Callable[[Span], Any], of_string: Callable[[Span], Any]
    ) -> None:
        self._text, self._of_result, self._of_string = text, of_result, of_string

    def value(self, span: Span, path: tuple[str, ...] = (), depth: int = 0) -> Any:
        text, (start, end) = self._text, span
        if depth and text[start] == ord('"'):
            return self._of_string(span)
        if path in _RESULT_PATHS:
            return self._of_result(span)
        if depth == _DEEPEST or not (spans := long_values(text, start, end, _LONG)):
            return _parsed(text, span)
        parts: list[bytes] = []
        for number, (first, stop) in enumerate(spans):
            parts += text[start:first], b'"%b%d"' % (_STAND_IN.encode(), number)
            start = stop
        holder = jsontext.loads(b"".join([*parts, text[start:end]]))
        is_object = isinstance(holder, dict)
        kind = holder.get("type" if depth else "role") if is_object else None
        for key, member in holder.items() if is_object else enumerate(holder):
            if isinstance(member, str) and member.startswith(_STAND_IN):
                inner = spans[int(member.removeprefix(_STAND_IN))]
                below = (*path, f"{kind}.{key}" if kind else str(key)) if is_object else path
                is_bare = is_object and below in _BARE_RESULT_PATHS and text[inner[0]] == ord("{")
                holder[key] = (
                    self._of_result(inner) if is_bare else self.value(inner, below, depth + 1)
                )
        return holder


def _parsed(text: bytes, span: Span) -> Any:
    return jsontext.loads(memoryview(text)[span[0] : span[1]])


def for_reading(text: bytes) -> Any:
    """A long result that is a JSON value comes as its compact text, which is how it is counted."""
    if len(text) < _LONG:
        return jsontext.loads(text)
    return _Parser(text, partial(_result, text), partial(_string, text)).value((0, len(text)))


def _result(text: bytes, span: Span) -> Any:
    with suppress(UnicodeDecodeError):
        if compact := compact_text(text, *span):
            compact = respelled(compact, _as_we_write_it)
            return concatenated(lambda part: str(part, "utf-8"), _slices(compact))
    return _parsed(text, span)  # which names any fault


def _as_we_write_it(number: bytes) -> bytes:
    """A handle is a digest of the text, and must work for the same message as objects."""
    checkpoint()
    return jsontext.dumps(jsontext.loads(number))


def _string(text: bytes, span: Span) -> str:
    inside = memoryview(text)[span[0] + 1 : span[1] - 1]
    return concatenated(lambda part: jsontext.loads(b'"%b"' % bytes(part)), _slices(inside))


def _slices(text: memoryview) -> list[memoryview]:
    slices, start = [], 0
    while seam := _SEAM.search(text, start + _SLICE):
        slices.append(text[start : seam.start()])
        start = seam.start()
    return [*slices, text[start:]]


def _outline(text: bytes) -> Outline:
    """For a message that has been read. Stand-ins hold the places of its long values."""
    if len(text) < _LONG:
        return Outline(jsontext.loads(text), jsontext.dumps)
    set_aside: list[Span] = []

    def stand_in(span: Span) -> str:
        set_aside.append(span)
        return f"{_STAND_IN}{len(set_aside) - 1}"

    def of_string(span: Span) -> str:
        head = _STRING_HEAD.match(text, *span)
        assert head is not None
        shown = jsontext.loads(head[0] + b'"')
        if shown.isspace():  # it may be blank, which a stand-in would hide
            return _string(text, span)
        return f"{shown}{stand_in((head.end(), span[1] - 1))}."

    def closed(message: Json) -> bytes:
        written, parts, at = jsontext.dumps(message), list[bytes | memoryview](), 0
        for found in _STAND_INS.finditer(written):
            start, end = set_aside[int(found[1] or found[2])]
            parts += written[at : found.start()], memoryview(text)[start:end]
            at = found.end()
        return b"".join([*parts, written[at:]])

    parser = _Parser(text, lambda span: {stand_in(span): 0}, of_string)
    return Outline(parser.value((0, len(text))), closed)


JSON_TEXT = Shape(jsontext.loads, jsontext.dumps, _outline)
