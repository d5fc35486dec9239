"""A time together with the speaker's own offset from UTC, which says what their day was."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any, NamedTuple

from ctxsvc.base import checks

_DAY = 86_400


class Moment(NamedTuple):
    seconds: float  # Unix seconds, or NaN if the time is not known
    utc_offset: int = 0  # seconds east of UTC

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.seconds)

    @property
    def local(self) -> datetime | None:
        """None if it is not known, or is beyond the calendar."""
        try:
            return datetime.fromtimestamp(self.seconds, UTC).astimezone(
                timezone(timedelta(seconds=self.utc_offset))
            )
        except (OverflowError, OSError, ValueError):
            return None

    @property
    def day(self) -> date | None:
        return None if (local := self.local) is None else local.date()


UNKNOWN = Moment(math.nan)


def offset_of(time: Any) -> int:
    """That of a `datetime` or of ISO 8601 text. 0 for any other time, or one with no zone."""
    if isinstance(time, str):
        with suppress(ValueError):
            time = datetime.fromisoformat(time)
    offset = time.utcoffset() if isinstance(time, datetime) else None
    return int(offset.total_seconds()) if offset else 0


def checked_offset(field: str, value: Any) -> int:
    return checks.whole(field, value, least=1 - _DAY, most=_DAY - 1)


def checked_moment(field: str, time: Any, utc_offset: int = 0) -> Moment:
    """NaN stands for a time that is not known."""
    if isinstance(time, Moment):
        time, utc_offset = time
    if isinstance(time, float) and math.isnan(time):
        return UNKNOWN
    return Moment(
        checks.unix_time(field, time), checked_offset("utc_offset", utc_offset) or offset_of(time)
    )
