"""Models' context windows, from the genai-prices package, which works offline."""

import sys
from collections.abc import Iterable


def is_loaded() -> bool:
    """Loading takes about a fifth of a second, so a server does that off its loop."""
    return "genai_prices.data" in sys.modules


def published_window(names: Iterable[str]) -> int | None:
    """That of the first name which the package knows."""
    from genai_prices import Usage, calc_price

    for name in names:
        try:
            return calc_price(Usage(), name).model.context_window
        except LookupError:
            continue
    return None
