"""The budget of a request whose caller gave none, or whose provider has refused one."""

from ctxsvc.base import checks
from ctxsvc.history.format import Format
from ctxsvc.pipeline.job import BodyFacts, Job

_MARGIN = 0.02  # of the window, for counts that are estimates
_UNCAPPED_REPLY = 4096  # tokens left for a reply that the body does not cap
_NO_WINDOW = (
    "the context window of {} is not known, so the request was not fitted; give max_tokens, "
    "or a context_window in a table of models"
)
_NO_ROOM = (
    "the body's cap of {:,} output tokens leaves no room in the model's window of {:,}, so the "
    "request was not fitted; lower the cap, or give max_tokens"
)


def set_budget(job: Job) -> None:
    if job.request.max_tokens is None and job.defaults.fits_the_window and not job.body.continues:
        budget, job.problem = _window_budget(job.conversation.format, job.body)
        job.request = job.request._replace(max_tokens=budget)
    if (learned := job.learned) is None:
        return
    limit = job.request.max_tokens
    if learned.ceiling is not None:
        limit, job.problem = min(learned.ceiling, limit or checks.LARGEST_COUNT), None
    job.request = job.request._replace(
        max_tokens=limit,
        calibration=learned.calibration if learned.calibration.steps else None,
        stale_before=max(learned.stale_before, learned.unsigned_before),
    )


def _window_budget(format: Format, body: BodyFacts) -> tuple[int, str | None]:
    """The model's window, less the reply and a margin. Or no limit, and why."""
    if (window := format.window()) is None:
        model = repr(body.model[:80]) if body.model else "a model that is not named"
        return checks.LARGEST_COUNT, _NO_WINDOW.format(model)
    reply = min(_UNCAPPED_REPLY, window.tokens // 4) if body.output_cap is None else body.output_cap
    budget = min(window.tokens - reply, window.input_tokens) - int(window.tokens * _MARGIN)
    if budget <= 0:
        return checks.LARGEST_COUNT, _NO_ROOM.format(reply, window.tokens)
    return budget, None
