"""Turns a cap on the tokens of tool results into the edit that shortens them."""

from collections.abc import Callable

from ctxsvc._core.shortening import Shortener
from ctxsvc.history.conversation.entry import Body, Edit
from ctxsvc.history.handles import with_page

Count = Callable[[str], int]
Parsed = dict[Body, Shortener]  # long ones, for a caller who will shorten them again and again

MEDIA_MARKER = "[… media cut …]"
_WORTH_KEEPING_PARSED = 8192  # characters
_MOST_KEPT_PARSED = 16


def shorten_bodies(
    bodies: list[tuple[int, Body]], cap: int, count: Count, parsed: Parsed | None = None
) -> Edit | None:
    """Brings each body down to `cap` tokens, or as near as its marker allows."""
    cuts = []
    for position, body in bodies:
        if body.tokens > cap:
            text, tokens = _cut(body, cap, count, parsed)
            if tokens < body.tokens:
                cuts.append((position, body, text, tokens))
    return edit_of(cuts)


def edit_of(cuts: list[tuple[int, Body, str, int]]) -> Edit | None:
    """From each body's position, the body, its new text and the tokens of that."""
    saved, bodies, parts = 0, [], []
    for position, body, text, tokens in cuts:
        saved += body.tokens - tokens
        if body.part is None:
            bodies.append((position, text))
        else:
            parts.append((body.part, text))
    return Edit(saved, tuple(bodies), parts=tuple(parts)) if cuts else None


def least_tokens(body: Body, count: Count) -> int:
    if body.least is None:
        shortest = MEDIA_MARKER
        if body.text is not None:
            shortest = _shortener(body, body.text).in_characters(0)
        body.least = min(body.tokens, count(shortest))
    return body.least


def _shortener(body: Body, text: str) -> Shortener:
    return Shortener(text, body.handle, with_page if body.is_paged else None)


def _cut(body: Body, cap: int, count: Count, parsed: Parsed | None) -> tuple[str, int]:
    if body.text is None:
        return MEDIA_MARKER, count(MEDIA_MARKER)
    if not (last := body.last_cut) or last[0] != cap:
        shortener = (parsed and parsed.pop(body, None)) or _shortener(body, body.text)
        if parsed is not None and len(body.text) >= _WORTH_KEEPING_PARSED:
            parsed[body] = shortener
            if len(parsed) > _MOST_KEPT_PARSED:
                del parsed[next(iter(parsed))]
        body.last_cut = last = cap, *shortener.in_tokens(cap, body.tokens, count)
    return last[1:]
