"""Keeps system messages that outlast their turns from breaking a model's rules of order.

Left where they were, they would meet each other or follow a reply, which Mistral refuses. Taking
their turns along could outgrow any budget. So their text joins the leading system message.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile

from ctxsvc.base.inline import spend
from ctxsvc.history.choice import Addition
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import SYSTEM, Edit
from ctxsvc.history.decisions import Mark
from ctxsvc.pipeline import ordering
from ctxsvc.pipeline.job import Job


def gather_systems(job: Job) -> None:
    plan, conversation = job.plan, job.conversation
    if not conversation.format.rules.alternates or len(plan.kept) == len(conversation):
        return
    stranded = [index for index in _stranded(conversation, plan.kept) if _words(job, index)]
    if not stranded:
        return
    opening = [*takewhile(lambda index: conversation.entries[index].role is SYSTEM, plan.kept)]
    leading = [index for index in opening if index < stranded[0] and _words(job, index)]
    host, *moved = leading[-1:] + stranded
    edit = Edit(after=tuple([_words(job, index) for index in moved]))
    edit, cost = ordering.priced(job, host, edit, "gathered")
    if (change := cost - sum([conversation.costs[index] for index in moved])) > 0:
        return  # the caller has priced them below their text
    edits, additions, marks = dict(plan.edits), [*plan.additions], plan.marks.copy()
    if host not in opening:
        message = plan.format.edit(job.shape.opened(job.messages[host]), edit)
        tokens = conversation.costs[host] + cost
        additions.insert(0, Addition(conversation.after_leading_system, message, tokens))
        moved.append(host)
    elif moved:
        edits[host], marks[host] = edit, Mark.REPAIRED
    for index in moved:
        marks[index] = Mark.EMPTIED
    kept = [index for index in plan.kept if marks[index] != Mark.EMPTIED]
    # A cut that reached the last of them may have changed which are gathered.
    if plan.unchanged_before <= ordering.follower(conversation, kept, stranded[-1]):
        plan = plan.changed_from(0)
    plan = plan._replace(kept=kept, marks=marks, edits=edits, additions=additions)
    ordering.replace_plan(job, plan, plan.tokens + change)


def _stranded(conversation: Conversation, kept: list[int]) -> Iterator[int]:
    """Those that would stand between other roles than they did, or beside another turn's."""
    given = conversation.non_system
    if not (given and conversation.systems and conversation.systems[-1] > given[0]):
        return
    sent = [index for index in kept if conversation.entries[index].role is not SYSTEM]
    filled: dict[int, int] = {}  # for each gap of the output, the gap of the input that fills it
    for index in sorted({*kept}.difference(sent)):
        was, now = bisect_left(given, index), bisect_left(sent, index)
        fits = _roles_around(conversation, given, was) == _roles_around(conversation, sent, now)
        if was and not (fits and filled.setdefault(now, was) == was):
            yield index


def _roles_around(conversation: Conversation, spoken: Sequence[int], gap: int) -> list[object]:
    entries = conversation.entries
    sides = (entries[spoken[side]] if 0 <= side < len(spoken) else None for side in (gap - 1, gap))
    return [entry and (entry.role, bool(entry.results)) for entry in sides]


def _words(job: Job, index: int) -> str:
    """Of a system message that is no more than its words."""
    entry = job.conversation.entries[index]
    if entry.dependencies or entry.has_media or entry.loads or index in job.plan.edits:
        return ""
    spend(len(entry.text))
    return "\n".join(job.plan.format.words(job.shape.opened(job.messages[index])))
