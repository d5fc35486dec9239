"""Delimited text: where its header is, what separates its cells, and its rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ctxsvc.adapters.files.text import file_error
from ctxsvc.base.limits import DEFAULT_LIMITS

# The header is looked for in this many lines from the top.
HEADER_LINES = 100

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n?', re.IGNORECASE)
_NOTHING = re.compile(r"[\s\x1a]*|[\s:+|]*[-=_]{2}[-=_\s:+|]*")

Row = tuple[int, list[str]]


@dataclass(frozen=True, slots=True)
class Layout:
    """`header_line` counts from 1."""

    delimiter: str
    header_line: int
    header: tuple[str, ...]


def sniff_layout(lines: Sequence[str], known: Callable[[Sequence[str]], int]) -> Layout | None:
    """The layout of a table that starts with `lines`, or None if no header is among them.

    `known` counts the column names it recognises in a row. The header is the first row with the
    most, which passes over titles and settles the delimiter whatever the cells below hold.
    """
    declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
    delimiters = declared[1] if declared and declared[1] not in '" ' else _DELIMITERS
    best, most = None, 0
    for delimiter in delimiters:
        for index, line in enumerate(lines[:HEADER_LINES]):
            # A name with a line break in it carries the header on to the next lines.
            text = lines[index : index + 5] if line.count('"') % 2 else [line]
            with suppress(csv.Error):
                cells = next(csv.reader(text, delimiter=delimiter, skipinitialspace=True))
                count = known(cells)
                earlier = best is not None and index + 1 < best.header_line
                if count > most or (count == most and earlier):
                    best, most = Layout(delimiter, index + 1, tuple(map(str.strip, cells))), count
    return best


def read_rows(lines: Iterable[str], layout: Layout, name: str) -> Iterator[Row]:
    """The rows under the header, each with its first line and at least the header's width.

    `lines` starts at the top of the file. Blank rows, rules, comments, Markdown fences and
    repeats of the header are left out.
    """
    width = len(layout.header)
    named = max(index for index, cell in enumerate(layout.header, 1) if cell)
    records = _records(islice(lines, layout.header_line - 1, None), layout, name)
    for line, cells in islice(records, 1, None):
        if _NOTHING.fullmatch("".join(cells)) or _is_header(cells, layout):
            continue
        if len(cells) == 1 < named:
            if cells[0].startswith(("#", "```")):
                continue
            raise file_error(
                f"{name}, line {line}",
                f"has 1 cell where the header has {named}; "
                f"separate its cells with {layout.delimiter!r}, or remove the line",
            )
        if len(cells) > named and "".join(cells[named:]).strip():
            raise file_error(
                f"{name}, line {line}",
                f"has {len(cells)} cells where the header names {named}; put double quotes "
                f"around a cell that holds {layout.delimiter!r}, or name the last column",
            )
        yield line, cells if len(cells) >= width else cells + [""] * (width - len(cells))


def _is_header(cells: list[str], layout: Layout) -> bool:
    if cells[0].lstrip("\ufeff").strip() != layout.header[0]:
        return False
    return tuple(map(str.strip, cells[1:])) == layout.header[1:]


def _records(lines: Iterable[str], layout: Layout, name: str) -> Iterator[Row]:
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), DEFAULT_LIMITS.request_bytes))
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for text in lines:
            taken.append(text)
            yield text

    # Strict, or a quote left open would swallow the rows after it without a word.
    reader = csv.reader(
        remembered(), delimiter=layout.delimiter, skipinitialspace=True, strict=True
    )
    line = layout.header_line
    while True:
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = _loosely_quoted(taken, layout)
        if cells is None:
            raise file_error(
                f"{name}, line {line}",
                'has a quoted cell that does not end properly; close it with ", '
                'and write a quote inside it as ""',
            )
        yield line, cells
        line += len(taken)
        taken.clear()


def _loosely_quoted(taken: list[str], layout: Layout) -> list[str] | None:
    """A row with spaces after a closing quote, or from a writer that never quotes."""
    delimiter, text = layout.delimiter, "".join(taken)
    tight = re.sub(rf'(?<!")((?:"")*") +(?={re.escape(delimiter)}|$)', r"\1", text)
    with suppress(csv.Error):
        return next(csv.reader([tight], delimiter=delimiter, skipinitialspace=True, strict=True))
    cells = text.rstrip("\n").split(delimiter)
    balanced = all(cell.count('"') % 2 == 0 for cell in cells)
    return cells if len(taken) == 1 and balanced else None
