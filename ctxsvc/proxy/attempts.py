"""Decides what goes upstream for one request, what to try if that is refused, and what to learn."""

import logging
from enum import StrEnum
from typing import NamedTuple

from ctxsvc.adapters.providers.refusals import Refusal
from ctxsvc.adapters.providers.replies import ParsedReply
from ctxsvc.base import checks
from ctxsvc.base.codings import decoded
from ctxsvc.base.inline import leave_loop, spend
from ctxsvc.errors import InvalidArgument
from ctxsvc.history.calibration import corrected, learned, ratio_at, uncorrected
from ctxsvc.pipeline.defaults import PROXY
from ctxsvc.pipeline.job import Job, LearnedLimits
from ctxsvc.pipeline.selecting import CONTINUES
from ctxsvc.proxy.callers import Caller, Read, StateLookup
from ctxsvc.proxy.headers import quoted
from ctxsvc.proxy.routes import Route
from ctxsvc.service import fitting

log = logging.getLogger("ctxsvc")

_BLIND_SHARE = 0.75  # of a refused request, for the next, when the refusal gives no limit
_SURE_SHARE = 0.97  # of the room that it does give
_HARDLY_SMALLER = 0.9  # in bytes, after a cut to the blind share of the tokens
_LEFT_ALONE_MESSAGES = 20


class Retry(StrEnum):
    TIGHTER = "tighter"
    WITHOUT_THINKING = "without-thinking"
    REPAIRED = "repaired"
    ORIGINAL = "original"


class TextFit(NamedTuple):
    """What a request was fitted to. Both counts are calibrated."""

    messages: list[bytes]
    tokens: int
    given_tokens: int
    budget: int
    is_cut: bool  # whether more has changed than cache breakpoints
    problem: str | None  # why it was not held to a budget
    can_be_repaired: bool  # faults were left in

    @classmethod
    def of(cls, job: Job) -> "TextFit":
        plan, budget = job.plan, job.request.max_tokens or checks.LARGEST_COUNT
        given = corrected(max(plan.tokens, plan.given_tokens), plan.ratio)
        facts = not plan.is_as_given, job.problem, job.has_faults_left_in
        return cls(job.output, plan.billed_tokens, given, budget, *facts)


class Attempt(NamedTuple):
    reason: str
    body: bytes | None = None  # None for the caller's own bytes
    fit: TextFit | None = None
    retry: Retry | None = None

    @property
    def action(self) -> str:
        if self.body is None or self.fit is None:
            return "unchanged"
        return "fitted" if self.fit.is_cut else "marked"

    def report(self) -> str:
        """For the reply's header."""
        counts = f"; before={self.fit.given_tokens}; after={self.fit.tokens}" if self.fit else ""
        retry = f"; retry={self.retry}" if self.retry else ""
        return f"{self.action}{counts}{retry}; reason={quoted(self.reason)}"


class Attempts:
    """Its methods do not raise. Whatever goes wrong in them, the request goes on as it came."""

    _read: Read
    _lookup: StateLookup
    _learned_limits: (
        LearnedLimits  # they are proven only once a request that was fitted with them is accepted
    )

    def __init__(self, caller: Caller, route: Route) -> None:
        self._caller = caller
        self._route = route

    def first(self, data: bytes, coding: str) -> Attempt:
        """It can start over on a thread."""
        try:
            if coding:
                leave_loop()
                most = self._caller.shared.limits.request_bytes
                data = decoded(data, coding, most, must_be_whole=True)
            self._read = read = self._caller.read(self._route, data)
            if read.fitting.parts.continues:
                return Attempt(CONTINUES)
            if not read.body.messages:
                return Attempt("the body has no list of messages")
            self._lookup = found = self._caller.state(read)
            self._learned_limits = found.learned_limits
            spend(read.new_bytes)
            return self._fitted(None)
        except InvalidArgument as error:
            return Attempt(f"it could not be read: {error}")
        except Exception as error:
            self._log(error)
            return Attempt("the proxy failed on it; its log says where")

    def after_refusal(self, tried: list[Attempt], refusal: Refusal) -> Attempt | None:
        """What to send after the last of those, or None if that is the end. Run it on a thread."""
        try:
            if (following := self._following(tried, refusal)) is None:
                self._give_up(tried, refusal)
            return following
        except Exception as error:
            self._log(error)
            return None

    def after_reply(self, attempt: Attempt, reply: ParsedReply) -> None:
        """Learns from a reply that began as a success."""
        if (fit := attempt.fit) is None:
            return
        learned_limits, size = self._learned_limits, len(self._read.body.messages)
        try:
            billed = reply.usage.input_tokens if reply.usage and not reply.has_provider_input else 0
            if not billed and reply.refusal and reply.refusal.is_too_long:
                self._keep(self._tightened(fit, reply.refusal))
                return
            if attempt.retry is Retry.ORIGINAL:
                learned_limits = self._lookup.proven._replace(
                    left_alone_until=size + _LEFT_ALONE_MESSAGES
                )
            if learned_limits.ceiling is not None and fit.tokens > learned_limits.ceiling:
                learned_limits = learned_limits._replace(
                    ceiling=None
                )  # it could not be cut, and was accepted
            if billed:
                calibration = learned(learned_limits.calibration, size, fit.tokens, billed, size)
                if calibration is not learned_limits.calibration:
                    learned_limits = learned_limits._replace(calibration=calibration)
            if learned_limits is not self._lookup.proven:
                self._caller.keep(self._read, self._lookup.place, learned_limits, learned_limits)
        except Exception as error:
            self._log(error)

    def _fitted(self, retry: Retry | None) -> Attempt:
        body, learned_limits = self._read.body, self._learned_limits
        job = fitting.run(
            self._caller.selector,
            self._read.fitting,
            body.unmarked,
            to_write=body.messages,
            defaults=PROXY,
            learned=learned_limits,
        )
        fit = TextFit.of(job)
        self._keep(learned_limits)
        if fit.messages == body.messages:
            return Attempt(fit.problem or "it fits the budget", None, fit, retry)
        if not fit.is_cut:
            reason = fit.problem or "it fits the budget, and has new cache breakpoints"
        elif fit.given_tokens > fit.budget:
            reason = f"it was over the budget of {fit.budget} tokens"
        else:
            reason = "it had messages or thinking that the provider would refuse"
        return Attempt(reason, body.joined(fit.messages), fit, retry)

    def _following(self, tried: list[Attempt], refusal: Refusal) -> Attempt | None:
        refused = tried[-1]
        if (fit := refused.fit) is None or refused.retry is Retry.ORIGINAL:
            return None
        earlier, retry = self._learned_limits, self._learn_from_refusal(fit, refusal)
        made = [each.retry for each in tried]
        if retry and retry not in made:
            attempt = self._fitted(retry)
            if attempt.body not in (None, refused.body):
                return attempt
            self._keep(earlier)  # what mends nothing now could only do harm later
        if refusal.is_too_long or Retry.TIGHTER in made or any(a.body is None for a in tried):
            return None
        whole = fit._replace(tokens=fit.given_tokens)
        return Attempt("the upstream refused it as it was fitted", None, whole, Retry.ORIGINAL)

    def _give_up(self, tried: list[Attempt], refusal: Refusal) -> None:
        """Forgets what the refusals taught, unless a tighter fit may yet mend this request."""
        sizes = [sum(map(len, each.fit.messages)) for each in tried if each.fit]
        # The weight is then in something that counts for little and has to stay, such as an image.
        is_futile = not refusal.limit and sizes[-1] > _HARDLY_SMALLER * sizes[0]
        if is_futile or not refusal.is_too_long:
            self._keep(self._lookup.learned_limits)

    def _learn_from_refusal(self, fit: TextFit, refusal: Refusal) -> Retry | None:
        if refusal.is_too_long:
            self._keep(self._tightened(fit, refusal))
            return Retry.TIGHTER
        mended = (
            self._learned_limits._replace(needs_repair=True)
            if fit.can_be_repaired
            else self._learned_limits
        )
        if refusal.is_for_thinking:
            size = len(self._read.body.messages)
            self._keep(mended._replace(unsigned_before=size, left_alone_until=0))
            return Retry.WITHOUT_THINKING
        self._keep(mended)
        return Retry.REPAIRED if fit.can_be_repaired else None

    def _tightened(self, fit: TextFit, refusal: Refusal) -> LearnedLimits:
        """A lower budget moves the cuts once, and they stay there for the requests that follow."""
        learned_limits, size = self._learned_limits, len(self._read.body.messages)
        calibration, tokens = learned_limits.calibration, fit.tokens
        if refusal.input_tokens:
            calibration = learned(calibration, size, tokens, refusal.input_tokens, size - 1)
            counted = uncorrected(tokens, ratio_at(learned_limits.calibration, size))
            tokens = corrected(counted, ratio_at(calibration, size))
        ceiling, reply = tokens * _BLIND_SHARE, self._read.fitting.parts.output_cap or 0
        if refusal.limit:
            room = _SURE_SHARE * (refusal.limit - reply if reply < refusal.limit else refusal.limit)
            # A calibration can only double our count, and the provider's may be higher still.
            room *= min(1, tokens / (refusal.input_tokens or tokens))
            ceiling = room if room < tokens else ceiling
        # An upstream that has once refused stale thinking would refuse it after this cut too.
        unsigned_before = size if learned_limits.unsigned_before else 0
        return LearnedLimits(
            calibration, int(ceiling), size, unsigned_before, 0, reply, learned_limits.needs_repair
        )

    def _keep(self, learned_limits: LearnedLimits) -> None:
        self._learned_limits = learned_limits
        self._caller.keep(self._read, self._lookup.place, self._lookup.proven, learned_limits)

    def _log(self, error: Exception) -> None:
        log.error("internal error", exc_info=error, extra={"method": self._route.format})
