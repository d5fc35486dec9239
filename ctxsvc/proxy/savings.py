"""Counts what the proxy did, for its metrics and for the line that it prints when it stops."""

import logging
from typing import TYPE_CHECKING

from ctxsvc.proxy.attempts import Attempt

if TYPE_CHECKING:
    from ctxsvc.server.metrics import Metrics

log = logging.getLogger("ctxsvc")


class Savings:
    """Only requests for a reply that the upstream accepted count. Use it on the event loop."""

    def __init__(self, metrics: "Metrics | None") -> None:
        self._requests = self._fitted = self._given = self._sent = self._unbudgeted = 0
        self._counters = metrics and (
            metrics.counter("proxy_requests", "Requests for a reply, by what was done.", "action"),
            metrics.counter("proxy_tokens", "Input tokens given, sent and saved.", "kind"),
        )

    def add(self, attempt: Attempt) -> None:
        fit, action = attempt.fit, attempt.action
        given, sent = (fit.given_tokens, fit.tokens) if fit else (0, 0)
        self._requests += 1
        self._fitted += action == "fitted"
        self._given += given
        self._sent += sent
        if fit and fit.problem:
            self.warn(fit.problem)
        if self._counters:
            requests, tokens = self._counters
            requests(action, 1)
            for kind, count in ("given", given), ("sent", sent), ("saved", given - sent):
                tokens(kind, count)

    def warn(self, why_unbudgeted: str) -> None:
        self._unbudgeted += 1
        if self._unbudgeted.bit_count() == 1:  # ever more rarely, so as not to fill the log
            log.warning("not held to a budget", extra={"reason": why_unbudgeted})

    def summary(self) -> str:
        saved = self._given - self._sent
        return (
            f"ctxsvc fitted {self._fitted:,} of {self._requests:,} requests, and saved about "
            f"{saved:,} of {self._given:,} input tokens ({saved / (self._given or 1):.0%})"
        )
