"""Counts what the proxy did and what it cost, for its metrics and the line that it ends with."""

import logging
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from ctxsvc.proxy.attempts import Attempt
from ctxsvc.proxy.costs import Cause, Cost, Unpriced

if TYPE_CHECKING:
    from ctxsvc.server.metrics import Metrics

log = logging.getLogger("ctxsvc")

_SAME = 0.005  # of the cost. A smaller difference would be printed as 0%.
_ADVICE = {
    Cause.BUDGET: "Cuts made the provider write its cache again: raise or drop --max-tokens",
    Cause.WINDOW: "The history outgrew the model's window: have the client compact it sooner",
    Cause.SAVE: "The cuts were not repaid before the end: use --save lossless",
    Cause.JOINED: "A conversation that was under way had its cache written again: start "
    "conversations through the proxy, or use --save off",
    Cause.BREAKPOINTS: "What was written to the cache was seldom read: use --no-cache-breakpoints",
    Cause.OTHER: "Changed requests missed the provider's cache: use --save off",
}
_UNPRICED = {
    Unpriced.NO_USAGE: "the provider reported no usage",
    Unpriced.NO_PRICE: "the model's price is not known",
    Unpriced.NOT_READ: "the history could not be read",
}


class Savings:
    """Only requests for a reply that the upstream accepted count. Use it on the event loop."""

    def __init__(self, metrics: "Metrics | None") -> None:
        self._actions, self._unpriced = Counter[str](), Counter[Unpriced]()
        self._unbudgeted = self._past_window = 0
        self._why_unbudgeted = ""
        self._billed = self._direct = 0.0
        self._losses = defaultdict[Cause, float](float)
        self._metrics = metrics
        self._counters = metrics and (
            metrics.counter("proxy_requests", "Requests for a reply, by what was done.", "action"),
            metrics.counter("proxy_tokens", "Input tokens given, sent and saved.", "kind"),
            metrics.counter("proxy_input_dollars", "Input's cost, billed and if direct.", "kind"),
            metrics.counter("proxy_unpriced_requests", "Requests with no known cost.", "reason"),
        )

    def add(self, attempt: Attempt, cost: Cost | Unpriced) -> None:
        fit = attempt.fit
        self._actions[attempt.action] += 1
        if fit and fit.problem:
            self.warn(fit.problem)
        if isinstance(cost, Unpriced):
            self._unpriced[cost] += 1
        else:
            self._billed += cost.billed
            self._direct += cost.direct
            self._past_window += cost.passes_window
            self._losses[cost.cause] += max(0, cost.billed - cost.direct)
        if fit and self._metrics:
            self._metrics.count_losses(fit.marks, fit.lost_instructions)
        if self._counters:
            requests, tokens, dollars, unpriced = self._counters
            requests(attempt.action, 1)
            given, sent = (fit.given_tokens, fit.tokens) if fit else (0, 0)
            for kind, count in ("given", given), ("sent", sent), ("saved", given - sent):
                tokens(kind, count)
            if isinstance(cost, Unpriced):
                unpriced(cost, 1)
            else:
                dollars("billed", cost.billed)
                dollars("direct", cost.direct)

    def warn(self, why_unbudgeted: str) -> None:
        self._unbudgeted, self._why_unbudgeted = self._unbudgeted + 1, why_unbudgeted
        if self._unbudgeted.bit_count() == 1:  # ever more rarely, so as not to fill the log
            log.warning("not held to a budget", extra={"reason": why_unbudgeted})

    def summary(self) -> str:
        actions, total = self._actions, self._actions.total()
        if not total:
            return "ctxsvc saw no request that a model answered."
        said = [
            f"ctxsvc fitted {actions['fitted']:,} and rewrote {actions['rewritten']:,} "
            f"of {_requests(total)}"
        ]
        if self._unpriced.total() < total:
            said += self._comparison()
        for why, count in self._unpriced.items():
            said.append(f"No cost is counted for {_requests(count)}, since {_UNPRICED[why]}")
        if self._unbudgeted:
            were = "was" if self._unbudgeted == 1 else "were"
            said.append(f"{_requests(self._unbudgeted)} {were} not held to a budget")
            said.append(f"For the last, {self._why_unbudgeted}")
        return ". ".join(said) + "."

    def _comparison(self) -> list[str]:
        more = (self._billed - self._direct) / (self._direct or 1)
        verdict = "made no difference"
        if abs(more) > _SAME:
            verdict = f"cost you {more:.0%} more" if more > 0 else f"saved {-more:.0%}"
        said = [
            f"Input cost {_dollars(self._billed)} at list prices, against about "
            f"{_dollars(self._direct)} if sent directly, so ctxsvc {verdict}"
        ]
        if more > _SAME:
            said.append(_ADVICE[max(self._losses, key=self._losses.__getitem__)])
        if self._past_window:
            said.append(
                f"No saving is claimed for {_requests(self._past_window)} that would have passed "
                "the model's window"
            )
        return said


def _requests(count: int) -> str:
    return f"{count:,} request{'s' * (count != 1)}"


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"
