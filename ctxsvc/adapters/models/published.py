"""Models' context windows and prices, from the genai-prices package, which works offline."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from ctxsvc.base.inline import leave_loop
from ctxsvc.history.prices import Prices, Rates

_MOST_NAMES = 32
# Some prices go by the date or the hour. Cuts must not, so they take the last daytime price.
_WHEN = datetime(2100, 1, 1, 12, tzinfo=UTC)


class Published(NamedTuple):
    window: int | None = None
    prices: Prices | None = None


def published(names: Iterable[str]) -> Published:
    """Of the first name which the package knows."""
    leave_loop()  # loading takes a fifth of a second, and a name that it lacks is sought for long
    from genai_prices import Usage, calc_price

    for name in islice(names, _MOST_NAMES):
        try:
            found = calc_price(Usage(), name, genai_request_timestamp=_WHEN)
        except LookupError:
            continue
        return Published(found.model.context_window, _prices(found.model_price))
    return Published()


def _prices(listed: Any) -> Prices | None:
    if not (plain := listed.input_mtok):
        return None
    write = listed.cache_write_mtok or plain
    each = plain, listed.cache_read_mtok or plain, write, listed.cache_write_1h_mtok or write
    starts = sorted({0, *(tier.start for price in each for tier in getattr(price, "tiers", ()))})
    return Prices(tuple([(s, Rates(*[_per_token(price, s) for price in each])) for s in starts]))


def _per_token(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price)) / 1e6
