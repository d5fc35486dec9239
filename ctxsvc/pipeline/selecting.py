"""Which messages are sent, and in what form."""

from ctxsvc.base.inline import leave_loop, spend
from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history import planner
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.plan import Plan
from ctxsvc.history.strategies import may_call_model
from ctxsvc.pipeline import holding
from ctxsvc.pipeline.job import Job

CONTINUES = "the body continues messages that the provider holds, so it was left as it is"
_LATELY_REFUSED = "the upstream lately refused this conversation when it was fitted"
_NEWEST_IS_FAULTY = "fitting would leave out its newest message, as a faulty tool call or result"
_MESSAGE_COST = 4  # what any message adds to a selection, as bytes of text


def heed_refused_thinking(job: Job) -> None:
    """A model that refuses a signature is treated as Claude from then on, whatever its name."""
    given = job.conversation
    if given.format.rules.strips_thinking or not (job.learned and job.learned.unsigned_before):
        return
    linked = given.memo.get("stripping")
    if linked is None:
        linked = Conversation(given.format.stripping_thinking())
    spend(_MESSAGE_COST * (len(given) - len(linked)))
    linked.extend(given.entries[len(linked) :])
    given.memo.put("stripping", linked, rests_on=0, nbytes=linked.nbytes)
    job.conversation = linked


def leave_alone(job: Job) -> None:
    conversation, learned = job.conversation, job.learned
    spend(_MESSAGE_COST * len(conversation))
    if job.body.continues:
        _as_it_came(job, CONTINUES)
    elif learned is not None and len(conversation) < learned.left_alone_until:
        _as_it_came(job, _LATELY_REFUSED)
    elif conversation.faults and job.defaults.passes_on:
        _leave_faults_in(job)


def _leave_faults_in(job: Job) -> None:
    """Until the provider refuses them, or the request has to be cut anyway."""
    is_newest_faulty = len(job.conversation) - 1 in job.conversation.faults
    if not is_newest_faulty and job.learned and job.learned.needs_repair:
        return
    whole = planner.left_alone(job.conversation, job.request)
    if job.request.max_tokens is None or whole.billed_tokens <= job.request.max_tokens:
        _as_it_came(job, job.problem)
        job.has_faults_left_in = not is_newest_faulty
    elif is_newest_faulty:
        _as_it_came(job, _NEWEST_IS_FAULTY)


def _as_it_came(job: Job, why: str | None) -> None:
    job.plan = planner.left_alone(job.conversation, job.request)
    job.problem, job.is_left_alone = why, True
    job.plan.warnings[:0] = filter(None, [why])


def set_recall(job: Job) -> None:
    if job.defaults.recalls:
        job.request = job.request._replace(recalls=True)


def select_history(job: Job) -> None:
    if job.is_left_alone:
        return
    if may_call_model(job.request, len(job.conversation)):
        leave_loop()
    try:
        job.plan = holding.share_room(job) if job.assembler else _planned(job)
    except BudgetTooSmall as error:
        if not job.defaults.passes_on:
            raise
        _as_it_came(job, str(error))
    else:
        job.plan.warnings.extend(filter(None, [job.problem]))


def _planned(job: Job) -> Plan:
    try:
        return planner.plan(job.conversation, job.request)
    except BudgetTooSmall as error:
        ceiling = job.learned and job.learned.ceiling
        if not ceiling or ceiling < error.needed:
            raise
    # Sent whole it would be refused, so it is better to pass the budget that was asked for.
    return planner.plan(job.conversation, job.request._replace(max_tokens=ceiling))


def strip_refused_thinking(job: Job) -> None:
    """A plan keeps the thinking of an open tool round, however stale it is."""
    if job.is_left_alone or not (job.learned and job.learned.unsigned_before):
        return
    conversation, plan = job.conversation, job.plan
    held = conversation.open_reply(len(conversation))
    if held >= job.learned.unsigned_before or held not in conversation.with_thinking:
        return
    entry, edit = conversation.entries[held], plan.edits.get(held, Edit())
    if not (entry.is_only_thinking or edit.without_thinking) and held in plan.kept:
        edits = {**plan.edits, held: edit._replace(without_thinking=True)}
        job.plan = plan._replace(edits=edits, tokens=plan.tokens - entry.thinking, lasts_until=None)
