"""What the proxy keeps of a finished job, for the retries and the bill that follow it."""

from typing import NamedTuple

from ctxsvc.base import checks
from ctxsvc.history.calibration import corrected
from ctxsvc.history.decisions import Mark
from ctxsvc.history.direct_usage import Difference
from ctxsvc.history.prefix import previous_request
from ctxsvc.history.prices import Prices
from ctxsvc.history.saving.levels import BARS
from ctxsvc.pipeline.job import Job
from ctxsvc.proxy.costs import Cause
from ctxsvc.proxy.prompt_cache import Accepted, changes_before


class TextFit(NamedTuple):
    """What a request was fitted to. `tokens` and `given_tokens` are calibrated."""

    messages: list[bytes]
    tokens: int
    given_tokens: int
    budget: int
    is_changed: bool  # in more than cache breakpoints
    is_whole: bool  # it holds all that was given, though results may be rewritten
    cut_by: Cause | None
    problem: str | None  # why it was not held to a budget
    can_be_repaired: bool  # faults were left in
    has_thinking: bool
    sent: Accepted
    # The previous request, or for a conversation that is new here, a guess at it as it was given.
    earlier: Accepted
    earlier_changes: int  # what this one does to the messages of that one
    fixed: int
    cacheable: int | None
    window: int | None
    prices: Prices | None
    cache_seconds: float
    marks: bytearray
    lost_instructions: int

    @classmethod
    def of(cls, job: Job, last: Accepted | None, asked_budget: int | None) -> "TextFit":
        plan, conversation = job.plan, job.conversation
        format, length, running = conversation.format, len(conversation), conversation.running_costs
        budget = job.request.max_tokens or checks.LARGEST_COUNT
        given = corrected(max(plan.tokens, plan.given_tokens), plan.ratio)
        fixed, marked = plan.given_tokens - running[-1], job.body.marked_messages
        if last is None:
            end = previous_request(conversation, length)
            last = Accepted(end, fixed + running[end], 0)
        cut_by = None
        if not plan.is_whole and given > budget:
            cut_by = Cause.BUDGET if budget == asked_budget else Cause.WINDOW
        elif job.request.saving.level in BARS and Mark.PARTS_CUT in plan.marks:
            cut_by = Cause.SAVE
        cacheable = None
        if marked is not None and marked < length:
            cacheable = fixed + running[marked] if marked >= 0 else 0
        usual = format.window()
        return cls(
            job.output,
            plan.billed_tokens,
            given,
            budget,
            is_changed=not plan.is_as_given or job.chosen_tools is not None,
            is_whole=plan.is_whole and job.chosen_tools is None,
            cut_by=cut_by,
            problem=job.problem,
            can_be_repaired=job.has_faults_left_in,
            has_thinking=bool(conversation.with_thinking),
            sent=Accepted(
                length,
                plan.tokens,
                plan.given_tokens - plan.tokens,
                changes_before(plan, length),
                plan.lasts_until is not None,
            ),
            earlier=last,
            earlier_changes=changes_before(plan, last.length),
            fixed=fixed,
            cacheable=cacheable,
            window=job.upstream.window or (usual.input_tokens if usual else None),
            prices=format.prices(),
            cache_seconds=format.cache_seconds(job.body.has_long_cache is not False),
            marks=plan.marks,
            lost_instructions=plan.lost_instructions,
        )

    @property
    def counted(self) -> int:
        """`tokens`, before calibration."""
        return self.sent.tokens

    @property
    def changes_the_past(self) -> bool:
        return self.earlier_changes != self.earlier.changes

    @property
    def makes_a_cut(self) -> bool:
        return self.changes_the_past and self.cut_by is not None

    def as_given(self) -> "TextFit":
        sent = Accepted(self.sent.length, self.counted + self.sent.left_out, 0)
        return self._replace(
            tokens=self.given_tokens,
            is_changed=False,
            is_whole=True,
            cut_by=None,
            sent=sent,
            earlier_changes=0,
        )

    def difference(self, lost_the_cache: bool, has_our_breakpoints: bool) -> Difference:
        return Difference(
            self.counted,
            self.sent.left_out,
            self.fixed,
            self.earlier.tokens,
            self.earlier.left_out,
            lost_the_cache,
            self.cacheable if has_our_breakpoints or lost_the_cache else None,
            self.window,
        )
