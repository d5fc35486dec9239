"""One request's cost, beside what it would have cost if sent directly."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from ctxsvc.history.direct_usage import Difference, direct_usage
from ctxsvc.history.prices import Prices
from ctxsvc.history.usage import Usage


class Cause(Enum):
    """What made a request dearer, if it was."""

    BUDGET = auto()
    WINDOW = auto()
    SAVE = auto()
    JOINED = auto()  # its conversation was under way when the proxy first saw it
    BREAKPOINTS = auto()
    OTHER = auto()


class Unpriced(StrEnum):
    NO_USAGE = "no_usage"
    NO_PRICE = "no_price"
    NOT_READ = "not_read"


class Cost(NamedTuple):
    """Of the input, in US dollars."""

    billed: float
    direct: float
    cause: Cause = Cause.OTHER
    passes_window: bool = False

    @classmethod
    def of(
        cls, prices: Prices, usage: Usage, change: Difference, ratio: float, cause: Cause
    ) -> "Cost":
        direct = prices.of_usage(direct_usage(usage, change, ratio))
        passes_window = change.left_out > 0 and change.passes_window(usage, ratio)
        return cls(prices.of_usage(usage), direct, cause, passes_window)
