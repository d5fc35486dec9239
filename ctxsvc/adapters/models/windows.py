"""Models' context windows, from the genai-prices package, which works offline."""

from collections.abc import Iterable
from itertools import islice

from ctxsvc.base.inline import leave_loop

_MOST_NAMES = 32


def published_window(names: Iterable[str]) -> int | None:
    """That of the first name which the package knows."""
    leave_loop()  # loading takes a fifth of a second, and a name that it lacks is sought for long
    from genai_prices import Usage, calc_price

    for name in islice(names, _MOST_NAMES):
        try:
            return calc_price(Usage(), name).model.context_window
        except LookupError:
            continue
    return None
