"""A request's body as JSON text, taken apart without parsing its messages."""

import re
from typing import Any, NamedTuple

from ctxsvc._core.json_split import find_list, split_array
from ctxsvc.adapters.providers import FORMATS, LIST_KEYS
from ctxsvc.base import jsontext
from ctxsvc.base.limits import Limits
from ctxsvc.errors import InvalidArgument, check_limit, invalid
from ctxsvc.history.format import Json

# Clients rewrite their newest messages, to move a cache breakpoint or a reminder.
UNSETTLED = 4

_MOST_FIELDS = 1000
_BREAKPOINT = re.compile(rb', ?"cache_control": ?\{"type": ?"ephemeral"[^{}]{0,40}\}')


class BodyText(NamedTuple):
    text: bytes
    head: bytes  # up to the first message
    tail: bytes  # from the bracket that closes the messages
    fields: Json  # the body, with an empty list for its messages
    messages: list[bytes]
    # The same without the caller's cache breakpoints, so that moving one makes no new history.
    unmarked: list[bytes]
    marked: list[int]  # where the two differ
    unsettled_at: int  # the offset of the newest few messages

    def joined(self, messages: list[bytes], tools: list[Json] | None = None) -> bytes:
        head, tail = (self.head, self.tail) if tools is None else self._with_tools(tools)
        return _joined(head, messages, tail)

    def _with_tools(self, tools: list[Json]) -> tuple[bytes, bytes]:
        """The head and the tail, in which every other field keeps its bytes."""
        text, middle = self.head + self.tail, len(self.head)
        if (span := find_list(text, b"tools")) is None:
            raise invalid("tools", "is spelled with escapes; write the key plainly")
        changed = text[: span[0]] + jsontext.dumps(tools)[1:-1] + text[span[1] :]
        middle += len(changed) - len(text) if span[0] < middle else 0
        return changed[:middle], changed[middle:]

    @property
    def nbytes(self) -> int:
        parsed = 10 * (len(self.head) + len(self.tail))
        copied = sum(len(self.unmarked[index]) for index in self.marked)
        return 2 * len(self.text) + parsed + copied + 64 * len(self.messages)


def taken_apart(text: bytes, list_key: str, limits: Limits) -> BodyText:
    """A body that has no list under that key has no messages."""
    start, end = span = find_list(text, list_key.encode()) or (len(text), len(text))
    fields, messages = _fields_and_messages(text, list_key, span, limits)
    body = BodyText(text, text[:start], text[end:], fields, [], [], [], start)
    return _with_messages(body, 0, messages)


def _fields_and_messages(
    text: bytes, list_key: str, span: tuple[int, int], limits: Limits
) -> tuple[Json, list[bytes]]:
    start, end = span
    fields = _parsed_fields(text[:start] + text[end:], limits)
    messages = jsontext.split(list_key, text, limits, (start - 1, end + 1)) if start < end else []
    if messages and fields[list_key] != []:
        raise invalid("body", f"has {list_key} twice; give the messages once")
    return fields, messages


def read_body(text: bytes, format: str | None, limits: Limits) -> Any:
    """If its messages are a list of objects, each is left as its text, which is read later."""
    for key in [FORMATS[format].list_key] if format and format in FORMATS else LIST_KEYS:
        if span := find_list(text, key.encode()):
            fields, messages = _fields_and_messages(text, key, span, limits)
            if messages and all(message.startswith(b"{") for message in messages):
                return fields | {key: messages}
    return jsontext.parse("body", text, limits)


def write_body(body: Json) -> bytes:
    for key in LIST_KEYS:
        if (
            (messages := body.get(key))
            and isinstance(messages, list)
            and type(messages[0]) is bytes
        ):
            text = jsontext.dumps(body | {key: []})
            span = find_list(text, key.encode())
            assert span is not None
            return _joined(text[: span[0]], messages, text[span[0] :])
    return jsontext.dumps(body)


def _joined(head: bytes, messages: list[bytes], tail: bytes) -> bytes:
    parts = [b","] * (2 * len(messages) - 1)
    parts[::2] = messages
    return b"".join([head, *parts, tail])


def grown(earlier: BodyText, text: bytes, limits: Limits) -> BodyText | None:
    """Reads only the newest messages, of a text that is like an earlier one in all else."""
    start, end = earlier.unsettled_at, len(text) - len(earlier.tail)
    has_same_start = text.startswith(memoryview(earlier.text)[:start])
    if not (start < end and has_same_start and text.endswith(earlier.tail)):
        return None
    try:
        newest = jsontext.split("messages", b"[%b]" % text[start:end], limits)
    except InvalidArgument:
        return None  # the list ends elsewhere
    settled = max(0, len(earlier.messages) - UNSETTLED)
    check_limit("messages", settled + len(newest), limits.messages, "messages", "send fewer")
    return _with_messages(earlier._replace(text=text), settled, newest) if newest else None


def _with_messages(body: BodyText, settled: int, newest: list[bytes]) -> BodyText:
    if not all(newest):
        raise invalid("body", "is not valid JSON (a comma has no message beside it); correct it")
    messages, unmarked = body.messages[:settled] + newest, body.unmarked[:settled] + newest
    marked = [index for index in body.marked if index < settled]
    for index, message in enumerate(newest, settled):
        if message.find(b'"cache_control"') >= 0:  # quicker than `in`
            unmarked[index] = _BREAKPOINT.sub(b"", message)
            marked.append(index)
    offset = len(body.text) - len(body.tail)
    for message in messages[: -UNSETTLED - 1 : -1]:
        # Only a comma and spaces follow it, so its last byte is enough to find it by.
        offset = body.text.rindex(message[-1:], 0, offset) + 1 - len(message)
    return BodyText(
        body.text, body.head, body.tail, body.fields, messages, unmarked, marked, offset
    )


def _parsed_fields(text: bytes, limits: Limits) -> Json:
    inner = text.strip(b" \t\r\n")
    is_object = inner.startswith(b"{") and inner.endswith(b"}")
    # Between brackets, an object's members split just as an array's elements do.
    found = split_array(b"[%b]" % inner[1:-1], _MOST_FIELDS) if is_object else None
    if found is None:
        raise invalid("body", "is not a JSON object; give the request as the provider takes it")
    check_limit("body", len(found[0]), _MOST_FIELDS, "or more fields", "send fewer")
    fields: Json = jsontext.parse("body", text, limits)
    return fields
