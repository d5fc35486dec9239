"""Which of a conversation's bills to believe, and when they show that input is being dropped.

Some servers accept a request that is too long, drop part of it and bill the rest. One such bill
looks as if our count were high. The two are told apart by how the bill follows the request's size.
"""

from typing import NamedTuple

_LEAST_SHARE, _MOST_SHARE = 0.4, 2.5  # of our count. Tokenizers differ by less.
_HIDDEN_PROMPT = 1000  # tokens that a server may add to any request
_TELLING_CHANGE = 32  # tokens, between two requests
_LEVEL, _IN_STEP = 0.05, 0.8  # shares of the change in the bill that was to be expected
_SMALLEST_WINDOW = 1500
_NEAR_PEAK, _PAST_PEAK = 0.7, 1.1
_LEVEL_BILLS = 2  # one may have another cause


class Bill(NamedTuple):
    billed: int
    counted: int  # our count of the request, before any calibration
    cuts: int = 0  # how often the start of its conversation has been changed so far

    @property
    def is_plausible(self) -> bool:
        most = _MOST_SHARE * self.counted + _HIDDEN_PROMPT
        return _LEAST_SHARE * self.counted <= self.billed <= most


class BillTrend(NamedTuple):
    last: Bill | None = None
    peak: int = 0  # the highest bill
    level_bills: int = 0  # those near the peak that did not rise when the request grew
    is_in_step: bool = False  # the last bill moved as its request did, so all of that was read

    @property
    def window(self) -> int | None:
        """The most that the server has been seen to read, if it drops the rest."""
        return self.peak if self.level_bills >= _LEVEL_BILLS else None

    def after(self, bill: Bill) -> "BillTrend":
        last, peak = self.last, max(self.peak, bill.billed)
        if last is None:
            return BillTrend(bill, peak)
        change = bill.counted - last.counted
        if abs(change) < _TELLING_CHANGE:
            return self._replace(peak=peak, is_in_step=False)
        followed = (bill.billed - last.billed) / change * last.counted / last.billed
        has_only_grown = change > 0 and bill.cuts == last.cuts
        is_near_peak = peak >= _SMALLEST_WINDOW and bill.billed >= _NEAR_PEAK * peak
        level_bills = 0 if bill.billed > _PAST_PEAK * self.peak else self.level_bills
        level_bills += has_only_grown and is_near_peak and followed <= _LEVEL
        return BillTrend(bill, peak, level_bills, followed >= _IN_STEP and not level_bills)
