"""The levels of `save`, and all that they depend on beside the messages."""

from typing import NamedTuple

from ctxsvc.errors import invalid

LEVELS = "off", "lossless", "careful", "bold"
# For the levels that cut, the score below which a piece of an old result goes.
BARS = {"careful": 0.152, "bold": 0.3}


class Saving(NamedTuple):
    level: str = "off"
    # Ascending lengths of the history at which a request found the provider's cache expired.
    cold_at: tuple[int, ...] = ()
    # Whether the request asks for the provider's longer cache. None if it does not show.
    has_long_cache: bool | None = None
    provider_may_drop: bool = False  # history by itself, so no pointer is safe


NO_SAVING = Saving()


def as_level(name: object) -> str:
    if not isinstance(name, str) or name not in LEVELS:
        raise invalid("save", f"{name!r} is unknown; use one of {', '.join(LEVELS)}")
    return name
