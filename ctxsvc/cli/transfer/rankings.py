"""The output of `rank` or `cards rank`, read back as the ids that it names in each collection."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from ctxsvc.adapters.files.card_chunks import CardChunk, read_card_chunks
from ctxsvc.adapters.files.card_fields import field_of, find_column
from ctxsvc.adapters.files.cards import OTHER_FIELDS, parse_ids
from ctxsvc.adapters.files.columns import Column
from ctxsvc.adapters.files.text import file_error, quoted, read_lines, rereadable
from ctxsvc.base import checks
from ctxsvc.batch.input_file import InputFile
from ctxsvc.batch.listing import addressed, is_address
from ctxsvc.batch.parts import require_arrow
from ctxsvc.errors import InvalidArgument, invalid

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_OF_ONE_CARD = ("id", "index", "score", "input_index", "input_score", *OTHER_FIELDS)
_IF_ALL_ONE = "If all the cards are of one collection, give --one-collection"


@dataclass(slots=True)
class RankedIds:
    """`unplaced` counts the cards that lack a value which the template needs."""

    is_template: bool
    by_collection: dict[str, list[str]] = field(default_factory=dict)
    unplaced: int = 0


def read_ranking(path: str, name: str, encoding: str | None, one_collection: bool) -> RankedIds:
    """`name` is a collection's, or a template such as {user_id}/cards.

    The whole file is checked here, before any card is touched.
    """
    ranked = RankedIds(is_template=not one_collection and bool(_PLACEHOLDER.search(name)))
    file = path
    for chunk in filter(lambda chunk: chunk.size, _chunks(path, encoding)):
        file = chunk.file
        if "id" not in chunk.columns or find_column("score", chunk.names) is None:
            problem = "is not a ranking, which has an id and a score for each card"
            raise file_error(file, f"{problem}; give the output of rank --json or rank --output")
        if not (ranked.is_template or one_collection):
            _refuse_groups(chunk)
        names = _filled(name, chunk) if ranked.is_template else [name] * chunk.size
        for collection, card in zip(names, _ids(chunk), strict=True):
            if collection is None:
                ranked.unplaced += 1
            else:
                ranked.by_collection.setdefault(collection, []).append(card)
    for collection, ids in ranked.by_collection.items():
        checks.name("collection", collection)
        if len(counts := Counter(ids)) < len(ids) and not one_collection:
            problem = f"has the id {quoted(counts.most_common(1)[0][0])} more than once"
            mend = "rank with --group-by, and put that column in the name, as in {user_id}/cards"
            raise file_error(file, f"{problem}, so it may span users; {mend}. {_IF_ALL_ONE}")
        ids[:] = counts
    return ranked


def _chunks(path: str, encoding: str | None) -> Iterator[CardChunk]:
    with ExitStack() as stack:
        is_remote = is_address(path)
        file = addressed(path) if is_remote else InputFile(stack.enter_context(rereadable(path)))
        if file.is_parquet:
            require_arrow(file.name)
            from ctxsvc.batch.parquet_cards import parquet_chunk

            yield parquet_chunk(file)
            return
        text = stack.enter_context(file.as_text())
        # As JSON Lines, a ranking of no cards is an empty file.
        if any(map(str.strip, read_lines(text, encoding))):
            yield from read_card_chunks(text, encoding=encoding)


def _refuse_groups(chunk: CardChunk) -> None:
    """A file does not say which column it was grouped by, so any but a card's own may be it."""
    for column in filter(None, chunk.names):
        is_own = field_of(column) not in (None, "id")
        if not is_own and not any(find_column(each, [column]) for each in _OF_ONE_CARD):
            problem = f"has the column {quoted(column)}, so its ids may be of several users"
            mend = f"put it in the collection's name, as in {{{column}}}/cards"
            raise file_error(chunk.file, f"{problem}; {mend}. {_IF_ALL_ONE}")


def _ids(chunk: CardChunk) -> list[str]:
    """Only a table pads its cells. Elsewhere " a" and "a" are two cards."""
    column = chunk.columns["id"]
    is_exact = chunk.delimiter is None and all(isinstance(cell, str) for cell in column.cells)
    ids = column.cells if is_exact else parse_ids(column)
    return Column(column.file, "id", ids, column.places, column.unit).parse(_checked_id)


def _checked_id(cell: str) -> str:
    try:
        return checks.name("id", cell)
    except InvalidArgument as error:
        raise InvalidArgument(str(error).removeprefix("id: ")) from None


def _filled(template: str, chunk: CardChunk) -> list[str | None]:
    """Each card's collection, or None where a value is missing."""
    pieces: list[Sequence[str | None]] = []
    for place, piece in enumerate(_PLACEHOLDER.split(template)):
        pieces.append(_values(piece, chunk) if place % 2 else [piece] * chunk.size)
    return [None if None in row else "".join(row) for row in zip(*pieces, strict=True)]


def _values(name: str, chunk: CardChunk) -> list[str | None]:
    if (column := find_column(name, chunk.names)) is None:
        known = ", ".join(map(quoted, chunk.names[:20]))
        problem = f"names the column {quoted(name)}, and {chunk.file} has only {known}"
        raise invalid("collection", f"{problem}; rank with --group-by or --keep")
    texts = ["" if cell is None else str(cell) for cell in chunk.column(column).cells]
    return [(text.strip() if chunk.delimiter else text) or None for text in texts]
