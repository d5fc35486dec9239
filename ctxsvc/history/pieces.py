"""Splits a long text into pieces, and writes it again with only some of them. JSON stays JSON."""

import json
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import orjson

from ctxsvc._core.markers import continues_character, marker
from ctxsvc._core.shortening import NOT_JSON, parsed_json
from ctxsvc.history import handles

PIECE_CHARACTERS = 400
_LEAD_CHARACTERS = 100  # of the first line, which says what the rest is and always stays
_PROSE_CHARACTERS = 60  # the least of a piece of prose, which goes on to the end of a sentence
_END_OF_SENTENCE = re.compile(r"[.!?] |[\n。！？]")
_FEW_KEYS = 16  # an object at the top with no more than this keeps every one
_DEEPEST = 6  # below this, a value is one piece whatever its size


class _Text(NamedTuple):
    """A string. Its pieces lie between the `bounds`, and what is before the first always stays."""

    text: str
    bounds: list[int]
    first: int


class _Members(NamedTuple):
    """Members of an array or object that stay or go together, or one that has pieces of its own."""

    keys: list[Any]
    inner: "_Text | _Container | None"
    pieces: range  # empty if they always stay


class _Container(NamedTuple):
    value: Any
    groups: list[_Members]
    keeps_keys: bool


class Pieces:
    """`texts` holds each piece as it reads, without JSON's escapes."""

    def __init__(self, text: str, is_prose: bool = False) -> None:
        self.texts: list[str] = []
        self._is_prose = is_prose
        value = parsed_json(text)
        self._is_json = isinstance(value, str | list | dict)
        if self._is_json:
            self._root = self._node(value, 0)
        else:
            self._root = self._text(text, has_lead=True)
            self._wraps = value is not NOT_JSON

    def __len__(self) -> int:
        return len(self.texts)

    def written(self, kept: Sequence[int], handle: str, is_paged: bool) -> str:
        """`kept` is true for each piece that stays. A marker stands for each run of the others."""
        if self._is_json:
            # Inside JSON it is not known on which page of the original text a gap begins.
            return orjson.dumps(self._value(self._root, kept, handle)).decode()
        assert isinstance(self._root, _Text)
        text = self._string(self._root, kept, handle, is_paged)
        return json.dumps({"text": text}) if self._wraps else text

    def _text(self, text: str, has_lead: bool) -> _Text:
        first = len(self.texts)
        end_of = _end_of_sentences if self._is_prose else _end_of_piece
        bounds = [end_of(text, 0, _LEAD_CHARACTERS) if has_lead and not self._is_prose else 0]
        while (start := bounds[-1]) < len(text):
            bounds.append(end_of(text, start, PIECE_CHARACTERS))
            self.texts.append(text[start : bounds[-1]])
        return _Text(text, bounds, first)

    def _node(self, value: Any, depth: int, has_lead: bool = True) -> "_Text | _Container":
        if isinstance(value, str):
            return self._text(value, has_lead)
        is_object = isinstance(value, dict)
        keeps_keys = is_object and not depth and len(value) <= _FEW_KEYS
        groups: list[_Members] = []
        keys: list[Any] = []
        texts: list[str] = []

        def close_group() -> None:
            if keys:
                groups.append(_Members(keys.copy(), None, range(len(self), len(self) + 1)))
                self.texts.append(_unescaped("\n".join(texts)))
                del keys[:], texts[:]

        for key, member in value.items() if is_object else enumerate(value):
            text = orjson.dumps(member).decode()
            is_large = len(text) > (PIECE_CHARACTERS // 2 if keeps_keys else PIECE_CHARACTERS)
            if is_large and depth < _DEEPEST and isinstance(member, str | list | dict):
                close_group()
                first, inner = len(self), self._node(member, depth + 1, has_lead=keeps_keys)
                groups.append(_Members([key], inner, range(first, len(self))))
            elif keeps_keys:
                groups.append(_Members([key], None, range(0)))
            else:
                keys.append(key)
                texts.append(f"{key}: {text}" if is_object else text)
                if sum(map(len, texts)) >= PIECE_CHARACTERS:
                    close_group()
        close_group()
        return _Container(value, groups, keeps_keys)

    def _value(self, node: "_Text | _Container", kept: Sequence[int], handle: str) -> Any:
        if isinstance(node, _Text):
            return self._string(node, kept, handle, is_paged=False)

        def stays(group: _Members) -> bool:
            return node.keeps_keys or any(kept[group.pieces.start : group.pieces.stop])

        members: list[tuple[Any, Any]] = []
        gone = 0
        for is_kept, run in groupby(node.groups, stays):
            groups = list(run)
            if is_kept:
                for keys, inner, _ in groups:
                    if inner is None:
                        members += [(key, node.value[key]) for key in keys]
                    else:
                        members.append((keys[0], self._value(inner, kept, handle)))
                continue
            count = sum(len(each.keys) for each in groups)
            if isinstance(node.value, list):
                members.append((None, marker(count, "items", handle)))
            else:
                gone += count
        if isinstance(node.value, list):
            return [member for _, member in members]
        missing = {"…": marker(gone, "keys", handle)} if gone else {}
        return dict(members) | missing

    def _string(self, node: _Text, kept: Sequence[int], handle: str, is_paged: bool) -> str:
        text, bounds, first = node
        parts = [text[: bounds[0]]]
        for is_kept, run in groupby(range(len(bounds) - 1), lambda piece: kept[first + piece]):
            pieces = list(run)
            start, end = bounds[pieces[0]], bounds[pieces[-1] + 1]
            if is_kept:
                parts.append(text[start:end])
            else:
                place = handles.with_page(handle, text, start) if is_paged else handle
                parts.append(marker(end - start, "chars", place))
                parts.append("\n" if end < len(text) and text[end - 1] == "\n" else "")
        return "".join(parts)


def _end_of_piece(text: str, start: int, size: int) -> int:
    """At the end of a line if one is near, or else of a word."""
    end = start + size
    if end + size // 4 >= len(text):
        return len(text)
    for boundary in "\n ":
        if (found := text.rfind(boundary, start + size // 8, end)) >= 0:
            return found + 1
    while end > start + 1 and continues_character(text, end):
        end -= 1
    return end


def _end_of_sentences(text: str, start: int, size: int) -> int:
    found = _END_OF_SENTENCE.search(text, start + _PROSE_CHARACTERS, start + size)
    return found.end() if found else _end_of_piece(text, start, size)


def _unescaped(text: str) -> str:
    return text.replace("\\n", "\n").replace("\\t", " ").replace('\\"', '"')
