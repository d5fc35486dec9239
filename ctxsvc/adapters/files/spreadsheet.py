"""Text made safe for a CSV file that will be opened in a spreadsheet."""

import re

# Spreadsheets pass over leading blanks, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff\u200b]*[-=+@＝＋－＠]")


def spreadsheet_text(value: str) -> str:
    """`value`, after an apostrophe if it would be run as a formula. Write it with `csv.writer`."""
    return f"'{value}" if _FORMULA.match(value) else value
