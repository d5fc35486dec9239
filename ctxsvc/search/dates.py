"""Finds the periods that a query names."""

import calendar
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from itertools import islice

DAY = 86_400.0
_TOLD_WITHIN = 7 * DAY  # people tell of a day for about a week after it
_EPOCH = date(1970, 1, 1).toordinal()

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:3]: number for number, name in enumerate(_NAMES.split(), 1)}
_MONTH = "|".join([*_NAMES.split(), "sept", *_MONTHS])
_DAY, _YEAR = r"(\d{1,2})(?:st|nd|rd|th)?", r"((?:19|20)\d\d)"
_DATE = re.compile(
    r"(?=\d|\b[adfjmnos])(?:"  # how every date begins, which spares most places the rest
    rf"(?<!\d){_YEAR}[-/.](\d\d?)(?:[-/.](\d\d?))?(?!\d)"
    rf"|(?:{_YEAR}年)?(\d\d?)月(?:(\d\d?)[日号])?"
    rf"|\b(?:{_DAY} (?:of )?)?({_MONTH})\b\.?(?: {_DAY}\b)?(?:,? ?{_YEAR}\b)?"
    rf"|(?<![\d\-#$])(?<![a-z_]){_YEAR}(?![\da-z_\-]))",
    re.ASCII,
)
# Alone, these are more often a verb or a name than a month.
_BARE_MONTH = re.compile(r"\b(?:in|of|during|since|last|this|early|late|mid)[ -]$")
_LONGEST_LEAD = len("during ")
_MOST_DATES = 64
# Most queries name no date, and these tell so far sooner than the pattern does.
_HINTS = frozenset(
    word.encode() for word in (*_MONTH.split("|"), "today", "yesterday", "week", "month")
)
_AS_WORDS = bytes(48 if 48 <= c <= 57 else c if 97 <= c <= 122 else 32 for c in range(256))

# Days back from the newest message.
_RELATIVE = [
    ("today", re.compile(r"\btoday\b|今天|今日"), 0, 0),
    ("yesterday", re.compile(r"\byesterday\b|昨天|昨日"), 1, 1),
    ("last week", re.compile(r"\blast week\b|上周|先週"), 14, 1),
]
_LAST_MONTH = re.compile(r"\blast month\b|上个月|先月")


def told_spans(query: str, first: float, last: float) -> list[tuple[float, float]]:
    """When people would have told of the periods that the query names."""
    return [(start, end + _TOLD_WITHIN) for start, end in named_periods(query, first, last)]


def named_periods(query: str, first: float, last: float) -> list[tuple[float, float]]:
    """Spans of Unix seconds. A date with no year is taken in each year from `first` to `last`."""
    query = query.lower()
    if query.isascii():
        words = query.encode().translate(_AS_WORDS)
        if b"0" not in words and _HINTS.isdisjoint(words.split()):
            return []
    midnight = last - last % DAY
    periods = [
        (midnight - start * DAY, midnight - (end - 1) * DAY)
        for phrase, pattern, start, end in _RELATIVE
        if (phrase in query or not query.isascii()) and pattern.search(query)
    ]
    if _LAST_MONTH.search(query):
        today = _day_of(last)
        year, month = divmod(12 * today.year + today.month - 2, 12)
        periods += filter(None, [_period(year, month + 1, 0)])
    for year, month, day in islice(_dates(query), _MOST_DATES):
        years = (
            [year] if year else range(max(_year_of(first), _year_of(last) - 9), _year_of(last) + 1)
        )
        periods += filter(None, (_period(each, month, day) for each in years))
    return periods[:32]


def _dates(query: str) -> Iterator[tuple[int, int, int]]:
    for found in _DATE.finditer(query):
        y1, m1, d1, y2, m2, d2, day_before, name, day_after, y3, y4 = found.groups()
        year, day = y1 or y2 or y3 or y4, d1 or d2 or day_before or day_after
        at = found.start()
        if name and not (year or day or _BARE_MONTH.search(query, max(0, at - _LONGEST_LEAD), at)):
            continue
        yield int(year or 0), _MONTHS[name[:3]] if name else int(m1 or m2 or 0), int(day or 0)


def _year_of(seconds: float) -> int:
    return _day_of(seconds).year


def _day_of(seconds: float) -> date:
    return datetime.fromtimestamp(min(max(seconds, 0), 2**35), UTC).date()


def _period(year: int, month: int, day: int) -> tuple[float, float] | None:
    try:
        start = date(year, month or 1, day or 1).toordinal() - _EPOCH
    except ValueError:
        return None
    in_year = 365 + calendar.isleap(year)
    days = 1 if day else calendar.monthrange(year, month)[1] if month else in_year
    return start * DAY, (start + days) * DAY
