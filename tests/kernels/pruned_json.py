"""The rule by which JSON is shortened, in plain Python and on parsed values."""

import json

import orjson

from ctxsvc._core.markers import marker
from ctxsvc._core.shortening import Shortener

_SMALLEST_MEMBER = 24


NOT_JSON, UNWIELDY = object(), object()


class _Key(str):
    """Equal to no other, so that a repeated key stays."""

    __hash__ = object.__hash__

    def __eq__(self, other):
        return self is other


def _object(members):
    made = {}
    for key, value in members:
        made[_Key(key) if key in made else key] = value
    return made


def dumps(value):
    return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)


def parsed_json(text):
    if not text.lstrip().startswith(("{", "[", '"')):
        return NOT_JSON
    numbers = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), orjson.Fragment)
    try:
        dumps(value := json.loads(text, object_pairs_hook=_object, **numbers))
    except ValueError:
        return NOT_JSON
    except (RecursionError, orjson.JSONEncodeError):
        return UNWIELDY
    return value


def assert_shortened_by_the_rule(text, sizes, handle=""):
    shortener, value = Shortener(text, handle, _unpaged), parsed_json(text)
    for size in sizes:
        if value is NOT_JSON:
            expected = _cut(text, size, handle)
        elif isinstance(value, str | list | dict):
            expected = dumps(_pruned(value, size, handle)).decode()
        else:
            expected = json.dumps({"text": _cut(text, size, handle)})
        assert shortener.in_characters(size) == expected


def _unpaged(handle, text, gap):
    return handle


def _cut(text, size, handle):
    """Plain text has its own tests, so this is the kernel, on a start that JSON cannot have."""
    if size >= len(text):
        return text
    disguised = "x" + text[1:] if text[0] in '{[" \t\r\n' else text
    shorter = Shortener(disguised, handle, _unpaged).in_characters(size)
    return text[0] + shorter[1:] if shorter[0] == "x" else shorter


def _pruned(value, size, handle):
    if isinstance(value, str):
        return min(value, _cut(value, size, handle), key=len)
    if isinstance(value, list):
        head, missing, tail = _ends([(None, item) for item in value], size, size, handle)
        gap = [(None, marker(missing, "items", handle))] if missing else []
        return [item for _, item in head + gap + tail]
    cap = size
    if 0 < len(value) * 4 < size:
        room = size - sum(len(key) + 3 for key in value)
        sizes = [len(dumps(item)) for item in value.values()]
        cap = max(2 * _SMALLEST_MEMBER, _fair_cap(sizes, room))
    head, missing, tail = _ends(list(value.items()), size, cap, handle)
    return dict(head + ([("…", marker(missing, "keys", handle))] if missing else []) + tail)


def _ends(members, size, cap, handle):
    head, tail = [], []
    while members:
        from_head = len(head) <= 2 * len(tail)
        key, item = members[0 if from_head else -1]
        size -= 0 if key is None else len(key) + 3
        length, room = len(dumps(item)), min(cap, size)
        if length > room:
            if room < _SMALLEST_MEMBER or isinstance(item, orjson.Fragment):
                break
            item, length = _pruned(item, room, handle), room
        (head if from_head else tail).append((key, item))
        members = members[1:] if from_head else members[:-1]
        size -= length
    return head, len(members), tail[::-1]


def _fair_cap(sizes, room):
    for place, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - place)
        if size > share:
            return max(0, share)
        room -= size
    return max(sizes)
