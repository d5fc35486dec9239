"""Shortens tool results to their head and tail, around a visible marker. JSON stays JSON."""

import json
import unicodedata
from collections.abc import Callable
from typing import Any

import orjson

from ctxsvc.history.conversation.entry import Body, Edit
from ctxsvc.history.handles import with_page

Count = Callable[[str], int]

MEDIA_MARKER = "[… media cut …]"
NOT_JSON = object()
UNWIELDY = object()  # JSON that nests too deeply to write again, or holds half of a surrogate pair
_SMALLEST_MEMBER = 24  # characters worth giving to one member of an array or object


def marker(count: int, unit: str, handle: str) -> str:
    return f"[… {count} {unit} in {handle} …]" if handle else f"[… {count} {unit} cut …]"


def shorten_bodies(bodies: list[tuple[int, Body]], cap: int, count: Count) -> Edit | None:
    """Brings each body down to `cap` tokens, or as near as its marker allows."""
    cuts = [
        (position, body, *_cut(body, cap, count)) for position, body in bodies if body.tokens > cap
    ]
    return edit_of([cut for cut in cuts if cut[3] < cut[1].tokens]) if cuts else None


def edit_of(cuts: list[tuple[int, Body, str, int]]) -> Edit | None:
    """From each body's position, the body, its new text and the tokens of that."""
    if not cuts:
        return None
    return Edit(
        sum(body.tokens - tokens for _, body, _, tokens in cuts),
        tuple([(position, text) for position, body, text, _ in cuts if body.part is None]),
        parts=tuple([(body.part, text) for _, body, text, _ in cuts if body.part is not None]),
    )


def least_tokens(body: Body, count: Count) -> int:
    if body.least is None:
        shortest = MEDIA_MARKER if body.text is None else _cutter(body.text, body.handle)(0)
        body.least = min(body.tokens, count(shortest))
    return body.least


def _cut(body: Body, cap: int, count: Count) -> tuple[str, int]:
    if body.text is None:
        return MEDIA_MARKER, count(MEDIA_MARKER)
    if (last := body.last_cut) and last[0] == cap:
        return last[1:]
    cut_to = _cutter(body.text, body.handle)
    best = cut_to(0)
    least = best_tokens = count(best)
    low, high = 0, len(body.text)
    size = len(body.text) * (cap - least) // body.tokens
    for attempt in range(16):
        if not low < size < high or best_tokens >= cap - 2 - cap // 32:
            break
        text = cut_to(size)
        tokens = count(text)
        if tokens > cap:
            high = size
        else:
            low = size
            if tokens > best_tokens:
                best, best_tokens = text, tokens
            if attempt >= 3:
                break
        size = size * (cap - least - 1) // max(1, tokens - least)
        if attempt >= 3 or not low < size < high:
            size = (low + high) // 2
    body.last_cut = cap, best, best_tokens
    return best, best_tokens


def parsed_json(text: str) -> Any:
    """A string, array or object, with each number as it was written. Or NOT_JSON, or UNWIELDY."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return NOT_JSON
    try:
        raw = orjson.Fragment
        value = json.loads(text, parse_int=raw, parse_float=raw, parse_constant=raw)
        orjson.dumps(value)
    except ValueError:
        return NOT_JSON
    except (RecursionError, orjson.JSONEncodeError):
        return UNWIELDY
    return value


def _cutter(text: str, handle: str) -> Callable[[int], str]:
    """A function that gives the text in about that many characters, plus its markers."""
    value = parsed_json(text)
    if value is NOT_JSON:
        return lambda size: cut_text(
            text, size, handle and with_page(handle, text, size - size // 3)
        )
    if value is UNWIELDY:
        return lambda size: json.dumps({"text": cut_text(text, size, handle)})
    return lambda size: orjson.dumps(_prune(value, size, handle)).decode()


def cut_text(text: str, size: int, handle: str = "") -> str:
    if size >= len(text):
        return text
    head, tail = size - size // 3, len(text) - size // 3
    while head and continues_character(text, head):
        head -= 1
    while tail < len(text) and continues_character(text, tail):
        tail += 1
    return text[:head] + marker(tail - head, "chars", handle) + text[tail:]


def continues_character(text: str, at: int) -> bool:
    """Whether a cut here would split an accented letter, a flag or a joined emoji."""
    character, previous = text[at], text[at - 1]
    if character.isascii():
        return False
    return (
        unicodedata.category(character)[0] == "M"
        or "\u200d" in (character, previous)
        or "\U0001f3fb" <= character <= "\U0001f3ff"
        or "\U0001f1e6" <= min(character, previous) <= max(character, previous) <= "\U0001f1ff"
    )


def _prune(value: Any, size: int, handle: str) -> Any:
    if isinstance(value, str):
        return min(value, cut_text(value, size, handle), key=len)
    if isinstance(value, list) and value:
        head, tail = _ends([(0, item) for item in value], size, handle, spread=False)
        gap = [marker(len(value) - len(head) - len(tail), "items", handle)]
        return [*head, *(gap if len(head) + len(tail) < len(value) else ()), *tail]
    if isinstance(value, dict) and value:
        keys = list(value)
        head, tail = _ends([(len(key) + 3, value[key]) for key in keys], size, handle, spread=True)
        pruned = dict(zip(keys, head, strict=False))
        if missing := len(keys) - len(head) - len(tail):
            pruned["…"] = marker(missing, "keys", handle)
        return pruned | dict(zip(keys[len(keys) - len(tail) :], tail, strict=True))
    return value


def _ends(
    members: list[tuple[int, Any]], size: int, handle: str, spread: bool
) -> tuple[list[Any], list[Any]]:
    """The members kept from each end. Each comes with the length of its key.

    An object's members differ, so with `spread` the large ones shrink to let the rest in. An
    array's are alike, so whole ones are worth more than many stumps.
    """
    cap = size
    if spread and len(members) * 4 < size:
        lengths = [len(orjson.dumps(item)) for _, item in members]
        keys = sum(key for key, _ in members)
        cap = max(2 * _SMALLEST_MEMBER, fair_cap(lengths, size - keys))
    head: list[Any] = []
    tail: list[Any] = []
    while len(head) + len(tail) < len(members):
        from_head = len(head) <= 2 * len(tail)
        key, item = members[len(head) if from_head else -1 - len(tail)]
        length, room = len(orjson.dumps(item)), min(cap, size - key)
        if length > room:
            if room < _SMALLEST_MEMBER or isinstance(item, orjson.Fragment):
                break
            item, length = _prune(item, room, handle), room
        (head if from_head else tail).append(item)
        size -= key + length
    return head, tail[::-1]


def fair_cap(sizes: list[int], room: int) -> int:
    """The highest cap under which the sizes, each cut down to it, fit the room."""
    for place, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - place)
        if size > share:
            return max(0, share)
        room -= size
    return max(sizes, default=0)
