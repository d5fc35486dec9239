"""How one file spells its numbers and dates, for the cells that can be read two ways."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from ctxsvc.adapters.files.card_chunks import CardChunk
from ctxsvc.adapters.files.card_fields import TIME_FIELDS
from ctxsvc.adapters.files.dates import DateOrder, date_orders, has_small_seconds
from ctxsvc.adapters.files.numbers import DecimalMark, decimal_marks
from ctxsvc.adapters.files.text import quoted
from ctxsvc.errors import invalid

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True, slots=True)
class Spelling:
    """None means not known. `weights_have_points` is a guess that counts do not share."""

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    serial_days: bool | None = None
    weights_have_points: bool = False

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy"):
            raise invalid("date_order", f"is {quoted(self.date_order)}; give 'dmy' or 'mdy'")
        if self.decimal not in (None, ".", ","):
            raise invalid("decimal", f"is {quoted(self.decimal)}; give '.' or ','")

    @property
    def weight_decimal(self) -> DecimalMark | None:
        return self.decimal or ("." if self.weights_have_points else None)


def settle_spelling(chunks: Iterable[CardChunk], given: Spelling) -> Spelling:
    """`given`, with its gaps filled by what all of a file's chunks prove and agree on."""
    orders: set[DateOrder] = set()
    marks: set[DecimalMark] = set()
    small_seconds, commas_possible = False, False
    for chunk in chunks:
        commas_possible |= chunk.delimiter not in (",", None)
        for field, column in chunk.columns.items():
            if field in ("access_count", "dwell"):
                marks |= decimal_marks(column.cells)
            elif field in TIME_FIELDS:
                orders |= date_orders(column.cells)
                small_seconds = small_seconds or has_small_seconds(column.cells)
            if field == "dwell":
                commas_possible |= any("," in c for c in column.cells if isinstance(c, str))
    return Spelling(
        date_order=given.date_order or _sole(orders),
        decimal=given.decimal or _sole(marks),
        serial_days=not small_seconds if given.serial_days is None else given.serial_days,
        # Where commas separate the cells, a weight of 1.250 is what it looks like.
        weights_have_points=not commas_possible and "," not in marks,
    )


def _sole(found: set[T]) -> T | None:
    return next(iter(found)) if len(found) == 1 else None
