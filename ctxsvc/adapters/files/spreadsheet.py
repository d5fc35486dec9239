"""Text made safe for a CSV file that will be opened in a spreadsheet, and the way back."""

import re
from collections.abc import Sequence

# Spreadsheets pass over leading blanks, and some take the full-width signs too. Text that
# already looks guarded is guarded again, or it could not be told from text that is.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|[\s\x00-\x1f\ufeff\u200b]*[-=+@＝＋－＠])")
_QUOTATION = re.compile(r"'++.*?'(?!\w)", re.DOTALL)
# A header with all of one set is that of `cards export` or of `rank --output`.
_OWN_COLUMNS = (
    {"id", "text", "title", "summary", "access_count", "last_accessed", "dwell", "created_at"},
    {"id", "index", "score"},
)


def spreadsheet_text(value: str) -> str:
    """`value`, after an apostrophe if it would be run as a formula. Write it with `csv.writer`."""
    return f"'{value}" if _FORMULA.match(value) else value


def original_texts(cells: list[str], header: Sequence[str]) -> list[str]:
    """Undoes `spreadsheet_text`. In someone else's table, `'+' adds` is a quotation and stays."""
    is_own = any(columns.issubset(header) for columns in _OWN_COLUMNS)
    return [
        cell[1:]
        if cell[:1] == "'" and _FORMULA.match(cell) and (is_own or not _QUOTATION.match(cell))
        else cell
        for cell in cells
    ]
