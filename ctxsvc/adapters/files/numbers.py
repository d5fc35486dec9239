"""Numbers as spreadsheets write them, with either decimal mark and any thousands separator."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ctxsvc.adapters.files.columns import Ambiguous, Column, is_blank
from ctxsvc.errors import InvalidArgument

DecimalMark = Literal[".", ","]

_LARGEST_COUNT = 2**63 - 1
# Groups of three, or the Indian 12,34,567.
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}}"
_SEPARATORS: dict[DecimalMark, str] = {".": "[, ']", ",": "[. ']"}
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(?:(?:{_GROUPED.format(separator)})(?:\{mark}\d*)?"
        rf"|\d*(?:\{mark}\d*)?(?:[eE][+-]?\d+)?)",
        re.ASCII,
    )
    for mark, separator in _SEPARATORS.items()
}
_TO_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_SIGNS = str.maketrans("−’", "-'")
# What programs write, less the form 1.234, which has two readings.
_PLAIN = re.compile(r"(?![1-9]\d{0,2}\.\d{3}$)\d{1,15}(?:\.\d+)?", re.ASCII)


def parse_counts(column: Column, decimal: DecimalMark | None = None) -> NDArray[np.int64]:
    """Whole numbers from 0, with 0 for a blank. Raises Ambiguous where `decimal` is needed."""
    return np.array(column.parse(lambda cell: _count(cell, decimal)), dtype=np.int64)


def parse_weights(column: Column, decimal: DecimalMark | None = None) -> NDArray[np.float64]:
    """Finite numbers from 0, with 0 for a blank. Raises Ambiguous where `decimal` is needed."""
    return np.array(column.parse(lambda cell: _weight(cell, decimal)), dtype=np.float64)


def is_missing(cell: object) -> bool:
    """Blank, or NaN, which is how pandas and NumPy write a number that is not there."""
    return is_blank(cell) or (isinstance(cell, str | float) and str(cell).strip().lower() == "nan")


def decimal_marks(cells: Iterable[object]) -> set[DecimalMark]:
    """The marks that these cells prove: 0,5 and 1.234,5 prove a comma, and 1,234 nothing."""
    marks: set[DecimalMark] = set()
    for cell in {cell for cell in cells if isinstance(cell, str) and not cell.isdigit()}:
        if len(found := readings(cell)) == 1:
            marks.update(found)
    return marks


def readings(cell: str) -> dict[DecimalMark, str]:
    """The cell as a plain number, under each decimal mark with which it is a number."""
    text = unicodedata.normalize("NFKC", cell).strip().translate(_SIGNS)
    return {
        mark: text.translate(_TO_PLAIN[mark])
        for mark, form in _FORMS.items()
        if form.fullmatch(text)
    }


def _count(cell: object, decimal: DecimalMark | None) -> int:
    if type(cell) is str and len(cell) < 19 and cell.isdecimal():
        return int(cell)
    values = _values(cell, decimal)
    # A count of 1,234 can only be a thousand and more, while 1,000 could still be one.
    whole = [v for v in values if 0 <= v <= _LARGEST_COUNT and v == int(v)]
    if not whole:
        raise InvalidArgument("is not a count; give a whole number of 0 or more")
    return int(_only(whole))


def _weight(cell: object, decimal: DecimalMark | None) -> float:
    if decimal != "," and type(cell) is str and _PLAIN.fullmatch(cell):
        return float(cell)
    values = _values(cell, decimal)
    if not all(v >= 0 and math.isfinite(v) for v in values):
        raise InvalidArgument("is out of range; give a finite number of 0 or more")
    return float(_only(values))


def _values(cell: object, decimal: DecimalMark | None) -> list[Decimal]:
    if is_missing(cell):
        return [Decimal(0)]
    if type(cell) is int or type(cell) is float:
        return [Decimal(cell)]
    found = readings(cell) if isinstance(cell, str) else {}
    if not found:
        raise InvalidArgument("is not a number; write one in digits, or leave it empty for 0")
    if decimal is not None and decimal not in found:
        raise InvalidArgument(
            f"does not have the decimal mark {decimal!r}; mend it or change --decimal"
        )
    try:
        return sorted({Decimal(plain) for mark, plain in found.items() if decimal in (None, mark)})
    except InvalidOperation:
        raise InvalidArgument("has an exponent out of range; give a smaller one") from None


def _only(values: list[Decimal]) -> Decimal:
    if len(values) > 1:
        low, high = (f"{float(value):g}" for value in values)
        raise Ambiguous(
            f"could be {low} or {high}; name the decimal mark with --decimal . or --decimal ,"
        )
    return values[0]
