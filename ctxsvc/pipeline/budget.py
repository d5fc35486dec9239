"""The budget that a request is held to, where that is not simply the one that was given."""

from ctxsvc.base import checks
from ctxsvc.history import planner
from ctxsvc.history.format import Window
from ctxsvc.pipeline.compaction import asks_to_compact
from ctxsvc.pipeline.job import Job

SHORT_REPLY = 4096  # tokens left for a reply, where the body's cap on it is not

_MARGIN = 0.02  # of the window, for counts that are estimates
# How far above the bill an estimate may be, before and after a bill has corrected it.
_DOUBT, _CALIBRATED_DOUBT = 0.15, 0.05
_NO_WINDOW = (
    "the context window of {} is not known, so the request was not fitted; give max_tokens, "
    "or a context_window in a table of models"
)
_NO_ROOM = (
    "the body's cap of {:,} output tokens leaves no room in the model's window of {:,}, so the "
    "request was not fitted; lower the cap, or give max_tokens"
)
_COMPACTS = (
    "it asks for a summary that will replace the history, so it is held to the model's window "
    "and not to the budget of {:,} tokens"
)
_COMPACTS_CUT = (
    "it asks for a summary that will replace the history, but is held to the budget since the "
    "room in the model's window is not known; give a context_window in a table of models"
)


def set_budget(job: Job) -> None:
    if (learned := job.learned) is not None:
        job.request = job.request._replace(
            calibration=learned.calibration if learned.calibration.steps else None,
            stale_before=max(
                job.request.stale_before, learned.stale_before, learned.unsigned_before
            ),
        )
    if not job.defaults.fits_the_window or job.body.continues:
        return
    ceiling = learned.ceiling if learned else None
    if (budget := job.request.max_tokens) is None:
        budget, problem = _window_budget(job)
        job.problem = problem if ceiling is None else None
    elif _whole_tokens(job) > budget and asks_to_compact(job):
        budget = _compaction_budget(job, budget)
    elif job.upstream.window and not job.upstream.refuses:
        budget = min(budget, _window_budget(job)[0])
    job.request = job.request._replace(
        max_tokens=budget if ceiling is None else min(budget, ceiling)
    )


def _window_budget(job: Job) -> tuple[int, str | None]:
    """The model's window, less the reply and a margin. Or no limit, and why."""
    body, served = job.body, job.upstream.window
    window = Window(served, served) if served else job.conversation.format.window()
    if window is None:
        model = repr(body.model[:80]) if body.model else "a model that is not named"
        return checks.LARGEST_COUNT, _NO_WINDOW.format(model)
    # A cut would lower the usage by which a tool decides to compact. So the provider judges.
    if job.upstream.refuses and _may_fit(job, window):
        return checks.LARGEST_COUNT, None
    reply = min(SHORT_REPLY, window.tokens // 4)
    if body.output_cap is not None:
        # Many providers do not count the cap against the window. The others' refusals say so.
        reply = min(reply, body.output_cap) if job.defaults.passes_on else body.output_cap
    budget = min(window.tokens - reply, window.input_tokens) - int(window.tokens * _MARGIN)
    if budget <= 0:
        return checks.LARGEST_COUNT, _NO_ROOM.format(reply, window.tokens)
    return budget, None


def _may_fit(job: Job, window: Window) -> bool:
    doubt = 0.0 if job.conversation.format.is_exact(None, None) else _DOUBT
    if job.request.calibration is not None:
        doubt = _CALIBRATED_DOUBT
    return _whole_tokens(job) <= window.input_tokens * (1 + doubt)


def _compaction_budget(job: Job, budget: int) -> int:
    room, problem = _window_budget(job)
    if problem and not job.defaults.passes_on:
        job.problem = _COMPACTS_CUT
        return budget
    if room <= budget:
        return room if job.upstream.window else budget
    job.problem = _COMPACTS.format(budget)
    # The thinking was signed over a history with cuts, and no later request will read this one.
    job.request = job.request._replace(stale_before=len(job.conversation), cache_breakpoints=False)
    return room


def _whole_tokens(job: Job) -> int:
    return planner.whole_tokens(job.conversation, job.request)
