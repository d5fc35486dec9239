"""Adds up a message's parts as a format's reader meets them."""

import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from ctxsvc.adapters.formats import media
from ctxsvc.adapters.formats.embedded import Embedded
from ctxsvc.adapters.models.table import Model
from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.conversation.entry import Body, Call, Entry, Result, Role
from ctxsvc.history.format import Json

LONG_PART = 500  # characters

_UNSIZED_PAGES = 3
_AUDIO_TOKENS_PER_SECOND = 32
_VIDEO_TOKENS_PER_SECOND = 300
_USUAL_ARGUMENTS = 4
_LONGEST_NAME = 64  # of a tool. The LangChain adapter puts arguments that must stay after it.
# Sealed reasoning is base64 of the whole text, at three or more bytes a token.
_SEALED_CHARACTERS_PER_TOKEN = 4
# JSON inside a JSON string has two backslashes before each u.
_ESCAPE = re.compile(r'(?:\\\\?u[0-9a-fA-F]{4})+|\\["\\/nrt]')
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


def json_text(value: Any) -> str:
    """Compact JSON with no character escaped that need not be, as a model would read it."""
    if isinstance(value, str):
        return value
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:
        pass
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except ValueError:
        raise InvalidArgument("holds a number too long for JSON; give it as text") from None
    except RecursionError:
        raise InvalidArgument("nests deeper than JSON can; flatten it") from None


def _readable(text: str) -> str:
    """A tool's JSON with its escapes undone, since they hide words from search and summaries."""
    is_json = "\\" in text and text.lstrip().startswith(("{", "[", '"'))
    return _ESCAPE.sub(_unescaped, text) if is_json else text


def _unescaped(found: re.Match[str]) -> str:
    escape = found[0]
    if len(escape) == 2:
        return _ESCAPED.get(escape[1], escape[1])
    units = bytes.fromhex(escape.replace("\\", "").replace("u", ""))
    return units.decode("utf-16-be", "replace")


def _argument_count(arguments: str) -> int:
    """Shortening must not change it, so it is fixed for long ones, and for any with a marker."""
    if len(arguments) >= LONG_PART or "…" in arguments or "\\u2026" in arguments:
        return _USUAL_ARGUMENTS
    try:
        value = orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return 1
    return len(value) if isinstance(value, dict) else 1


def objects(field: str, value: Any) -> list[Json]:
    """A list of JSON objects, which may be null."""
    if value is None:
        return []
    if not isinstance(value, list):
        raise invalid(field, f"is {checks.kind_of(value)}; give a list of objects")
    for row, item in enumerate(value):
        if not isinstance(item, dict):
            raise invalid(field, f"is {checks.kind_of(item)}; give an object", row=row)
    return value


def member(holder: Json, key: str) -> Json:
    """An object inside another, or an empty one."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def blocks_of(message: Json) -> list[Json]:
    content = message.get("content")
    return [block for block in content if isinstance(block, dict)] if type(content) is list else []


def string(holder: Json, key: str) -> str:
    value = holder.get(key)
    return "" if value is None else json_text(value)


class Reading:
    """Between `begin_result` and `end_result`, text and media become bodies of that result."""

    __slots__ = (
        "_bodies",
        "_calls",
        "_model",
        "_result_from",
        "_results",
        "_texts",
        "count",
        "entry",
    )

    def __init__(self, model: Model, role: Role, overhead: int) -> None:
        self.entry = Entry(role, overhead, has_own_content=False)
        self.count = model.tokenizer.count
        self._model = model
        self._texts: list[str] = []
        self._calls: list[Call] = []
        self._results: list[Result] = []
        self._bodies: list[Body] = []
        self._result_from: int | None = None

    def finish(self) -> Entry:
        entry = self.entry
        entry.text = "\n".join(self._texts)
        if self._calls or self._results:
            entry.calls, entry.results = tuple(self._calls), tuple(self._results)
            entry.bodies = tuple(self._bodies)
        return entry

    def text(self, text: str) -> None:
        if text:
            self._texts.append(text if self._result_from is None else _readable(text))
        self._content(text, self.count(text))

    def _content(self, text: str | None, tokens: int) -> None:
        entry = self.entry
        entry.tokens += tokens
        if self._result_from is not None:
            self._bodies.append(Body(len(self._results), text, tokens))
        elif tokens:
            entry.has_own_content = True

    def charge(self, value: Any, key: str = "") -> None:
        """For what is passed through as it is: charged by its size, and never cut."""
        self.entry.tokens += self.price(value, key)

    def price(self, value: Any, key: str = "") -> int:
        """What `charge` would add, for a value that goes wherever a call goes."""
        return self._priced(Embedded(value, key))

    def _priced(self, found: Embedded) -> int:
        self.entry.estimated = True
        tokens = self.count(json_text(found.rest))
        tokens += sum(map(len, found.sealed)) // _SEALED_CHARACTERS_PER_TOKEN
        if found.media:
            apart = Reading(self._model, self.entry.role, 0)
            for data, media_type in found.media:
                apart.document(data, media_type)
            tokens += apart.entry.tokens
            self.entry.has_media = True
            self.entry.unsized |= apart.entry.unsized
        return tokens

    def block(self, block: Json) -> None:
        """A block of a type that has no rule of its own."""
        found = Embedded({key: item for key, item in block.items() if key != "cache_control"})
        self._texts.append(json_text(found.rest))
        self.entry.tokens += self._priced(found)
        self.entry.has_own_content |= self._result_from is None

    def extras(self, holder: Json, known: Collection[str]) -> None:
        for key, value in holder.items():
            if value and key not in known:
                self.charge(value, key)

    def image(self, data: str, detail: Any = None) -> None:
        level = detail if isinstance(detail, str) else None
        self._media(self._model.image_tokens(media.image_size(data), level))

    def document(self, data: str, mime_type: str = "") -> None:
        """`data` is base64 or a data URL. Anything else is a reference, which is never fetched."""
        if data.startswith("data:"):
            mime_type = data[5:100].partition(";")[0]
        inline = bool(data) and "://" not in data[:16]
        if mime_type.startswith("image/"):
            self.image(data)
        elif inline and mime_type.startswith("audio/"):
            self._media(math.ceil(media.audio_seconds(data) * _AUDIO_TOKENS_PER_SECOND))
        elif inline and mime_type.startswith("video/"):
            self._media(math.ceil(media.video_seconds(data) * _VIDEO_TOKENS_PER_SECOND))
        elif inline and (pages := media.pdf_pages(data)):
            self._media(pages * self._model.page_tokens)
        elif inline and (text := media.decoded_text(data)) is not None:
            self._media(self.count(text))
        else:
            self.entry.unsized = True
            by_size = len(data) // _SEALED_CHARACTERS_PER_TOKEN
            self._media(max(_UNSIZED_PAGES * self._model.page_tokens, by_size))

    @contextmanager
    def in_one_piece(self, *, removable: bool) -> Iterator[None]:
        """What is read inside cannot be shortened, though it may be taken out whole."""
        bodies, tokens = len(self._bodies), self.entry.tokens
        yield
        del self._bodies[bodies:]
        if removable and self._result_from is not None:
            self._bodies.append(Body(len(self._results), None, self.entry.tokens - tokens))

    def _media(self, tokens: int) -> None:
        self.entry.estimated = self.entry.has_media = True
        self._content(None, max(1, tokens))

    def sealed(self, visible: str, sealed: str) -> int:
        """Charges reasoning whose full text is encrypted, and returns the charge."""
        tokens = max(1, self.count(visible), len(sealed) // _SEALED_CHARACTERS_PER_TOKEN)
        self.entry.tokens += tokens
        self.entry.estimated = True
        return tokens

    def call(self, call_id: str, name: str, arguments: str, extra_tokens: int = 0) -> None:
        """The model never sees an id. Where a result is headed by the name, the call pays."""
        count, framing = self.count, self._model.framing
        tokens = framing.call + count(name) + count(arguments)
        if framing.names_results:
            tokens += count(name[:_LONGEST_NAME])
        # A call's cost cannot depend on its neighbours, so each is charged as one of several.
        tokens += framing.parallel_call + extra_tokens
        if framing.argument:
            tokens += framing.argument * _argument_count(arguments)
        self._texts.append(f"{name} {_readable(arguments)}")
        self.entry.tokens += tokens
        self.entry.estimated = True
        self._calls.append(Call(call_id, tokens))

    def begin_result(self) -> None:
        self._result_from = self.entry.tokens

    def end_result(self, *ids: str) -> None:
        entry = self.entry
        entry.tokens += self._model.framing.result
        entry.estimated = True
        self._results.append(Result(ids, entry.tokens - (self._result_from or 0)))
        self._result_from = None
