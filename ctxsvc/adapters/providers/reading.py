"""Adds up a message's parts as a format's reader meets them."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from ctxsvc._core.tally import LONG_PART as LONG_PART
from ctxsvc._core.tally import Tally
from ctxsvc._core.tally import json_text as json_text
from ctxsvc._core.tally import member as member
from ctxsvc._core.tally import string as string
from ctxsvc.adapters.providers import media
from ctxsvc.adapters.providers.embedded import Embedded
from ctxsvc.adapters.providers.inner_texts import has_inner_texts, without_texts
from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.conversation.entry import UNPAIRED, Image
from ctxsvc.history.format import Json
from ctxsvc.history.shorten import MEDIA_MARKER

_UNSIZED_PAGES = 3
_AUDIO_TOKENS_PER_SECOND = 32
_VIDEO_TOKENS_PER_SECOND = 300
# Sealed reasoning is base64 of the whole text, at three or more bytes a token.
_SEALED_CHARACTERS_PER_TOKEN = 4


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


def blocks_of(message: Json) -> list[Json]:
    content = message.get("content")
    return [block for block in content if isinstance(block, dict)] if type(content) is list else []


class Reading(Tally):
    """Beside the text, calls and results of a tally, it prices media and what has no rule."""

    __slots__ = ()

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
            apart = Reading(self.model, self.entry.role, 0)
            for data, media_type in found.media:
                apart.document(data, media_type)
            tokens += apart.entry.tokens
            self.entry.has_media = True
            self.entry.images += apart.entry.images
            self.entry.unsized |= apart.entry.unsized
        return tokens

    def block(self, block: Json) -> None:
        """A block of a type that has no rule of its own."""
        found = Embedded({key: item for key, item in block.items() if key != "cache_control"})
        self.searchable(json_text(found.rest))
        self.entry.tokens += self._priced(found)
        self.entry.has_own_content |= not self.is_in_result

    def awaited_call(self, block: Json) -> None:
        """A call that has no rule of its own, and whose result is for a later message."""
        before, had_content = self.entry.tokens, self.entry.has_own_content
        self.block(block)
        self.entry.has_own_content = had_content
        self.add_call(UNPAIRED, self.entry.tokens - before)
        self.calls[-1].is_optional = True

    def block_or_texts(self, block: Json) -> None:
        """As `block`, but in a result its inner texts are bodies, if it is known to have some."""
        if self.is_in_result and has_inner_texts(block):
            self.structured_result(block)
        else:
            self.block(block)

    def structured_result(self, block: Json) -> None:
        """Its texts are bodies, even in a reply, where the provider's own tools put theirs."""
        structure, texts = without_texts(block)
        self.block(structure)
        for text in texts:
            self.searchable(text, has_escapes=True)
            self.add_body(text, tokens := self.count(text))
            self.entry.tokens += tokens

    def extras(self, holder: Json, known: Collection[str]) -> None:
        for key, value in holder.items():
            if value and key not in known:
                self.charge(value, key)

    def image(self, data: str, detail: Any = None) -> None:
        level = detail if isinstance(detail, str) else None
        tokens = self.model.image_tokens(media.image_size(data), level)
        if self.model.max_images:
            tokens = max(tokens, self.count(MEDIA_MARKER))  # which may have to take its place
            self.entry.images += (Image(tokens, len(self.bodies) if self.is_in_result else None),)
        self._media(tokens)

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
            self._media(pages * self.model.page_tokens)
        elif inline and (text := media.decoded_text(data)) is not None:
            self._media(self.count(text))
        else:
            self.entry.unsized = True
            by_size = len(data) // _SEALED_CHARACTERS_PER_TOKEN
            self._media(max(_UNSIZED_PAGES * self.model.page_tokens, by_size))

    @contextmanager
    def in_one_piece(self, *, removable: bool) -> Iterator[None]:
        """What is read inside cannot be shortened, though it may be taken out whole."""
        bodies, images, tokens = len(self.bodies), self.entry.images, self.entry.tokens
        yield
        del self.bodies[bodies:]
        if inside := self.entry.images[len(images) :]:
            self.entry.images = (*images, *(Image(each.tokens) for each in inside))
        if removable and self.is_in_result:
            self.add_body(None, self.entry.tokens - tokens)

    def _media(self, tokens: int) -> None:
        self.entry.estimated = self.entry.has_media = True
        self.content(None, max(1, tokens))

    def sealed(self, visible: str, sealed: str) -> int:
        """Charges reasoning whose full text is encrypted, and returns the charge."""
        tokens = max(1, self.count(visible), len(sealed) // _SEALED_CHARACTERS_PER_TOKEN)
        self.entry.tokens += tokens
        self.entry.estimated = True
        return tokens
