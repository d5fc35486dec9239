"""From a plan to the messages that are sent."""

from ctxsvc.history.json_messages import JSON_TEXT
from ctxsvc.history.plan import EditedMessages
from ctxsvc.pipeline.job import Job

# A caller that moves its own breakpoints along has one on a message as new as this.
_NEWEST = 4


def write_messages(job: Job) -> None:
    """Untouched messages are the very objects that were given."""
    plan, memo = job.plan, job.conversation.memo
    if not plan.edits or job.shape is not JSON_TEXT:
        job.output = plan.render(job.messages, job.shape, job.edited)
        return
    # No caller can change bytes, so those of the edited messages can serve the next call.
    edited: EditedMessages = memo.get("edited") or {}
    job.output = plan.render(job.messages, job.shape, edited)
    nbytes = sum([len(given) + 2 * len(sent) + 200 for _, given, sent in edited.values()])
    memo.put("edited", edited, rests_on=0, nbytes=nbytes)


def place_breakpoints(job: Job) -> None:
    """A write to the cache costs extra, so an unchanged request gets one only if that is likely to
    pay: not as a first request, which may have no sequel, and not beside the caller's own."""
    request, plan, format = job.request, job.plan, job.conversation.format
    if job.is_left_alone or not request.cache_breakpoints:
        return
    if len(job.conversation) < 2 and not plan.edits:
        return
    is_untouched = plan.is_whole and plan.lasts_until is None
    if is_untouched and format.has_breakpoint(job.output[-_NEWEST:], job.shape):
        return
    beside = request.system, request.tools, request.extras
    if plan.lasts_until is not None:
        job.output = format.with_breakpoints_before(job.output, plan.lasting_prefix, job.shape)
    job.output = format.with_breakpoints(job.output, plan.worth_caching(), beside, job.shape)
    job.plan = plan._replace(has_breakpoints=True)
