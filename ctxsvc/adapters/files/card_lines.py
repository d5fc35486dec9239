"""A long file of JSON Lines as chunks, so that it need not be held whole."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from ctxsvc.adapters.files.card_chunks import CardChunk, is_card, object_chunk
from ctxsvc.adapters.files.json_values import ROUNDING_DECODER, json_values
from ctxsvc.adapters.files.text import StrPath, file_name, read_lines
from ctxsvc.errors import InvalidArgument, LimitExceeded


def keys_of_lines(path: StrPath, encoding: str, rows: int) -> list[str] | None:
    """Every key of a file that has over `rows` lines, with a card on each.

    None for any other file, faulty ones included: the reader of whole files takes those.
    """
    if not any(islice(read_lines(path, encoding), rows, None)):
        return None
    keys: dict[str, Any] = {}
    seen: set[tuple[Any, ...]] = set()
    try:
        for _, cards in _batches(path, encoding, rows):
            for card in cards:
                if not isinstance(card, dict):
                    return None
                if (shape := (*card, *map(type, card.values()))) not in seen:
                    if not is_card(card):
                        return None
                    seen.add(shape)
                    keys |= dict.fromkeys(card)
    except (InvalidArgument, LimitExceeded):
        return None
    return list(keys) or None


def line_chunks(path: StrPath, encoding: str, rows: int, keys: list[str]) -> Iterator[CardChunk]:
    """`keys` come from `keys_of_lines`, so that every chunk has the same columns."""
    start = 0
    for lines, cards in _batches(path, encoding, rows):
        if cards:
            yield object_chunk(cards, file_name(path), lines, "line", start=start, file_keys=keys)
        start += len(cards)


def _batches(path: StrPath, encoding: str, rows: int) -> Iterator[tuple[list[int], list[Any]]]:
    """The values in each `rows` lines, after the numbers of their lines."""
    lines = read_lines(path, encoding)
    for before in count(0, rows):
        if not (text := "".join(islice(lines, rows))):
            return
        values = list(json_values(text, file_name(path), ROUNDING_DECODER))
        yield [before + line for line, _ in values], [value for _, value in values]
