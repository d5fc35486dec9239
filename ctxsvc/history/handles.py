"""Handles, by which what the agent strategy cut can be fetched again.

A handle is a digest of content, and nothing is stored for it. So it is the same in any process, and
it stops working when its text is edited or removed. It stands for one text, or for a stretch of
messages. A stretch's digest covers the history up to its end, and is followed by where it starts.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ctxsvc.base import checks, jsontext
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import NotFound, invalid
from ctxsvc.history.conversation.entry import SYSTEM, Entry
from ctxsvc.history.quoting import QUOTE, quotations

PREFIX = "cut:"
_PAGE_CHARACTERS = 6000
_HASHED_AT_ONCE = 2**18  # characters, so that a huge text is not copied whole
_DIGITS = 10  # 40 bits, so that two texts of one history as good as never share a handle
_HANDLE = re.compile(rf"(?:{PREFIX})?([0-9a-f]{{6,{_DIGITS}}})([0-9a-f]{{0,6}})")

TOOL_NAME = "fetch_cut_text"
_TOOL = re.compile(rf'{TOOL_NAME}"(?:,|}}|:)'.encode())
TOOL_DESCRIPTION = (
    "Parts of this conversation were cut to save room, and a marker such as "
    "[… 900 chars in cut:3fa9c1d2e4 …] stands for each. This gives the original text, a page at a "
    "time. Use it when you need something that was cut, rather than guessing it."
)


def tool_parameters() -> dict[str, Any]:
    """Both are required, so that a model cannot undo a cut in one call."""
    return {
        "type": "object",
        "properties": {
            "handle": {"type": "string", "description": "From the marker, with its cut: prefix."},
            "page": {"type": "integer", "description": "The page that the marker names, or 1."},
        },
        "required": ["handle", "page"],
    }


def is_offered(tools: Any) -> bool:
    """Whether the request has the tool, under its own name or with a server's before it."""
    return bool(tools) and _TOOL.search(jsontext.dumps(tools)) is not None


def _digest(earlier: bytes, text: str, size: int) -> bytes:
    digest = hashlib.blake2b(earlier, digest_size=size)
    for start in range(0, len(text), _HASHED_AT_ONCE):
        digest.update(text[start : start + _HASHED_AT_ONCE].encode(errors="surrogatepass"))
    return digest.digest()


def of_text(text: str) -> str:
    return PREFIX + _digest(b"", text, _DIGITS // 2).hex()


def digests(entries: Sequence[Entry], earlier: bytes = b"") -> Iterator[bytes]:
    """For each entry, a digest of it and of all before it. `earlier` is that of the one before."""
    for entry in entries:
        if entry.role is not SYSTEM:  # which callers change, or send beside the messages
            earlier = _digest(earlier, entry.text, 16)
        yield earlier


def of_stretch(entries: Sequence[Entry], first: int, last_digest: bytes) -> str:
    start = sum(entry.role is not SYSTEM for entry in entries[:first])
    return f"{PREFIX}{last_digest.hex()[:_DIGITS]}{start:x}"


def with_page(handle: str, text: str, gap: int) -> str:
    """Says on which page a gap in the text begins, if it has several."""
    return f"{handle} page {_page_of(gap)}" if len(text) > _PAGE_CHARACTERS else handle


def _page_of(offset: int) -> int:
    return offset // _PAGE_CHARACTERS + 1


def fetch(entries: Sequence[Entry], handle: str, page: int | None) -> str:
    """The whole text, or one page of it with a line that says how many there are."""
    found = _HANDLE.fullmatch(checks.text("handle", handle).strip().lower())
    text = start = None
    if found:
        digest, start = found.groups()
        text = (
            _stretch(entries, digest, int(start, 16)) if start else _text(entries, PREFIX + digest)
        )
    if text is None:
        raise NotFound(
            f"handle: {handle[:40]!r} stands for nothing in these messages; copy it from a marker, "
            "and give the whole history, with that text as it was",
            field="handle",
        )
    if page is None:
        return text
    page = checks.whole("page", page, least=1)
    # A page of a stretch may begin in the middle of a quotation.
    opening = QUOTE if start and page > 1 else ""
    return opening + _page(text, page)


def _text(entries: Sequence[Entry], handle: str) -> str | None:
    for entry in reversed(entries):
        checkpoint()
        texts = [body.text for body in entry.bodies] + [part.text for part in entry.parts]
        for text in texts:
            if text is not None and of_text(text).startswith(handle):
                return text
    return None


def _stretch(entries: Sequence[Entry], digest: str, start: int) -> str | None:
    said = [entry for entry in entries if entry.role is not SYSTEM]
    for last, so_far in enumerate(digests(said)):
        checkpoint()
        if so_far.hex().startswith(digest) and start <= last:
            whole = [entry.unabridged() for entry in said[start : last + 1]]
            return "\n\n".join(each for entry in whole for each in quotations(entry))
    return None


def _page(text: str, page: int) -> str:
    pages = _page_of(max(0, len(text) - 1))
    if page > pages:
        raise invalid("page", f"is {page:,}; give one from 1 to {pages:,}")
    shown = text[(page - 1) * _PAGE_CHARACTERS : page * _PAGE_CHARACTERS]
    return shown if pages == 1 else f"{shown}\n[page {page:,} of {pages:,}]"
