"""Decides what goes upstream for one request, what to try if that is refused, and what to learn."""

import logging
import time
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from ctxsvc.adapters.providers.openai_responses import OpenAIResponses
from ctxsvc.adapters.providers.refusals import Refusal
from ctxsvc.adapters.providers.replies import ParsedReply
from ctxsvc.base.inline import spend
from ctxsvc.errors import InvalidArgument
from ctxsvc.history.bills import Bill, BillTrend
from ctxsvc.history.calibration import corrected, learned, ratio_at, uncorrected
from ctxsvc.history.decisions import Mark
from ctxsvc.pipeline.budget import SHORT_REPLY
from ctxsvc.pipeline.defaults import PROXY
from ctxsvc.pipeline.job import LearnedLimits, UpstreamFacts
from ctxsvc.pipeline.selecting import CONTINUES
from ctxsvc.proxy.callers import Caller, Read, StateLookup
from ctxsvc.proxy.costs import Cause, Cost, Unpriced
from ctxsvc.proxy.headers import quoted
from ctxsvc.proxy.prompt_cache import CacheState
from ctxsvc.proxy.routes import Route
from ctxsvc.proxy.text_fit import TextFit
from ctxsvc.service import fitting

log = logging.getLogger("ctxsvc")

_BLIND_SHARE = 0.75  # of a refused request, for the next, when the refusal gives no limit
_SURE_SHARE = 0.97  # of the room that it does give
_HARDLY_SMALLER = 0.9  # in bytes, after a cut to the blind share of the tokens
_LEFT_ALONE_MESSAGES = 20
_MOST_TIGHTER = 3  # retries of one request, while each refusal names a limit


class Retry(StrEnum):
    TIGHTER = "tighter"
    WITHOUT_THINKING = "without-thinking"
    REPAIRED = "repaired"
    ORIGINAL = "original"


class Destination(NamedTuple):
    """What is known of the upstream before a request's body has been read."""

    is_known_provider: bool
    served_window: Callable[[str | None], int | None]  # of a model
    asked_window: int | None


class Attempt(NamedTuple):
    reason: str
    body: bytes | None = None  # None for the caller's own bytes
    fit: TextFit | None = None
    retry: Retry | None = None

    @classmethod
    def unreadable(cls, error: InvalidArgument) -> "Attempt":
        return cls(f"it could not be read: {error}")

    @property
    def action(self) -> str:
        if self.body is None or self.fit is None:
            return "unchanged"
        if not self.fit.is_changed:
            return "marked"
        return "rewritten" if self.fit.is_whole else "fitted"

    def report(self) -> str:
        """For the reply's header."""
        counts = f"; before={self.fit.given_tokens}; after={self.fit.tokens}" if self.fit else ""
        retry = f"; retry={self.retry}" if self.retry else ""
        return f"{self.action}{counts}{retry}; reason={quoted(self.reason)}"


class Attempts:
    """Its methods do not raise. Whatever goes wrong in them, the request goes on as it came."""

    _read: Read
    _lookup: StateLookup
    _cache: CacheState
    _is_cold: bool
    _learned_limits: (
        LearnedLimits  # they are proven only once a request that was fitted with them is accepted
    )

    def __init__(self, caller: Caller, route: Route, destination: Destination) -> None:
        self._caller = caller
        self._route = route
        self._destination = destination
        self._started = time.time()

    def first(self, data: bytes) -> Attempt:
        """It can start over on a thread."""
        try:
            self._read = read = self._caller.read(self._route, data)
            if read.fitting.parts.continues:
                return Attempt(CONTINUES)
            if not read.body.messages:
                return Attempt("the body has no list of messages")
            self._lookup = found = self._caller.state(read)
            self._learned_limits = found.learned_limits
            self._cache = cache = found.cache.at(len(read.body.messages), self._started)
            self._is_cold = cache.has_cooled or cache.shared.has_expired(self._started)
            spend(read.new_bytes)
            attempt = self._fitted(None)
            assert attempt.fit
            # Even a request that fails may have renewed it.
            cache.shared.renew(self._started + attempt.fit.cache_seconds)
            return attempt
        except InvalidArgument as error:
            return Attempt.unreadable(error)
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

    def on_acceptance(self, attempt: Attempt) -> None:
        """Before the reply is passed on, since the next request may come before that ends."""
        if (fit := attempt.fit) is None:
            return
        self._cache = self._cache._replace(
            last=fit.sent, cuts=self._cache.cuts + fit.changes_the_past
        )
        self._keep(self._learned_limits)
        if fit.makes_a_cut:
            facts = {"method": self._route.format, "reason": attempt.reason, "cold": self._is_cold}
            log.info("cut", extra=facts | {"before": fit.given_tokens, "after": fit.tokens})

    def cost(self, attempt: Attempt, reply: ParsedReply) -> Cost | Unpriced:
        if (fit := attempt.fit) is None:
            return Unpriced.NOT_READ
        if reply.usage is None:
            return Unpriced.NO_USAGE
        if fit.prices is None:
            return Unpriced.NO_PRICE
        usage = reply.usage._replace(input_tokens=reply.usage.input_near(fit.tokens))
        is_telling = Bill(usage.input_tokens, fit.counted).is_plausible
        billed = usage.input_tokens if is_telling and not reply.has_provider_input else fit.tokens
        shared, is_new = self._cache.shared, self._lookup.cache.last is None
        shared.is_in_use |= usage.uses_cache
        # With no clock to go by, a read of the system text shows that the cache was still there.
        was_warm = usage.cache_read_tokens > 0 if is_new else not self._is_cold
        has_changed = fit.changes_the_past or fit.earlier.holds_stale_thinking
        has_changed |= attempt.retry is Retry.WITHOUT_THINKING
        is_lost = has_changed and was_warm and shared.is_in_use
        is_marked = attempt.body is not None and self._read.fitting.request.cache_breakpoints
        if is_lost:
            cause = fit.cut_by or (Cause.JOINED if is_new else Cause.OTHER)
        else:
            cause = Cause.BREAKPOINTS if is_marked and fit.cacheable is not None else Cause.OTHER
        change = fit.difference(is_lost, is_marked)
        return Cost.of(fit.prices, usage, change, billed / max(1, fit.counted), cause)

    def after_reply(self, attempt: Attempt, reply: ParsedReply) -> None:
        """Learns from a reply that began as a success."""
        if (fit := attempt.fit) is None:
            return
        learned_limits, size = self._learned_limits, len(self._read.body.messages)
        try:
            usage = None if reply.has_provider_input else reply.usage
            billed = usage.input_near(fit.tokens) if usage else 0
            if reply.refusal:
                if reply.refusal.is_too_long and not billed:
                    self._keep(self._tightened(fit, reply.refusal))
                return
            if attempt.retry is Retry.ORIGINAL:
                learned_limits = self._lookup.proven._replace(
                    left_alone_until=size + _LEFT_ALONE_MESSAGES
                )
            ceiling = learned_limits.ceiling
            if (
                ceiling is not None
                and fit.tokens > ceiling
                and not 0 < billed * _SURE_SHARE <= ceiling
            ):
                # It could not be cut, and was accepted and read.
                learned_limits = learned_limits._replace(ceiling=None)
            if billed:
                learned_limits = self._after_bill(learned_limits, fit, billed)
            if learned_limits is not self._lookup.proven:
                self._store(learned_limits, learned_limits)
        except Exception as error:
            self._log(error)

    def _after_bill(self, limits: LearnedLimits, fit: TextFit, billed: int) -> LearnedLimits:
        bill, size = Bill(billed, fit.counted, self._cache.cuts), len(self._read.body.messages)
        may_be_truncated = not self._destination.is_known_provider
        if may_be_truncated:
            limits = limits._replace(bills=limits.bills.after(bill))
            # Many models drop earlier thinking, which can hold a bill level too.
            if (window := limits.bills.window) and fit.has_thinking:
                return limits._replace(bills=BillTrend())
            if window:
                return self._under(limits, _SURE_SHARE * window, reply=0)
        is_doubtful = may_be_truncated and billed < fit.tokens and not limits.bills.is_in_step
        if is_doubtful or not bill.is_plausible:
            return limits
        return limits._replace(
            calibration=learned(limits.calibration, size, fit.tokens, billed, size)
        )

    def _upstream_facts(self) -> UpstreamFacts:
        asked = self._read.fitting
        if served := self._destination.served_window(asked.parts.model):
            return UpstreamFacts(served)
        # That API says "too long" only once its stream has begun.
        refuses_late = asked.format == OpenAIResponses.name and asked.body.get("stream")
        return UpstreamFacts(self._destination.asked_window, refuses=not refuses_late)

    def _fitted(self, retry: Retry | None) -> Attempt:
        body, learned_limits = self._read.body, self._learned_limits
        asked = self._read.fitting
        saving = asked.request.saving._replace(cold_at=self._cache.cold_at)
        job = fitting.run(
            self._caller.selector,
            asked._replace(request=asked.request._replace(saving=saving)),
            body.unmarked,
            to_write=body.messages,
            defaults=PROXY,
            learned=learned_limits,
            upstream=self._upstream_facts(),
        )
        fit = TextFit.of(job, self._cache.last, asked.request.max_tokens)
        self._keep(learned_limits)
        tools = job.chosen_tools and job.chosen_tools.tools
        if fit.messages == body.messages and tools is None:
            return Attempt(fit.problem or "it fits the budget", None, fit, retry)
        if not fit.is_changed:
            reason = fit.problem or "it fits the budget, and has new cache breakpoints"
        elif job.plan.is_as_given:
            reason = "its tools were over tool_tokens"
        elif fit.is_whole:
            reason = "tool results were written in fewer tokens, and nothing was cut"
        elif fit.cut_by is Cause.SAVE:
            reason = f"old tool results were cut by --save {saving.level}"
        elif fit.cut_by:
            reason = f"it was over the budget of {fit.budget} tokens"
        else:
            reason = "it had messages or thinking that the provider would refuse"
        return Attempt(reason, body.joined(fit.messages, tools), fit, retry)

    def _following(self, tried: list[Attempt], refusal: Refusal) -> Attempt | None:
        refused = tried[-1]
        if (fit := refused.fit) is None or refused.retry is Retry.ORIGINAL:
            return None
        earlier, retry = self._learned_limits, self._learn_from_refusal(fit, refusal)
        made = [each.retry for each in tried]
        most = _MOST_TIGHTER if refusal.limit else 1 if refusal.message is None else 2
        if retry and made.count(retry) < most:
            attempt = self._fitted(retry)
            is_shorter = attempt.fit is not None and attempt.fit.counted < fit.counted
            if attempt.body not in (None, refused.body) and (is_shorter or not refusal.is_too_long):
                return attempt
            self._keep(earlier)  # what mends nothing now could only do harm later
        if refusal.is_too_long or Retry.TIGHTER in made or any(a.body is None for a in tried):
            return None
        served = self._destination.served_window(self._read.fitting.parts.model)
        if fit.is_changed and fit.given_tokens > (earlier.ceiling or served or fit.given_tokens):
            return None  # it is known to be too long as it came
        whole = fit.as_given()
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
            end, named = len(self._read.body.messages), refusal.message
            # If it was stale as it came, later thinking may have been signed without it.
            if named is not None and fit.is_whole and Mark.REWRITTEN not in fit.marks[:named]:
                end = min(end, named + 1)
            self._keep(mended._replace(unsigned_before=end, left_alone_until=0))
            return Retry.WITHOUT_THINKING
        self._keep(mended)
        return Retry.REPAIRED if fit.can_be_repaired else None

    def _tightened(self, fit: TextFit, refusal: Refusal) -> LearnedLimits:
        learned_limits, size = self._learned_limits, len(self._read.body.messages)
        calibration, tokens = learned_limits.calibration, fit.tokens
        if refusal.input_tokens:
            calibration = learned(calibration, size, tokens, refusal.input_tokens, size - 1)
            counted = uncorrected(tokens, ratio_at(learned_limits.calibration, size))
            tokens = corrected(counted, ratio_at(calibration, size))
        ceiling, reply = tokens * _BLIND_SHARE, self._read.fitting.parts.output_cap or 0
        if refusal.limit:
            if (refusal.input_tokens or 0) > refusal.limit:
                reply = min(reply, SHORT_REPLY)  # nothing shows yet that the cap counts
            room = _SURE_SHARE * (refusal.limit - reply if reply < refusal.limit else refusal.limit)
            # A calibration can only double our count, and the provider's may be higher still.
            room *= min(1, tokens / (refusal.input_tokens or tokens))
            ceiling = room if room < tokens else ceiling
        return self._under(learned_limits._replace(calibration=calibration), ceiling, reply)

    def _under(self, limits: LearnedLimits, ceiling: float, reply: int) -> LearnedLimits:
        """A lower budget moves the cuts once, and they stay there for the requests that follow."""
        size = len(self._read.body.messages)
        # An upstream that has once refused stale thinking would refuse it after this cut too.
        unsigned_before = size if limits.unsigned_before else 0
        return LearnedLimits(
            limits.calibration, int(ceiling), size, unsigned_before, 0, reply, limits.needs_repair
        )

    def _keep(self, learned_limits: LearnedLimits) -> None:
        self._learned_limits = learned_limits
        self._store(self._lookup.proven, learned_limits)

    def _store(self, proven: LearnedLimits, learned_limits: LearnedLimits) -> None:
        self._caller.keep(self._read, self._lookup, proven, learned_limits, self._cache)

    def _log(self, error: Exception) -> None:
        log.error("internal error", exc_info=error, extra={"method": self._route.format})
