"""Times as people and programs write them, read as Unix seconds. No zone means UTC."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from ctxsvc.adapters.files.columns import Ambiguous, Column, is_blank
from ctxsvc.adapters.files.numbers import readings
from ctxsvc.errors import InvalidArgument

DateOrder = Literal["dmy", "mdy"]

_MEND = "write it as 2024-01-31T09:30:00Z or in Unix seconds, or leave it empty"
_NEVER = frozenset({"never", "nan", "nat", "0000-00-00", "0000-00-00 00:00:00"})
_UNIX = re.compile(r"\d{9,11}(?:\.\d+)?|\d{13}", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-][\d:]+)?)?")
_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(\d{4}|\d{6})?")
_YEAR_FIRST = re.compile(r"(?<![\d:])(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?)(?![\d:])[日.]?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_DOTTED_TIME = re.compile(r"(?<= )\d\d?(?:\.\d\d){1,2}(?![\d.])")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_PLACE = re.compile(r"[ \[]([A-Z][A-Za-z]+(?:/[\w+-]+)+)\]?$")
# JavaScript and Go follow an offset with the zone's name, which adds nothing.
_NAME_AFTER_OFFSET = re.compile(r"(?<=[+-]\d{4}) (?:\(.*\)|[A-Z]{3,5})$")
# dateutil would read GMT+1 the POSIX way, as an hour behind.
_NAME_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)")
# Names with several meanings, such as CST, IST and BST, are left out.
_ZONE_HOURS = {
    "UTC": 0,
    "UT": 0,
    "GMT": 0,
    "Z": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}
# The years 2000 to 2049 as a spreadsheet numbers its days, and its number for 1 January 1970.
_FIRST_SERIAL, _LAST_SERIAL, _EPOCH_SERIAL = 36_526, 54_789, 25_569


def parse_times(
    column: Column, date_order: DateOrder | None = None, serial_days: bool | None = None
) -> NDArray[np.float64]:
    """Unix seconds, with NaN for never. Raises Ambiguous where an argument left out is needed.

    `serial_days` says whether a number such as 45306.5 is a spreadsheet's date or is seconds.
    """
    times = column.parse(lambda cell: _time(cell, date_order, serial_days))
    return np.array(times, dtype=np.float64)


def date_orders(cells: Iterable[object]) -> set[DateOrder]:
    """The orders that these cells prove: 13/02/2024 proves day first, and 01/02/2024 nothing."""
    orders: set[DateOrder] = set()
    for cell in cells:
        if isinstance(cell, str) and (date := _year_last(_tidy(cell))):
            possible = _possible_orders(date)
            if len(possible) == 1:
                orders.update(possible)
    return orders


def has_small_seconds(cells: Iterable[object]) -> bool:
    """Whether the cells count seconds from a clock near 0, so that 43200 is not a date."""
    numbers = (_number(cell) for cell in cells)
    return any(n is not None and 0 < n < 1e7 and not _is_serial(n) for n in numbers)


def _time(cell: object, order: DateOrder | None, serial_days: bool | None) -> float:
    if isinstance(cell, str):
        if _UNIX.fullmatch(cell):
            return _from_number(float(cell), serial_days)
        if _ISO.fullmatch(cell):
            with suppress(ValueError):
                return _seconds(datetime.fromisoformat(cell))
        cell = _tidy(cell)
    if is_blank(cell) or (isinstance(cell, str) and cell.lower() in _NEVER):
        return math.nan
    if (number := _number(cell)) is not None:
        return _from_number(number, serial_days)
    if isinstance(cell, str) and len(cell) <= 100:
        try:
            return _seconds(_from_text(cell, order))
        except InvalidArgument:
            raise
        except (ValueError, ArithmeticError, OSError, ZoneInfoNotFoundError):
            pass
    raise InvalidArgument(f"is not a date; {_MEND}")


def _tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).replace("−", "-").split())


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _number(cell: object) -> float | None:
    if type(cell) is float:
        return cell
    if type(cell) is int:
        return float(cell) if abs(cell) < 1e30 else math.inf
    if isinstance(cell, str) and len(found := {float(n) for n in readings(cell).values()}) == 1:
        return found.pop()
    return None


def _is_serial(number: float) -> bool:
    return _FIRST_SERIAL <= number < _LAST_SERIAL


def _from_number(number: float, serial_days: bool | None) -> float:
    if math.isnan(number):
        return number
    if _is_serial(number):
        if serial_days is None:
            raise Ambiguous(f"could be seconds or a spreadsheet's day number; {_MEND}")
        return round((number - _EPOCH_SERIAL) * 86_400, 3) if serial_days else number
    if number.is_integer() and (compact := _COMPACT.fullmatch(f"{number:.0f}")):
        with suppress(ValueError):
            return _seconds(datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}"))
    # 1e11 seconds is the year 5138 and 1e11 milliseconds is 1973, so size tells the unit.
    for per_second in (1, 1e3, 1e6, 1e9):
        if abs(number) < 1e11 * per_second:
            return number / per_second
    raise InvalidArgument(f"is too large for a time; {_MEND}")


def _from_text(text: str, order: DateOrder | None) -> datetime:
    from dateutil import parser  # a server never needs it

    zone = None
    if place := _PLACE.search(text):
        text, zone = text[: place.start()], ZoneInfo(place[1])
    text = _NAME_BEFORE_OFFSET.sub("", _NAME_AFTER_OFFSET.sub("", text))
    # dateutil swaps a day and a month to make them fit, so it is given only settled dates.
    if date := _YEAR_FIRST.search(text):
        text = _with_date(date, int(date[1]), int(date[2]), int(date[3]))
    elif date := _year_last(text):
        text = _with_date(date, *_year_month_day(date, order))
    elif not _MONTH_NAME.search(text) and not re.match(r"\d{8}[T ]", text):
        raise ValueError(text)
    text = _DOTTED_TIME.sub(lambda time: time[0].replace(".", ":"), text)
    # It also fills gaps from its default, which two different defaults bring to light.
    moment, again = (
        parser.parse(text, default=default, tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if moment != again:
        raise InvalidArgument(f"lacks a day, a month or a year; {_MEND}")
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _year_last(text: str) -> re.Match[str] | None:
    """A date such as 01/02/2024, and not the time in 15 Jan 2024 10.30.00."""
    if _YEAR_FIRST.search(text) or _MONTH_NAME.search(text):
        return None
    return _YEAR_LAST.search(text)


def _with_date(date: re.Match[str], year: int, month: int, day: int) -> str:
    before, after = date.string[: date.start()], date.string[date.end() :]
    return f"{before}{datetime(year, month, day).date()} {after.lstrip('T,')}"


def _possible_orders(date: re.Match[str]) -> list[DateOrder]:
    months: dict[DateOrder, str] = {"dmy": date[3], "mdy": date[1]}
    return [order for order, month in months.items() if int(month) <= 12]


def _year_month_day(date: re.Match[str], order: DateOrder | None) -> tuple[int, int, int]:
    first, second, year = int(date[1]), int(date[3]), int(date[4])
    if len(date[4]) == 2:
        year += 2000 if year < 69 else 1900
    possible = _possible_orders(date)
    if order is None:
        if len(possible) == 2 and first != second:
            raise Ambiguous(
                "could have its day or its month first; "
                "say which with --date-order dmy or --date-order mdy"
            )
        order = "mdy" if "mdy" in possible else "dmy"
    elif possible and order not in possible:
        raise InvalidArgument(f"is not in {order} order; mend it or change --date-order")
    return (year, second, first) if order == "dmy" else (year, first, second)


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name is None:
        return None
    if name not in _ZONE_HOURS:
        raise InvalidArgument(f"is in {name}, which names no one zone; give an offset like +05:30")
    return timezone(timedelta(hours=_ZONE_HOURS[name]))
