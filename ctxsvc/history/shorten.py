"""Turns a cap on the tokens of tool results into the edit that shortens them."""

from collections.abc import Callable

from ctxsvc._core.shortening import Shortener
from ctxsvc.history.conversation.entry import Body, Edit
from ctxsvc.history.handles import with_page

Count = Callable[[str], int]

MEDIA_MARKER = "[… media cut …]"


def shorten_bodies(bodies: list[tuple[int, Body]], cap: int, count: Count) -> Edit | None:
    """Brings each body down to `cap` tokens, or as near as its marker allows."""
    cuts = []
    for position, body in bodies:
        if body.tokens > cap:
            text, tokens = _cut(body, cap, count)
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
            shortest = Shortener(body.text, body.handle, with_page).in_characters(0)
        body.least = min(body.tokens, count(shortest))
    return body.least


def _cut(body: Body, cap: int, count: Count) -> tuple[str, int]:
    if body.text is None:
        return MEDIA_MARKER, count(MEDIA_MARKER)
    if not (last := body.last_cut) or last[0] != cap:
        shortened = Shortener(body.text, body.handle, with_page).in_tokens(cap, body.tokens, count)
        body.last_cut = last = cap, *shortened
    return last[1:]
